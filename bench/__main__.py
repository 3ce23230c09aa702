"""Races Fuse against ONNX Runtime and oneDNN, and prints Markdown tables."""

from __future__ import annotations

import argparse
import dataclasses
import fnmatch
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import offload
from bench.race import Options, Result, program, race
from bench.rows import ROWS, Row, file_row

JSON_VERSION = 1
RIVALS = ("onnxruntime", "onednn")
ERRORS = {"error": "error", "distance": "RMS from f32", "reference_distance": "ORT's RMS"}

Table = dict[str, dict[str, Result]]


def parse_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition(":")
    return name, [int(size) for size in sizes.split("x") if size]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, epilog=f"rows: {' '.join(ROWS)}"
    )
    add = parser.add_argument
    add("rows", nargs="*", help="names or patterns such as 'dense_*'; all by default")
    add("--model", type=Path, help="race this ONNX file")
    add("--shape", action="append", default=[], type=parse_shape, help="NAME:1x128, for --model")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=7, help="turns of each peer")
    add("--seconds", type=float, default=0.3, help="the length of a turn")
    add("--dynamic", action="store_true", help="compile without fixing the shapes")
    add("--cpu", default="native")
    add("--offload", default="auto")
    add("--precision", default="model", choices=["model", "bf16"])
    add("--backends", action="store_true", help=offload.__doc__)
    add("--json", type=Path, help="also write every figure here")
    args = parser.parse_args()
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    for pattern in args.rows:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"no row matches '{pattern}'; there are {', '.join(ROWS)}")
    return args


def select_rows(args: argparse.Namespace) -> dict[str, Row]:
    patterns = args.rows or ([] if args.model else ["*"])
    rows = {name: ROWS[name] for pattern in patterns for name in fnmatch.filter(ROWS, pattern)}
    if args.model:
        rows[args.model.name] = partial(file_row, args.model.absolute(), dict(args.shape))
    return rows


def cpu_name() -> str:
    line = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    return line.strip("\t: ") or os.uname().machine


def format_time(result: Result | None) -> str:
    """The median of the rounds, and half the range of their middle half."""
    if result is None or result.error:
        return "failed" if result else ""
    times = sorted(result.seconds)
    median, quarter = statistics.median(times), len(times) // 4
    spread = (times[-1 - quarter] - times[quarter]) / 2 / median
    return f"{1e3 * median:.4g} ±{spread:.0%}{' (!)' if result.facts.get('further') else ''}"


def format_speedup(fuse: Result, rival: Result | None) -> str:
    """From the ratio within each round, in which a drift of the machine cancels."""
    if rival is None or rival.error or fuse.error:
        return ""
    ratios = (theirs / ours for theirs, ours in zip(rival.seconds, fuse.seconds, strict=True))
    return f"{statistics.median(ratios):.2f}"


def print_row(*cells: str) -> None:
    print(f"| {cells[0]:<22} | {' | '.join(f'{cell:>13}' for cell in cells[1:])} |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("-" * 22, *["-" * 12 + ":"] * (len(titles) - 1))


def print_times(name: str, results: dict[str, Result], peak: float) -> None:
    fuse = results["fuse"]
    cells = [name, format_time(fuse)]
    for rival in map(results.get, RIVALS):
        cells += [format_time(rival), format_speedup(fuse, rival)]
    flops = 0 if fuse.error else fuse.facts["flops"] / statistics.median(fuse.seconds)
    print_row(*cells, f"{flops / peak:.0%}" if flops else "")


def print_costs(name: str, fuse: Result) -> None:
    facts = fuse.facts
    megabytes = (f"{facts[key] / 1e6:.0f}" for key in ("peak_bytes", "weights_bytes"))
    errors = (f"{facts[key]:.3g}" if key in facts else "" for key in ERRORS)
    print_row(name, f"{facts['compile_seconds']:.2f}", *megabytes, *errors)


def race_backends(args: argparse.Namespace, options: Options) -> Table:
    print_header("", *offload.TITLES, "offloaded", "over best")
    table = {}
    for name, row in select_rows(args).items():
        results = table[name] = race(row, options, args.rounds, args.seconds, offload.VARIANTS)
        *fixed, auto = (results[variant] for variant in offload.VARIANTS)
        cells = [name]
        for result in fixed:
            cells += [format_time(result), str(len(result.facts.get("backends", ())))]
        offloaded = auto.facts.get("backends", []).count("onednn")
        print_row(*cells, format_time(auto), str(offloaded), offload.format_regret(results))
    return table


def race_peers(args: argparse.Namespace, options: Options, peak: float) -> Table:
    print_header("", "Fuse ms", "ORT ms", "speedup", "oneDNN ms", "speedup", "of peak")
    table = {}
    for name, row in select_rows(args).items():
        table[name] = race(row, options, args.rounds, args.seconds)
        print_times(name, table[name], peak)

    print_header("Fuse", "compile s", "peak MB", "weights MB", *ERRORS.values())
    for name, results in table.items():
        if not results["fuse"].error:
            print_costs(name, results["fuse"])
    return table


def main() -> int:
    args = parse_arguments()
    names = ("threads", "dynamic", "cpu", "offload", "precision")
    options = {name: vars(args)[name] for name in names}
    peak = float(subprocess.check_output([program("fuse-bench-peak"), str(args.threads)]))
    print(f"{cpu_name()}, {args.threads} threads, f32 peak {peak / 1e9:.0f} GFLOP/s")

    table = race_backends(args, options) if args.backends else race_peers(args, options, peak)
    for name, results in table.items():
        for peer, result in results.items():
            if result.error:
                print(f"\n{peer} failed on {name}: {result.error}")
            elif result.facts.get("further"):
                print(f"\n(!) {peer} is further from the f32 model than ONNX Runtime on {name}")

    if args.json:
        machine = {"cpu": cpu_name(), "peak_flops": peak}
        figures = {"version": JSON_VERSION, "machine": machine, "options": options, "rows": table}
        args.json.write_text(json.dumps(figures, indent=1, default=dataclasses.asdict) + "\n")
    ours = (r for results in table.values() for peer, r in results.items() if peer not in RIVALS)
    return 1 if any(result.error or result.facts.get("further") for result in ours) else 0


if __name__ == "__main__":
    sys.exit(main())
