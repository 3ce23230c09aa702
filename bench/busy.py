"""The default threads against one thread, beside other load. `python -m bench.busy [--load=N ...]`

The load is processes that only count. Times are means, since a median would hide the stalls.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Literal

import fuse_mlir
from cases.graph import Array, Graph

# The layers, rows and width of a stack of dense layers, and its `offload`.
ROWS: list[tuple[int, int, int, Literal["none", "all"]]] = [
    (1, 16, 256, "none"),
    (3, 64, 384, "none"),
    (24, 16, 384, "none"),
    (24, 256, 384, "none"),
    (3, 64, 384, "all"),
    (24, 16, 384, "all"),
]


def dense_layers(layers: int, rows: int, width: int) -> Graph:
    g = Graph()
    x = g.input("x", g.normal(rows, width))
    for _ in range(layers):
        x = g.Relu(g.MatMul(x, g.normal(width, width, scale=(2 / width) ** 0.5)))
    return g.returns(x)


@contextlib.contextmanager
def load(processes: int) -> Iterator[None]:
    command = [sys.executable, "-Sc", "while True: pass"]
    with contextlib.ExitStack() as stack:
        for _ in range(processes):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def mean_seconds(model: fuse_mlir.Model, feeds: dict[str, Array], seconds: float) -> float:
    model.run(feeds)
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        model.run(feeds)
        calls += 1
    return elapsed / calls


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench.busy", description=__doc__)
    parser.add_argument("--load", type=int, nargs="+", default=[0, cores // 2, cores, 2 * cores])
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    print("The default's time over one thread's, beside this many busy processes")
    print(f"{'':40}", *(f"{processes:6}" for processes in options.load))
    for layers, rows, width, offload in ROWS:
        graph = dense_layers(layers, rows, width)
        models = [fuse_mlir.compile(graph.model(), threads=n, offload=offload) for n in (1, None)]
        ratios = []
        for processes in options.load:
            with load(processes):
                one, default = (mean_seconds(m, graph.feeds, options.seconds) for m in models)
            ratios.append(f"{default / one:6.2f}")
        print(f"{f'{layers} layers of {rows}x{width}, offload={offload}':40}", *ratios, flush=True)


if __name__ == "__main__":
    main()
