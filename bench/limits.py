"""The least time that a row could take on this machine."""

from __future__ import annotations

import functools
import math
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.process import program
from bench.rows import Options, Problem

FEATURES = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
INTEGER_PRODUCTS = ("MatMulInteger", "QLinearMatMul")


def cpu_name() -> str:
    line = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    return line.strip("\t: ") or os.uname().machine


def cpu_features() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    return [feature for feature in FEATURES if feature in flags]


def measure_rate(cpu: str, threads: int, *what: str) -> float:
    """Operations or bytes a second. `what` is as in `peak.c`."""
    name = "fuse-bench-peak-avx2" if cpu == "x86-64-v3" else "fuse-bench-peak"
    return float(subprocess.check_output([program(name), str(threads), *what]))


_best_rates: dict[tuple[object, ...], float] = {}


def best_rate(cpu: str, threads: int, *what: str) -> float:
    """The highest so far. One taken while the host is slow would flatter the row before it."""
    key = (cpu, threads, *what)
    _best_rates[key] = max(measure_rate(cpu, threads, *what), _best_rates.get(key, 0))
    return _best_rates[key]


@dataclass(frozen=True)
class Limit:
    seconds: float
    # "memory", or the arithmetic of the dense layers: "f32", "int8" or "bf16".
    bound: str
    rates: dict[str, float]
    bytes: int


def needed_bytes(graph: onnx.GraphProto, problem: Problem, facts: Mapping[str, Any]) -> int:
    """Inputs, outputs, and weights other than tables that are only looked up."""
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    weights = [
        (onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tensor.dims)
        for tensor in graph.initializer
        if tensor.name in read
    ]
    inputs = [(array.dtype, array.shape) for array in problem.feeds.values()]
    tensors = [*weights, *inputs, *facts["outputs"]]
    return sum(int(np.dtype(dtype).itemsize * math.prod(shape)) for dtype, shape in tensors)


def find_limit(problem: Problem, options: Options, facts: Mapping[str, Any]) -> Limit:
    """`facts` are Fuse's, which counts the work. Only dense layers run in int8."""
    rate = functools.partial(best_rate, options.get("cpu", "native"), options["threads"])
    graph = onnx.load(problem.model, load_external_data=False).graph
    arithmetic = "bf16" if options.get("precision") == "bf16" else "f32"
    if any(node.op_type in INTEGER_PRODUCTS for node in graph.node):
        arithmetic = "int8"
    size = needed_bytes(graph, problem, facts)
    # Over as much memory as the row needs, so that a row that fits a cache is held to its speed.
    rates = {"memory": rate("memory", str(size))}
    rates |= {kind: rate(kind) for kind in sorted({"f32", arithmetic})}
    narrow = facts["flops" if arithmetic == "bf16" else "dense_flops"]
    other = facts["flops"] - narrow
    times = {
        arithmetic: narrow / max(rates[arithmetic], rates["f32"]) + other / rates["f32"],
        "memory": size / rates["memory"],
    }
    bound = max(times, key=times.__getitem__)
    return Limit(times[bound], bound, rates, size)
