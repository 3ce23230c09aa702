"""Races one compilation for all shapes against one for the shape at hand."""

from __future__ import annotations

import argparse
import os
import sys

from bench.figures import format_ratio, format_time, remarks, speedup
from bench.race import Pace, race
from bench.rows import ROWS

VARIANTS = {"fuse-fixed": {"dynamic": False}, "fuse-dynamic": {"dynamic": True}}


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.shapes", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["minilm_1x128", "minilm_8x128"])
    parser.add_argument("--rounds", type=int, default=21, help="turns of each")
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a turn")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"no row '{unknown[0]}'; there are {', '.join(ROWS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    options = {"threads": len(os.sched_getaffinity(0))}
    print("| Model | Fixed ms | Dynamic ms | Ratio |\n|---|--:|--:|--:|")
    for name in args.rows:
        results = race(ROWS[name], options, Pace(args.rounds, args.seconds), VARIANTS)
        if any(result.error for result in results.values()):
            raise SystemExit("\n".join(f"{peer}: {why}" for peer, why in remarks(results).items()))
        fixed, dynamic = (results[variant] for variant in VARIANTS)
        cells = (
            name,
            format_time(fixed),
            format_time(dynamic),
            format_ratio(speedup(fixed, dynamic)),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
