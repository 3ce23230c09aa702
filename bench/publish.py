"""Writes the page and the chart of a race. `python -m bench.publish FILE`"""

from __future__ import annotations

import html
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from bench.figures import Figures, format_ratio, format_share, format_time, remarks, speedups
from bench.peers import FUSE, REFERENCE, RIVALS
from bench.race import Result
from bench.rows import GROUPS, ROWS

RESULTS = Path(__file__).resolve().parent / "results"
Rows = Mapping[str, Mapping[str, Result]]
TITLES = {name: entrant.title for name, entrant in {"fuse": FUSE, **RIVALS}.items()}
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#000000")
CHART_LEFT, CHART_WIDTH, CHART_TOP, ROW_HEIGHT = 190, 600, 76, 18


def table(titles: Sequence[str], lines: Iterable[Sequence[str]], align: str = "--:") -> str:
    rule = ["---", *[align] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *lines))


def peers_in(rows: Rows) -> list[str]:
    return [peer for peer in TITLES if any(peer in results for results in rows.values())]


def times_table(rows: Rows) -> str:
    peers, lines = peers_in(rows), []
    for name, results in rows.items():
        ratios = speedups(results)
        over = (ratios.get(REFERENCE), min(ratios.values(), default=None))
        times = [format_time(results.get(peer)) for peer in peers]
        lines.append([f"`{name}`", *times, *map(format_ratio, over), format_share(results["fuse"])])
    return table(
        ["Row", *map(TITLES.__getitem__, peers), "Over ORT", "Over best", "Of limit"], lines
    )


def summary_table(rows: Rows) -> str:
    lines = []
    for group, names in GROUPS.items():
        if not (raced := [speedups(rows[name]) for name in names if name in rows]):
            continue
        timed = [ratios for ratios in raced if REFERENCE in ratios]
        best = [min(ratios.values()) for ratios in timed]
        columns = ([ratios[REFERENCE] for ratios in timed], best)
        means = [format_ratio(statistics.geometric_mean(c) if c else None) for c in columns]
        lost = sum(ratio < 1 for ratio in best) + len(raced) - len(timed)
        lines.append([group, f"{len(raced)} of {len(names)}", *means, str(lost)])
    return table(["Rows", "Raced", "Over ORT", "Over best", "Lost"], lines)


def facts_table(rows: Rows, cell: Callable[[Result], str]) -> str:
    peers = peers_in(rows)
    lines = (
        [f"`{name}`", *(cell(results[peer]) if peer in results else "" for peer in peers)]
        for name, results in rows.items()
    )
    return table(["Row", *map(TITLES.__getitem__, peers)], lines)


def format_cost(result: Result) -> str:
    if "compile_seconds" not in result.facts:
        return ""
    return f"{result.facts['compile_seconds']:.1f} s, {result.facts['peak_bytes'] / 1e6:.0f} MB"


def format_error(result: Result) -> str:
    facts = result.facts
    if "distance" in facts:
        return f"{facts['distance']:.3g} / {facts['reference_distance']:.3g}"
    return f"{facts['error']:.1e}" if "error" in facts else ""


def limits_table(rows: Rows) -> str:
    kinds, lines = ("f32", "int8", "bf16", "memory"), []
    for name, results in rows.items():
        if limit := results["fuse"].facts.get("limit"):
            rates = [f"{limit['rates'][k] / 1e9:.0f}" if k in limit["rates"] else "" for k in kinds]
            lines.append([f"`{name}`", f"{1e3 * limit['seconds']:.4g}", *rates])
    return table(["Row", "Limit ms", "f32 Gop/s", "int8 Gop/s", "bf16 Gop/s", "GB/s"], lines)


def remarks_table(rows: Rows) -> str:
    alike: dict[tuple[str, str], list[str]] = {}
    for name, results in rows.items():
        for remark in remarks(results).items():
            alike.setdefault(remark, []).append(f"`{name}`")
    lines = (
        [TITLES[peer], ", ".join(names), html.escape(" ".join(text.split())).replace("|", "\\|")]
        for (peer, text), names in alike.items()
    )
    return table(["Peer", "Rows", "Remark"], lines, "---") if alike else "None."


