"""Races a dense layer from linalg against the same layer from ONNX. `python -m bench.linalg_dense`

The layer has constant weights, a bias and a rectifier. Its linalg form goes through a stock
mlir-opt with the plugin.
"""

from __future__ import annotations

import argparse
from functools import partial
from statistics import median

import fuse_mlir
from bench.worker import median_seconds
from cases.check import assert_close
from cases.graph import Array, Graph
from cases.mlir_text import Function, tensor_type, typed
from cases.programs import run_plugin

EPILOGUE = """linalg.generic {{
  indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
  iterator_types = ["parallel", "parallel"]}} ins({bias}) outs({sums}) {{
^bb0(%bias: f32, %sum: f32):
  %biased = arith.addf %sum, %bias : f32
  %rectified = arith.maximumf %biased, {zero} : f32
  linalg.yield %rectified : f32
}} -> $"""


def write_linalg(x: Array, weights: Array, bias: Array) -> str:
    f, result = Function(), tensor_type(x @ weights)
    zero, empty = f.op("arith.constant 0.0 : $", "f32"), f.op("tensor.empty() : $", result)
    zeros = f.op(f"linalg.fill ins({typed(zero)}) outs({typed(empty)}) -> $", result)
    factors = typed(f.input(x), f.constant(weights))
    sums = f.op(f"linalg.matmul ins({factors}) outs({typed(zeros)}) -> $", result)
    epilogue = EPILOGUE.format(bias=typed(f.constant(bias)), sums=typed(sums), zero=zero)
    return f.text([f.op(epilogue, result)])


def race(rows: int, depth: int, columns: int, rounds: int, seconds: float) -> None:
    g = Graph()
    x = g.normal(rows, depth)
    weights, bias = g.normal(depth, columns, scale=depth**-0.5), g.normal(columns)
    g.returns(g.Relu(g.Add(g.MatMul(g.input("arg0", x), weights), bias)))
    lowered = run_plugin(write_linalg(x, weights, bias), "fuse-transformer-pipeline")
    models = fuse_mlir.compile(g.model()), fuse_mlir.compile(lowered.encode())
    calls = [partial(model.run, g.feeds) for model in models]
    for call in calls:
        assert_close(call(), g.expected())

    turns = [[median_seconds(call, seconds) for call in calls] for _ in range(rounds)]
    times = " | ".join(f"{1e3 * median(column):.3g}" for column in zip(*turns, strict=True))
    ratio = median(linalg / onnx for onnx, linalg in turns)
    print(f"| {rows}x{depth}x{columns} | {times} | {ratio:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.linalg_dense", description=__doc__)
    shapes = ["128x768x3072", "128x3072x768", "1024x384x384", "8x768x768"]
    parser.add_argument("shapes", nargs="*", default=shapes, metavar="MxKxN")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a turn")
    args = parser.parse_args()
    print("| M x K x N | ONNX ms | linalg ms | Ratio |\n|---|--:|--:|--:|")
    for shape in args.shapes:
        rows, depth, columns = map(int, shape.split("x"))
        race(rows, depth, columns, args.rounds, args.seconds)


if __name__ == "__main__":
    main()
