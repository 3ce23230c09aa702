"""Times each operator alone against ONNX Runtime. Fails if one is wrong, or much slower."""

from __future__ import annotations

import argparse
import fnmatch
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench.limits import cpu_name
from bench.operators.rows import ROWS
from bench.process import ROOT, Peer, PeerError
from cases.check import assert_close

PEERS = ("fuse", "onnxruntime")
MAX_SLOWDOWN = 1.5
TIME_LIMIT = 120.0
PAGE = ROOT / "docs" / "operator-speed.md"
FIGURES_HEADING = "## Figures\n"


@dataclass
class Timing:
    """Each peer's median call in each round."""

    fuse: list[float]
    onnxruntime: list[float]

    @property
    def slowdown(self) -> float:
        return float(np.median(np.divide(self.fuse, self.onnxruntime)))

    @property
    def microseconds(self) -> tuple[float, float]:
        return 1e6 * statistics.median(self.fuse), 1e6 * statistics.median(self.onnxruntime)


def check_row(name: str, peers: Sequence[Peer], folder: Path, dynamic: bool) -> None:
    """Has both peers load the row, and raises `AssertionError` if their outputs differ."""
    for peer in peers:
        graph = ROWS[name].graph(dynamic, for_onnxruntime=peer.name != "fuse")
        onnx.save(graph.model(), folder / f"{peer.name}.onnx")
        np.savez(folder / "feeds.npz", allow_pickle=False, **graph.feeds)
        peer.ask(str(folder / f"{peer.name}.onnx"))
    assert_close(*(list(np.load(folder / f"{peer}.npz").values()) for peer in PEERS))


def take_turns(peers: Sequence[Peer], rounds: int, seconds: float) -> Timing:
    times: dict[str, list[float]] = {peer.name: [] for peer in peers}
    for turn in range(rounds):
        for peer in reversed(peers) if turn % 2 else peers:
            times[peer.name].append(peer.measure(seconds))
    return Timing(**times)


def race(names: Sequence[str], args: argparse.Namespace) -> Iterator[tuple[str, Timing | str]]:
    """Each row's timing, or why it has none. A peer that fails is started again."""
    waiting = list(names)
    while waiting:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
            peers = []
            for peer in PEERS:
                command = [sys.executable, "-m", "bench.operators.worker", peer, str(args.threads)]
                process = Peer(peer, command, {}, folder, TIME_LIMIT)
                peers.append(stack.enter_context(closing(process)))
            while waiting:
                name = waiting.pop(0)
                try:
                    check_row(name, peers, folder, args.dynamic)
                    yield name, take_turns(peers, args.rounds, args.seconds)
                except AssertionError as error:
                    yield name, f"the outputs differ: {error}"
                except PeerError as error:
                    yield name, str(error)
                    break


def summarize(timings: Mapping[str, Timing]) -> str:
    slowdowns = {name: timing.slowdown for name, timing in timings.items()}
    worst = max(slowdowns, key=slowdowns.__getitem__)
    return (
        f"Over {len(timings)} rows, the geometric mean of Fuse's time over ONNX Runtime's is "
        f"{statistics.geometric_mean(slowdowns.values()):.2f}, "
        f"and the largest is {slowdowns[worst]:.2f} (`{worst}`)."
    )


def publish(timings: Mapping[str, Timing], threads: int, page: Path) -> None:
    """Replaces the page's last section."""
    lines = [
        f"{cpu_name()}, {threads} threads, ONNX Runtime {onnxruntime.__version__}.",
        summarize(timings),
        "",
        "| Row | First operands | Fuse µs | ONNX Runtime µs | Ratio |",
        "|---|---|--:|--:|--:|",
    ]
    for name, timing in timings.items():
        own, theirs = timing.microseconds
        cells = f"{ROWS[name].describe()} | {own:,.0f} | {theirs:,.0f} | {timing.slowdown:.2f}"
        lines.append(f"| `{name}` | {cells} |")
    method = page.read_text(encoding="utf-8").partition(FIGURES_HEADING)[0]
    page.write_text("\n".join([method + FIGURES_HEADING, *lines, ""]), encoding="utf-8")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.operators", description=__doc__)
    parser.add_argument("rows", nargs="*", help="operators, or globs such as 'Reduce*/short-rows'")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.015, help="the length of a turn")
    parser.add_argument("--dynamic", action="store_true", help="leave each first axis dynamic")
    parser.add_argument("--publish", action="store_true", help=f"write the table of {PAGE.name}")
    args = parser.parse_args(arguments)
    if args.publish and (args.rows or args.dynamic):
        parser.error("--publish takes every row, with fixed shapes")

    chosen = set()
    for glob in args.rows or ["*"]:
        found = fnmatch.filter(ROWS, glob) + fnmatch.filter(ROWS, f"{glob}/*")
        if not found:
            parser.error(f"no row matches '{glob}'")
        chosen.update(found)

    timings = {}
    print(f"{'row':32} {'Fuse µs':>9} {'ORT µs':>9} {'ratio':>6}")
    for name, result in race(sorted(chosen), args):
        if isinstance(result, str):
            print(f"{name:32} failed: {result}", flush=True)
            continue
        timings[name] = result
        own, theirs = result.microseconds
        mark = " too slow" if result.slowdown > MAX_SLOWDOWN else ""
        print(f"{name:32} {own:9.0f} {theirs:9.0f} {result.slowdown:6.2f}{mark}", flush=True)
    if len(timings) < len(chosen):
        return 1
    print(summarize(timings))
    if args.publish:
        publish(timings, args.threads, PAGE)
    return int(any(timing.slowdown > MAX_SLOWDOWN for timing in timings.values()))


if __name__ == "__main__":
    sys.exit(main())
