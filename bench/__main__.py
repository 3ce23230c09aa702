"""Races Fuse against its peers, and prints Markdown tables."""

from __future__ import annotations

import argparse
import datetime
import fnmatch
import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from bench import offload
from bench.figures import Figures, format_ratio, format_share, format_time, remarks, speedup
from bench.limits import best_rate, cpu_features, cpu_name
from bench.peers import DEFAULT_RIVALS, REFERENCE, RIVALS
from bench.process import ROOT
from bench.publish import RESULTS, publish
from bench.race import TIME_LIMIT, Result, race
from bench.rows import ROWS, Options, Row, file_row

ERRORS = {"error": "error", "distance": "RMS from f32", "reference_distance": "ORT's RMS"}

Results = Mapping[str, Result]


def parse_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition(":")
    return name, [int(size) for size in sizes.split("x") if size]


def parse_peers(text: str) -> list[str]:
    names = list(RIVALS) if text == "all" else text.split(",")
    if unknown := [name for name in names if name not in RIVALS]:
        raise argparse.ArgumentTypeError(f"no peer '{unknown[0]}'; there are {', '.join(RIVALS)}")
    return [name for name in RIVALS if name in (REFERENCE, *names)]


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
    peers = f"'all', or some of {','.join(RIVALS)}; installed on first use"
    add("--peers", type=parse_peers, help=peers)
    add("--time-limit", type=float, default=TIME_LIMIT, help="seconds for a peer's first result")
    kept = parser.add_mutually_exclusive_group().add_argument
    kept("--resume", action="store_true", help="keep the rows in the JSON, and race the others")
    kept("--merge", action="store_true", help="race the rows again, and keep the JSON's others")
    add(
        "--publish",
        action="store_true",
        help="all peers, resumed, into bench/results and docs/race.md",
    )
    args = parser.parse_args()
    if args.publish:
        args.json, args.resume = args.json or RESULTS / "race.json", not args.merge
    args.peers = args.peers or (list(RIVALS) if args.publish else DEFAULT_RIVALS)
    if (args.resume or args.merge) and not args.json:
        parser.error("--resume and --merge need --json")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    if args.publish and args.backends:
        parser.error("--publish is for the race against peers, not --backends")
    if not 0 < args.time_limit < math.inf:
        parser.error("--time-limit must be a positive number")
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


def print_row(*cells: str) -> None:
    print(f"| {cells[0]:<22} | {' | '.join(f'{cell:>13}' for cell in cells[1:])} |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("-" * 22, *["-" * 12 + ":"] * (len(titles) - 1))


def print_times(name: str, results: Results, rivals: Sequence[str]) -> None:
    fuse = results["fuse"]
    cells = [name, format_time(fuse)]
    for rival in map(results.get, rivals):
        cells += [format_time(rival), format_ratio(speedup(fuse, rival))]
    print_row(*cells, format_share(fuse))


def print_backends(name: str, results: Results) -> None:
    *fixed, auto = (results[variant] for variant in offload.VARIANTS)
    cells = [name]
    for result in fixed:
        cells += [format_time(result), str(len(result.facts.get("backends", ())))]
    offloaded = auto.facts.get("backends", []).count("onednn")
    print_row(*cells, format_time(auto), str(offloaded), offload.format_regret(results))


def print_costs(name: str, fuse: Result) -> None:
    facts = fuse.facts
    megabytes = (f"{facts[key] / 1e6:.0f}" for key in ("peak_bytes", "weights_bytes"))
    errors = (f"{facts[key]:.3g}" if key in facts else "" for key in ERRORS)
    print_row(name, f"{facts['compile_seconds']:.2f}", *megabytes, *errors)


def open_figures(args: argparse.Namespace, options: Options) -> Figures:
    peak = best_rate(args.cpu, args.threads, "f32")
    machine = {"cpu": cpu_name(), "features": cpu_features(), "peak_flops": peak}
    print(f"{cpu_name()}, {args.threads} threads, f32 peak {peak / 1e9:.0f} GFLOP/s")
    if not (args.resume or args.merge) or not args.json.exists():
        return Figures(machine, options)
    figures = Figures.read(args.json)
    is_same_cpu = all(figures.machine.get(key) == machine[key] for key in ("cpu", "features"))
    if not is_same_cpu or figures.options != options:
        raise SystemExit(f"{args.json} is from another CPU or other options; remove it first")
    return figures


def describe_run(args: argparse.Namespace) -> dict[str, object]:
    try:
        git = ["git", "-C", str(ROOT), "rev-parse", "--short", "HEAD"]
        commit = subprocess.check_output(git, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        commit = None
    peers = list(offload.VARIANTS if args.backends else args.peers)
    return {"date": str(datetime.date.today()), "commit": commit, "peers": peers}


def has_failed(results: Results) -> bool:
    ours = (result for peer, result in results.items() if peer not in RIVALS)
    return any(result.error or result.facts.get("further") for result in ours)


def race_rows(args: argparse.Namespace, figures: Figures) -> dict[str, Results]:
    """Prints each row, and stores it, as soon as it is there."""
    if args.backends:
        print_header("", *offload.TITLES, "offloaded", "over best")
    else:
        titles = [title for peer in args.peers for title in (f"{RIVALS[peer].title} ms", "speedup")]
        print_header("", "Fuse ms", *titles, "of limit")
    run, table = describe_run(args), dict[str, Results]()
    for name, row in select_rows(args).items():
        is_done = figures.runs.get(name, {}).get("peers") == run["peers"]
        if not (args.resume and is_done) or has_failed(figures.rows[name]):
            figures.rows[name] = race(
                row,
                figures.options,
                args.rounds,
                args.seconds,
                offload.VARIANTS if args.backends else None,
                rivals=args.peers,
                time_limit=args.time_limit,
                limit=not args.backends,
            )
            figures.runs[name] = run
            if args.json:
                figures.write(args.json)
        table[name] = figures.rows[name]
        if args.publish:
            publish(args.json)
        if args.backends:
            print_backends(name, table[name])
        else:
            print_times(name, table[name], args.peers)
    return table


def main() -> int:
    args = parse_arguments()
    names = ("threads", "dynamic", "cpu", "offload", "precision")
    table = race_rows(args, open_figures(args, {name: vars(args)[name] for name in names}))
    if not args.backends:
        print_header("Fuse", "compile s", "peak MB", "weights MB", *ERRORS.values())
        for name, results in table.items():
            if not results["fuse"].error:
                print_costs(name, results["fuse"])
    for name, results in table.items():
        for peer, remark in remarks(results).items():
            print(f"\n{peer} on {name}: {remark}")
    return 1 if any(map(has_failed, table.values())) else 0


if __name__ == "__main__":
    sys.exit(main())
