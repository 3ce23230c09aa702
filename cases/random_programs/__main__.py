"""Checks random programs with control flow against their NumPy reference."""

import argparse
import os
import sys
from contextlib import closing

from cases.random_graphs.worker import Worker
from cases.random_programs.check import check
from cases.random_programs.generate import generate


def main() -> int:
    parser = argparse.ArgumentParser("python -m cases.random_programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=1, help="how many programs to check")
    parser.add_argument("--print", action="store_true", help="print the first one, and stop")
    args = parser.parse_args()
    if args.print:
        print(generate(args.seed).text)
        return 0

    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    failed = 0
    with closing(Worker()) as worker:
        for seed in range(args.seed, args.seed + args.count):
            if fault := worker.run(check, seed):
                failed += 1
                print(f"seed {seed}, with {generate(seed).options}: {fault}", flush=True)
    print(f"{args.count - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
