"""Checks random graphs against the float64 reference, and prints a reproducer for each failure."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import onnx

from cases.random_graphs.generate import MAX_PATTERNS, generate
from cases.random_graphs.worker import Worker


def main() -> int:
    parser = argparse.ArgumentParser("python -m cases.random_graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=1, help="how many graphs to check")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed")
    parser.add_argument("--patterns", type=int, default=MAX_PATTERNS, help="cut each graph short")
    parser.add_argument("--offload", choices=("auto", "none", "all"), default="auto")
    parser.add_argument("--save", type=Path, help="write each graph and its inputs to this folder")
    args = parser.parse_args()

    worker, failed = Worker(args.offload), 0
    for seed in range(args.seed, args.seed + args.count):
        if args.save:
            case = generate(seed, args.patterns)
            path = case.graph.save(args.save / case.graph.name)
            path.with_suffix(".txt").write_text(onnx.printer.to_text(case.graph.model()))
            flags = (f"--{name}={str(value).lower()}" for name, value in case.options.items())
            print("fuse-run", path, *flags, f"--offload={args.offload}", flush=True)
        if fault := worker.check(seed, args.patterns):
            failed += 1
            patterns = args.patterns
            while patterns > 1 and (shorter := worker.check(seed, patterns - 1)):
                patterns, fault = patterns - 1, shorter
            command = f"{parser.prog} --seed={seed} --patterns={patterns} --save=build/graphs"
            print(f"seed {seed}: {fault}\n  {command} --offload={args.offload}", flush=True)
    print(f"{args.count - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
