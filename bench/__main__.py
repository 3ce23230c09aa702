"""Races Fuse against its peers, and prints Markdown tables."""

from __future__ import annotations

import argparse
import datetime
import fnmatch
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import generation, offload, tables
from bench.figures import Figures, format_share, format_time, speedup
from bench.groups import NAMES, PUBLISHED
from bench.limits import best_rate, cpu_features, cpu_name
from bench.peers import ALL_PEERS, COMPILERS, DEFAULT_RIVALS, PUBLISHED_PEERS, RIVAL_TITLES, TITLES
from bench.process import ROOT
from bench.progress import Progress, format_duration, logging_to
from bench.publish import README, RESULTS, publish, read_readme
from bench.race import TIME_LIMIT, Pace, race
from bench.rows import ROWS, Options, Row, file_row
from cases.models import cache_folder

# The engines of `bench.decoding` take no options.
GENERATING = {"cpu": "native", "offload": "auto", "precision": "model"}
PEER_SETS = {"published": PUBLISHED_PEERS, "all": ALL_PEERS, "none": ()}


def parse_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition(":")
    return name, [int(size) for size in sizes.split("x") if size]


def parse_peers(text: str) -> list[str]:
    names = [name for word in text.split(",") for name in PEER_SETS.get(word, [word])]
    if unknown := [name for name in names if name not in ALL_PEERS]:
        known = ", ".join([*ALL_PEERS, *PEER_SETS])
        raise argparse.ArgumentTypeError(f"no peer '{unknown[0]}'; there are {known}")
    return [name for name in ALL_PEERS if name in names]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, epilog=f"rows: {' '.join(NAMES)}"
    )
    add = parser.add_argument
    add("rows", nargs="*", help="names or patterns such as 'dense_*'; the published by default")
    add("--model", type=Path, help="race this ONNX file")
    add("--shape", action="append", default=[], type=parse_shape, help="NAME:1x128, for --model")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=5, help="turns of each peer")
    add("--seconds", type=float, default=0.1, help="the length of a turn")
    add("--budget", type=float, default=3, help="seconds of turns after which a peer leaves a row")
    add("--dynamic", action="store_true", help="compile without fixing the shapes")
    add("--cpu", default="native")
    add("--offload", default="auto")
    add("--precision", default="model", choices=["model", "bf16"])
    add("--backends", action="store_true", help=offload.__doc__)
    add("--json", type=Path, help="also write every figure here")
    add("--log", type=Path, help="for what installers and exporters print; else in the cache")
    sets = f"'published' (all but {' and '.join(COMPILERS)}), 'all', 'none'"
    add("--peers", type=parse_peers, help=f"{sets}, or some of {','.join(ALL_PEERS)}")
    add("--time-limit", type=float, default=TIME_LIMIT, help="seconds for a peer's first result")
    kept = parser.add_mutually_exclusive_group().add_argument
    kept("--resume", action="store_true", help="keep the rows in the JSON, and race the others")
    kept("--merge", action="store_true", help="race the rows again, and keep the JSON's others")
    add("--publish", action="store_true", help="into bench/results, docs/race.md and the README")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_args()
    if args.publish:
        args.json = args.json or RESULTS
        # A few rows must not replace a whole race.
        args.merge = not args.resume and (args.merge or bool(args.rows or args.model))
    if args.peers is None:
        args.peers = list(PUBLISHED_PEERS if args.publish else DEFAULT_RIVALS)
    if (args.resume or args.merge) and not args.json:
        parser.error("--resume and --merge need --json")
    for flag, path in (("--json", args.json), ("--log", args.log)):
        if path and not path.parent.is_dir():
            parser.error(f"{flag}: there is no folder {path.parent}")
    if args.publish and args.backends:
        parser.error("--publish is for the race against peers, not --backends")
    if not 0 < args.time_limit < math.inf or not args.budget > 0:
        parser.error("--time-limit and --budget must be positive numbers")
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    for pattern in args.rows:
        if not fnmatch.filter(NAMES, pattern):
            parser.error(f"no row matches '{pattern}'; there are {', '.join(NAMES)}")
    named = [name for pattern in args.rows for name in fnmatch.filter(NAMES, pattern)]
    has_options = any(vars(args)[key] != value for key, value in GENERATING.items())
    can_generate = not (
        has_options or args.backends or args.threads != parser.get_default("threads")
    )
    if not can_generate and (refused := [name for name in named if name not in ROWS]):
        flags = ", ".join(f"--{key}" for key in (*GENERATING, "backends", "threads"))
        parser.error(f"{refused[0]} takes none of {flags}; choose its cores with taskset")
    if not named and not args.model:
        named = [name for name in PUBLISHED if can_generate or name in ROWS]
    args.rows = list(dict.fromkeys(named))
    return args


