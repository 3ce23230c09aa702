"""The command that checks a generator's graphs, and groups and shrinks the failures."""

from __future__ import annotations

import argparse
import functools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from cases.random_graphs.case import Case, Fault, find_fault
from cases.random_graphs.shrink import shrink
from cases.random_graphs.worker import HANG, Worker


@dataclass(frozen=True)
class Generator:
    """`offload` replaces what a seed chooses."""

    generate: Callable[[int], Case]
    offload: str | None = None

    def __call__(self, seed: int) -> Case:
        case = self.generate(seed)
        return (
            replace(case, options=case.options | {"offload": self.offload})
            if self.offload
            else case
        )

    def check(self, seed: int) -> Fault | None:
        return find_fault(self(seed))

    def command(self, seed: int) -> str:
        package = self.generate.__module__.rpartition(".")[0]
        offload = f" --offload={self.offload}" if self.offload else ""
        return f"python -m {package} --seed={seed}{offload} --save=build/graphs"


@dataclass
class Run:
    generator: Generator
    save: Path | None = None
    shrinks: bool = True
    # The seeds that failed, by kind.
    failures: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def check(self, seeds: Sequence[int], jobs: int = 1) -> None:
        remaining = iter(seeds)
        with ThreadPoolExecutor(jobs) as threads:
            try:
                list(threads.map(self._work, [remaining] * jobs))
            finally:  # After Ctrl-C, the threads find nothing left to do.
                list(remaining)

    def _work(self, seeds: Iterator[int]) -> None:
        with closing(Worker()) as worker:
            for seed in seeds:
                if fault := worker.run(self.generator.check, seed):
                    self._report(seed, fault, worker)

    def _report(self, seed: int, fault: Fault, worker: Worker) -> None:
        kind, case = fault.kind, self.generator(seed)
        # A refusal's message tells its kind. Other faults are told apart by the operators left.
        is_refusal = kind.startswith("refused")
        if self.shrinks and fault != HANG and not (is_refusal and kind in self.failures):
            case, fault = shrink(case, fault, functools.partial(worker.run, find_fault))
            if not is_refusal:
                kind += " in " + ", ".join(sorted({node.op_type for node in case.graph.nodes}))
        with self._lock:
            self.failures[kind].append(seed)
            if len(self.failures[kind]) == 1:
                ops = " ".join(node.op_type for node in case.graph.nodes)
                print(
                    f"seed {seed}: {fault}\n  {ops}\n  {self.generator.command(seed)}", flush=True
                )
                if self.save:
                    print(" ", "\n  ".join(case.save(self.save / case.graph.name)), flush=True)


def main(generate: Callable[[int], Case], description: str | None) -> int:
    package = generate.__module__.rpartition(".")[0]
    parser = argparse.ArgumentParser(f"python -m {package}", description=description)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed")
    parser.add_argument("--count", type=int, default=1, help="how many graphs to check")
    parser.add_argument("--jobs", type=int, default=1, help="how many to check at a time")
    parser.add_argument("--offload", choices=("auto", "none", "all"), help="for every graph")
    parser.add_argument("--save", type=Path, help="write a failure of each kind to this folder")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()

    # The workers share the cores, and their tensors are small.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run = Run(Generator(generate, args.offload), args.save, args.shrink)
    run.check(range(args.seed, args.seed + args.count), args.jobs)
    for kind, seeds in sorted(run.failures.items(), key=lambda item: -len(item[1])):
        print(f"{len(seeds):5} {kind}; seeds {' '.join(map(str, sorted(seeds)[:8]))}")
    failed = sum(map(len, run.failures.values()))
    print(f"{args.count - failed} passed, {failed} failed")
    return 1 if failed else 0