def describe_setup(figures: Figures, rows: Rows) -> str:
    versions = []
    for peer in peers_in(rows):
        found = {results[peer].facts.get("version") for results in rows.values() if peer in results}
        if peer == "fuse":
            found = {run["commit"] for run in figures.runs.values()}
        versions.append(f"{TITLES[peer]} {' and '.join(sorted(filter(None, found)))}".strip())
    dates = " and ".join(sorted({run["date"] for run in figures.runs.values()}))
    machine = figures.machine
    hardware = f"{machine['cpu']} ({', '.join(machine.get('features', []))})"
    return f"{hardware}, {figures.options['threads']} threads, on {dates}.\n{', '.join(versions)}."


def page(figures: Figures, rows: Rows, path: Path, folder: Path) -> str:
    link = os.path.relpath(path, folder)
    return f"""# The race

<!-- Generated from {path.name} by `scripts/bench --publish`. -->

{describe_setup(figures, rows)}
[The benchmark's page](benchmark.md) gives the method, and [{path.name}]({link}) every figure.

![Fuse's speedup over each peer, row by row]({path.stem}.svg)

Geometric means of Fuse's speedup over ONNX Runtime as loaded, and over each row's fastest peer:

{summary_table(rows)}

## Milliseconds

{times_table(rows)}

## Remarks

{remarks_table(rows)}

## Compile time and peak memory

{facts_table(rows, format_cost)}

## Accuracy

The largest difference from ONNX Runtime. For int8 and bf16, the RMS distance from the f32 model,
and then ONNX Runtime's.

{facts_table(rows, format_error)}

## Limits

{limits_table(rows)}
"""


def chart(rows: Rows) -> str:
    """A dot for each peer in each row, on a logarithmic axis."""
    ratios = {name: speedups(results) for name, results in rows.items()}
    powers = [math.log2(ratio) for row in ratios.values() for ratio in row.values()]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    bottom, colours = CHART_TOP + ROW_HEIGHT * len(rows), dict(zip(RIVALS, COLOURS, strict=True))

    def place(power: float) -> float:
        return round(CHART_LEFT + CHART_WIDTH * (power - low) / (high - low), 1)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def dot(x: float, y: float, peer: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{colours[peer]}" fill-opacity="0.85"/>'

    parts = [text(10, 14, "A peer's time over Fuse's. To the right of 1, Fuse is faster.")]
    for index, peer in enumerate(peer for peer in peers_in(rows) if peer in RIVALS):
        parts += [dot(15 + 115 * index, 36, peer), text(25 + 115 * index, 36, TITLES[peer])]
    for power in range(low, high + 1):
        x, colour = place(power), "#ccc" if power else "#000"
        parts.append(f'<path d="M{x} {CHART_TOP - 8}V{bottom - 8}" stroke="{colour}"/>')
        parts.append(text(x, CHART_TOP - 18, f"{2.0**power:g}", "middle"))
    for index, (name, row) in enumerate(ratios.items()):
        y = CHART_TOP + ROW_HEIGHT * index
        parts.append(f'<path d="M{CHART_LEFT} {y}h{CHART_WIDTH}" stroke="#eee"/>')
        parts.append(text(CHART_LEFT - 12, y, name if row else f"{name} (failed)", "end"))
        parts += [dot(place(math.log2(ratio)), y, peer) for peer, ratio in row.items()]
    size = f'width="{CHART_LEFT + CHART_WIDTH + 30}" height="{bottom + 4}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"',
            ' font-size="12"><rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def publish(path: Path) -> None:
    """Into docs/ for the project's own results, and beside any others."""
    path = path.resolve()
    folder = RESULTS.parents[1] / "docs" if path.parent == RESULTS else path.parent
    figures = Figures.read(path)
    rows = {name: figures.rows[name] for name in [*ROWS, *figures.rows] if name in figures.rows}
    if not all("fuse" in results for results in rows.values()):
        raise SystemExit(f"{path} is not from a race against peers")
    (folder / f"{path.stem}.md").write_text(page(figures, rows, path, folder))
    (folder / f"{path.stem}.svg").write_text(chart(rows))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    publish(Path(sys.argv[1]))
