"""A race's results, their JSON file, and the cells of their tables."""

from __future__ import annotations

import dataclasses
import json
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.peers import RIVAL_TITLES
from bench.race import Result
from bench.rows import Options

JSON_VERSION = 1


@dataclass
class Figures:
    machine: dict[str, Any]
    options: Options
    rows: dict[str, dict[str, Result]] = field(default_factory=dict)
    # When each row was raced, at which commit, and for how long.
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Figures:
        try:
            stored = json.loads(path.read_text())
            if stored["version"] != JSON_VERSION:
                raise ValueError(f"its version is {stored['version']}, not {JSON_VERSION}")
            rows = {
                row: {peer: Result(**result) for peer, result in results.items()}
                for row, results in stored["rows"].items()
            }
            return cls(stored["machine"], stored["options"], rows, stored.get("runs", {}))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise SystemExit(f"cannot read the figures in {path}: {error}") from None

    def write(self, path: Path) -> None:
        text = json.dumps({"version": JSON_VERSION, **dataclasses.asdict(self)}, indent=1) + "\n"
        # An interrupted race must not cost the rows before it. A pipe cannot be replaced.
        if path.exists() and not path.is_file():
            path.write_text(text)
            return
        (staged := path.with_name(path.name + ".partial")).write_text(text)
        staged.replace(path.resolve())


def speedup(fuse: Result, rival: Result | None) -> float | None:
    """From the ratio within each round, in which a drift of the machine cancels.

    If one of the two used its budget earlier, it is the ratio of their medians.
    """
    if rival is None or rival.error or fuse.error:
        return None
    if len(rival.seconds) != len(fuse.seconds):
        return rival.median / fuse.median
    ratios = (theirs / ours for theirs, ours in zip(rival.seconds, fuse.seconds, strict=True))
    return statistics.median(ratios)


def speedups(results: Mapping[str, Result]) -> dict[str, float]:
    """Over each rival that was timed."""
    ratios = {peer: speedup(results["fuse"], results.get(peer)) for peer in RIVAL_TITLES}
    return {peer: ratio for peer, ratio in ratios.items() if ratio is not None}


def format_time(result: Result | None, unit: str = "") -> str:
    """The median of the rounds, and half the range of their middle half."""
    if result is None or result.error:
        return "failed" if result else ""
    times = sorted(result.seconds)
    median, quarter = statistics.median(times), len(times) // 4
    spread = (times[-1 - quarter] - times[quarter]) / 2 / median
    milliseconds = f"{1e3 * median:.4g}" if median < 1 else f"{1e3 * median:.0f}"
    mark = " (!)" if result.facts.get("further") else ""
    return f"{milliseconds}{unit} {f'±{spread:.0%}' if len(times) > 1 else '(once)'}{mark}"


def format_ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"


def format_share(fuse: Result) -> str:
    if fuse.error or not (limit := fuse.facts.get("limit")):
        return ""
    return f"{limit['seconds'] / fuse.median:.0%} {limit['bound']}"


def remarks(results: Mapping[str, Result]) -> dict[str, str]:
    """What a reader must know about each peer's time, or why there is none."""
    found = {}
    for peer, result in results.items():
        facts, notes = result.facts, []
        if result.error:
            notes.append(f"failed: {result.error}")
        elif facts.get("further") and "distance" in facts:
            notes.append("(!) over 10% further from the f32 model than ONNX Runtime")
        elif facts.get("further") and "same_tokens" in facts:
            notes.append("(!) it generates other tokens than ONNX Runtime")
        elif facts.get("further"):
            notes.append("(!) its largest difference from ONNX Runtime is over the tolerance")
        if facts.get("unchecked"):
            notes.append("without ONNX Runtime, its outputs are not checked")
        if "batch_size" in facts:
            notes.append(f"it is fastest in sorted batches of {facts['batch_size']}")
        if facts.get("setting", peer) != peer:
            notes.append(f"it is fastest as `{facts['setting']}`")
        if "note" in facts:
            notes.append(facts["note"])
        if notes:
            found[peer] = "; ".join(notes)
    return found
