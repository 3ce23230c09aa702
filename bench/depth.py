"""Times the compilation of encoders that differ only in depth."""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np

import fuse_mlir
from cases.graph import Graph

HEADS, DEPTH, INNER = 2, 16, 64
WIDTH = HEADS * DEPTH


def encoder(layers: int) -> Graph:
    """As an exporter writes it: shapes by arithmetic, norms and GELU in pieces, one mask."""
    g = Graph()
    x = g.input("x", g.normal(2, 5, WIDTH), ["batch", "length", WIDTH])
    mask = g.input("mask", g.normal(2, 1, 1, 5), ["batch", 1, 1, "length"])

    def dense(x: str, rows: int = WIDTH, columns: int = WIDTH) -> str:
        return str(g.Add(g.MatMul(x, g.normal(rows, columns, scale=0.1)), g.normal(columns)))

    def reshape(x: str, like: str, *last: int) -> str:
        leading = g.Gather(g.Shape(like), np.array([0, 1]))
        return str(g.Reshape(x, g.Concat(leading, np.array(last), axis=0)))

    def heads(x: str, order: list[int]) -> str:
        return str(g.Transpose(reshape(dense(x), x, HEADS, DEPTH), perm=order))

    def norm(x: str) -> str:
        centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
        deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5))
        return str(g.Add(g.Mul(g.Div(centred, deviation), g.normal(WIDTH)), g.normal(WIDTH)))

    for _ in range(layers):
        scores = g.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
        weights = g.Softmax(g.Add(g.Div(scores, math.sqrt(DEPTH)), mask), axis=-1)
        context = g.Transpose(g.MatMul(weights, heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = norm(g.Add(dense(reshape(context, x, WIDTH)), x))
        up = dense(x, WIDTH, INNER)
        gelu = g.Mul(g.Mul(up, g.Add(g.Erf(g.Div(up, math.sqrt(2))), 1.0)), 0.5)
        x = norm(g.Add(dense(gelu, INNER), x))
    return g.returns(x)


def compile_seconds(layers: int, rounds: int, stop_after: str | None) -> float:
    """The least CPU time of some rounds, which other load and threads disturb little."""
    with tempfile.TemporaryDirectory() as folder:
        path = encoder(layers).save(Path(folder))
        times = []
        for _ in range(rounds):
            start = time.process_time()
            fuse_mlir.compile(path, stop_after=stop_after)
            times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.depth", description=__doc__)
    parser.add_argument("layers", nargs="*", type=int, default=[12, 100], help="and ten times that")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stop-after", help="a stage, to find the one that grows")
    args = parser.parse_args()
    print("| Layers | CPU s | Layers | CPU s | Ratio |\n|--:|--:|--:|--:|--:|")
    for layers in args.layers:
        shallow, deep = (
            compile_seconds(count, args.rounds, args.stop_after) for count in (layers, 10 * layers)
        )
        cells = f"{layers} | {shallow:.2f} | {10 * layers} | {deep:.2f} | {deep / shallow:.1f}"
        print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
