"""The least time that a row could take on this machine."""

from __future__ import annotations

import functools
import math
import os
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.process import program
from bench.rows import Options, Problem

FEATURES = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
INTEGER_PRODUCTS = ("MatMulInteger", "QLinearMatMul")
LOOKUPS = ("Gather", "GatherBlockQuantized")
# How long a measured rate serves.
RATE_SECONDS = 60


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


# Each rate's highest, and when it was last measured.
_best_rates: dict[tuple[object, ...], tuple[float, float]] = {}


def best_rate(cpu: str, threads: int, *what: str) -> float:
    """The highest so far. One taken while the host is slow would flatter the row before it."""
    key = (cpu, threads, *what)
    best, measured = _best_rates.get(key, (0, -math.inf))
    if time.monotonic() - measured >= RATE_SECONDS:
        best = max(measure_rate(cpu, threads, *what), best)
        _best_rates[key] = best, time.monotonic()
    return best


@dataclass(frozen=True)
class Limit:
    seconds: float
    # "memory", or the arithmetic of the dense layers: "f32", "int8" or "bf16".
    bound: str
    rates: dict[str, float]
    bytes: int


def count_bytes(tensors: Iterable[tuple[Any, Sequence[int]]]) -> int:
    return sum(int(np.dtype(dtype).itemsize * math.prod(shape)) for dtype, shape in tensors)


def weight_bytes(graph: onnx.GraphProto) -> int:
    """Without the tables that are only looked up."""
    read = {name for node in graph.node if node.op_type not in LOOKUPS for name in node.input}
    return count_bytes(
        (onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tensor.dims)
        for tensor in graph.initializer
        if tensor.name in read
    )


def least_time(options: Options, flops: Mapping[str, float], size: int) -> Limit:
    """Of so many operations in each arithmetic, the dense layers' first, on so many bytes."""
    rate = functools.partial(best_rate, options.get("cpu", "native"), options["threads"])
    # Over as much memory as the row needs, so that a row that fits a cache is held to its speed.
    rates = {"memory": rate("memory", str(size))}
    rates |= {kind: rate(kind) for kind in sorted({"f32", *flops})}
    times = {
        next(iter(flops)): sum(n / max(rates[kind], rates["f32"]) for kind, n in flops.items()),
        "memory": size / rates["memory"],
    }
    bound = max(times, key=times.__getitem__)
    return Limit(times[bound], bound, rates, size)


def split_flops(arithmetic: str, narrow: float, total: float) -> dict[str, float]:
    """`narrow` operations are in `arithmetic`, and the rest in f32."""
    return {"f32": total} if arithmetic == "f32" else {arithmetic: narrow, "f32": total - narrow}


def find_limit(problem: Problem, options: Options, facts: Mapping[str, Any]) -> Limit:
    """`facts` are Fuse's, which counts the work. Only dense layers run in int8."""
    graph = onnx.load(problem.model, load_external_data=False).graph
    arithmetic = "bf16" if options.get("precision") == "bf16" else "f32"
    if any(node.op_type in INTEGER_PRODUCTS for node in graph.node):
        arithmetic = "int8"
    narrow = facts["flops" if arithmetic == "bf16" else "dense_flops"]
    inputs = [(array.dtype, array.shape) for array in problem.feeds.values()]
    size = weight_bytes(graph) + count_bytes([*inputs, *facts["outputs"]])
    return least_time(options, split_flops(arithmetic, narrow, facts["flops"]), size)
