"""Times the compilation of graphs, and of the same graphs at ten times the size."""

from __future__ import annotations

import argparse
import math
import sys
import time

import fuse_mlir
from cases.growth import FAMILIES

FACTOR = 10
MAX_RATIO = 15
# The smaller size of each family, at which the fixed cost no longer dominates.
SIZES = {
    "chain": 150,
    "diamonds": 1500,
    "transposed_diamonds": 500,
    "sliced_diamonds": 100,
    "nested_diamonds": 200,
    "sum_of_branches": 1000,
    "concat_of_slices": 400,
    "concat_of_inputs": 150,
    "recurrence": 300,
}


def compile_seconds(family: str, size: int, dynamic: bool, stop_after: str | None) -> float:
    """CPU time, which other load and threads disturb little."""
    source = FAMILIES[family](size, dynamic).model().SerializeToString()
    start = time.process_time()
    fuse_mlir.compile(source, stop_after=stop_after)
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.growth", description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=", ".join(FAMILIES))
    parser.add_argument("--size", type=int, help="the smaller one, for every family")
    parser.add_argument("--rounds", type=int, default=3, help="of which the fastest counts")
    parser.add_argument("--stop-after", help="a stage, to find the one that grows")
    args = parser.parse_args()
    if unknown := set(args.families) - set(FAMILIES):
        parser.error(f"no family is {unknown.pop()!r}; choose from {', '.join(FAMILIES)}")

    print("| Graph | Shapes | n | 2 steps | n steps | 10n steps | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    for family in args.families:
        steps = args.size or SIZES[family]
        sizes = (2, steps, FACTOR * steps)
        for dynamic in (False, True):
            best = [math.inf] * len(sizes)
            for _ in range(args.rounds):
                times = (compile_seconds(family, size, dynamic, args.stop_after) for size in sizes)
                best = list(map(min, best, times))
            ratio = best[2] / best[1]
            worst = max(worst, ratio)
            cells = " | ".join(f"{seconds:.2f}" for seconds in best)
            shapes = "dynamic" if dynamic else "fixed"
            print(f"| `{family}` | {shapes} | {steps} | {cells} | {ratio:.1f} |", flush=True)
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