def open_figures(args: argparse.Namespace) -> Figures:
    names = ("threads", "dynamic", "cpu", "offload", "precision")
    options = {name: vars(args)[name] for name in names}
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


def has_failed(results: tables.Results) -> bool:
    ours = (result for peer, result in results.items() if peer not in RIVAL_TITLES)
    return any(result.error or result.facts.get("further") for result in ours)


def describe_row(name: str, results: tables.Results) -> str:
    fuse, parts = results.get("fuse"), []
    for peer, result in sorted(results.items(), key=lambda item: item[0] != "fuse"):
        ratio = fuse and speedup(fuse, result)
        figure = f"{ratio:.2f}x" if ratio and peer != "fuse" else format_time(result, " ms")
        parts.append(f"{TITLES.get(peer, peer)} {figure}")
    share = fuse and format_share(fuse)
    return f"{name}: {', '.join(parts)}{f'; {share}' if share else ''}"


def heats(
    args: argparse.Namespace, names: Sequence[str], options: Options
) -> Iterator[tuple[list[str], Callable[[Pace], generation.Rows]]]:
    """The rows that are raced together, and a function that races them."""

    def race_row(name: str, row: Row, pace: Pace) -> generation.Rows:
        if args.backends:
            return {name: race(row, options, replace(pace, budget=math.inf), offload.VARIANTS)}
        return {name: race(row, options, pace, rivals=args.peers, limit=True)}

    rows = dict(ROWS)
    if args.model:
        rows[args.model.name] = partial(file_row, args.model.absolute(), dict(args.shape))
    yield from (([name], partial(race_row, name, rows[name])) for name in names if name in rows)
    for together, run in generation.heats(names):
        yield together, partial(run, options, rivals=args.peers)


def race_rows(args: argparse.Namespace, figures: Figures) -> tables.Rows:
    """Shows each row, and stores it, as soon as it is there."""
    run, names = describe_run(args), [*args.rows, *([args.model.name] if args.model else [])]

    def is_done(name: str) -> bool:
        is_raced = figures.runs.get(name, {}).get("peers") == run["peers"]
        return is_raced and not has_failed(figures.rows[name])

    wanted = [name for name in names if not (args.resume and is_done(name))]
    log = args.log or cache_folder() / "bench.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    print(f"Installers and exporters print to {log}", file=sys.stderr)
    with logging_to(log) as screen:
        progress = Progress(len(wanted), screen)
        for together, race_heat in heats(args, wanted, figures.options):
            began, status = time.monotonic(), partial(progress.status, together[0])
            rows = race_heat(Pace(args.rounds, args.seconds, args.budget, args.time_limit, status))
            seconds = (time.monotonic() - began) / len(together)
            for name in together:
                figures.rows[name], figures.runs[name] = rows[name], run | {"seconds": seconds}
                progress.finish_row(describe_row(name, rows[name]))
            if args.json:
                figures.write(args.json)
    return {name: figures.rows[name] for name in names}


def main() -> int:
    # So that the peers, which are in process groups of their own, end too.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    began, args = time.monotonic(), parse_arguments()
    if args.publish and args.json.resolve() == RESULTS:
        read_readme(README)
    rows = race_rows(args, open_figures(args))
    if args.publish:
        publish(args.json)
    if args.backends:
        printed = [tables.backends_table(rows)]
    else:
        printed = [tables.times_table(rows), tables.controls_table(rows)]
        printed += [tables.facts_table(rows, x) for x in (tables.format_cost, tables.format_error)]
    for text in filter(None, [*printed, tables.remarks_table(rows)]):
        print(f"\n{text}")
    print(f"\nIt took {format_duration(time.monotonic() - began)}.")
    return 1 if any(map(has_failed, rows.values())) else 0


if __name__ == "__main__":
    sys.exit(main())
