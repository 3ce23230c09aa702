"""Races a dense layer under `abi=memref` against Fuse's own ABI. `python -m bench.in_place`

The layer has constant weights, a bias, a scalar factor and a rectifier. A stock mlir-opt with the
plugin lowers a loop around it, and a stock mlir-runner runs that. Each of its calls allocates the
result and frees the one before. fuse-run times the layer alone.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from cases.check import assert_close
from cases.graph import Array
from cases.in_place import LOWER_THE_REST, RUNTIMES
from cases.mlir_text import dense, tensor_type
from cases.programs import BIN, llvm_tool, run_plugin

LAYER = """
  %weights = arith.constant {weights}
  %bias = arith.constant {bias}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %sums = linalg.matmul ins(%x, %weights : !x, !w) outs(%zeros : !y) -> !y
  %y = linalg.generic {{
    indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
    iterator_types = ["parallel", "parallel"]}} ins(%bias : !b) outs(%sums : !y) {{
  ^bb0(%b: f32, %sum: f32):
    %biased = arith.addf %sum, %b : f32
    %scaled = arith.mulf %biased, %scale : f32
    %rectified = arith.maximumf %scaled, %zero : f32
    linalg.yield %rectified : f32
  }} -> !y
"""

ALONE = """
func.func @main(%x: !x, %factor: tensor<f32>) -> !y {{
  %scale = tensor.extract %factor[] : tensor<f32>
  {layer}
  return %y : !y
}}
"""

# Prints the seconds of each call, and then the first row of the result.
IN_A_LOOP = """
func.func private @rtclock() -> f64
func.func private @printF64(f64)
func.func private @printNewline()

func.func private @print(%number: f64) {{
  call @printF64(%number) : (f64) -> ()
  call @printNewline() : () -> ()
  return
}}

func.func private @repeat(%x: !x, %scale: f32) -> !y attributes {{no_inline}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %calls = arith.constant {calls} : index
  %none = tensor.empty() : !y
  %start = call @rtclock() : () -> f64
  %last, %end = scf.for %i = %c0 to %calls step %c1
      iter_args(%earlier = %none, %before = %start) -> (!y, f64) {{
    {layer}
    %now = func.call @rtclock() : () -> f64
    %seconds = arith.subf %now, %before : f64
    func.call @print(%seconds) : (f64) -> ()
    scf.yield %y, %now : !y, f64
  }}
  return %last : !y
}}

func.func @main() {{
  %x = arith.constant {x}
  %scale = arith.constant 0.5 : f32
  %y = call @repeat(%x, %scale) : (!x, f32) -> !y
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %columns = tensor.dim %y, %c1 : !y
  scf.for %column = %c0 to %columns step %c1 {{
    %element = tensor.extract %y[%c0, %column] : !y
    %wide = arith.extf %element : f32 to f64
    func.call @print(%wide) : (f64) -> ()
  }}
  return
}}
"""


def time_in_place(program: Path, calls: int, first_row: Array) -> float:
    command = [str(llvm_tool("mlir-runner")), str(program), "-O3", "--entry-point-result=void"]
    command.append(f"--shared-libs={','.join(map(str, RUNTIMES))}")
    numbers = [float(line) for line in subprocess.check_output(command).split()]
    assert_close([np.array(numbers[calls:], np.float32)], [first_row])
    return median(numbers[:calls])


def time_alone(program: Path, seconds: float) -> float:
    command = [str(BIN / "fuse-run"), str(program), "--bench", f"--seconds={seconds}"]
    printed = subprocess.check_output(command, text=True)
    return float(re.findall(r"median (\S+) ms", printed)[0]) / 1e3


def race(rows: int, depth: int, columns: int, rounds: int, calls: int) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, depth), np.float32)
    weights = random.standard_normal((depth, columns), np.float32) * depth**-0.5
    bias = random.standard_normal(columns, np.float32)
    y = np.maximum((x @ weights + bias) * 0.5, 0)
    arrays = {"x": x, "w": weights, "b": bias, "y": y}
    types = "".join(f"!{name} = {tensor_type(array)}\n" for name, array in arrays.items())
    layer = LAYER.format(weights=dense(weights), bias=dense(bias))
    with tempfile.TemporaryDirectory() as folder:
        alone, in_place = Path(folder, "alone.mlir"), Path(folder, "in_place.mlir")
        alone.write_text(run_plugin(types + ALONE.format(layer=layer), "fuse-transformer-pipeline"))
        loop = types + IN_A_LOOP.format(layer=layer, calls=calls, x=dense(x))
        passes = f"fuse-transformer-pipeline{{abi=memref}},{LOWER_THE_REST}"
        in_place.write_text(run_plugin(loop, passes))
        turns = []
        for _ in range(rounds):
            seconds = time_in_place(in_place, calls, y[0])
            turns.append((time_alone(alone, calls * seconds), seconds))
    times = " | ".join(f"{1e3 * median(column):.3g}" for column in zip(*turns, strict=True))
    ratio = median(memref / own for own, memref in turns)
    print(f"| {rows}x{depth}x{columns} | {times} | {ratio:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.in_place", description=__doc__)
    shapes = ["128x768x3072", "128x3072x768", "1024x384x384", "8x768x768"]
    parser.add_argument("shapes", nargs="*", default=shapes, metavar="MxKxN")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--calls", type=int, default=300, help="the length of a turn")
    args = parser.parse_args()
    print("| M x K x N | abi=fuse ms | abi=memref ms | Ratio |\n|---|--:|--:|--:|")
    for shape in args.shapes:
        rows, depth, columns = map(int, shape.split("x"))
        race(rows, depth, columns, args.rounds, args.calls)


if __name__ == "__main__":
    main()
