"""What must hold of any exported model, tiny or published."""

from __future__ import annotations

import multiprocessing
import resource
from collections import defaultdict
from collections.abc import Iterator, Set
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

import fuse_mlir
from cases.feeds import random_feeds
from cases.graph import Array, operator_name

PRODUCTS = {"dense", "conv"}
# The kinds of kernel in which a node of each operator counts as fused.
HOMES = {
    **{operator: {"attention"} for operator in ("Softmax", "Attention")},
    **dict.fromkeys(("Gelu", "Erf", "Tanh", "Sigmoid", "Swish", "Relu", "LeakyRelu"), PRODUCTS),
    "LayerNormalization": {"layer_norm"},
    "RMSNormalization": {"rms_norm"},
    "InstanceNormalization": {"layer_norm"},
    "SimplifiedLayerNormalization": {"rms_norm"},
} | {
    f"com.microsoft.{operator}": homes
    for operators, homes in (
        (("Attention", "QAttention", "MultiHeadAttention", "QLinearSoftmax"), {"attention"}),
        (("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "QLinearSigmoid"), PRODUCTS),
        (("EmbedLayerNormalization", "QEmbedLayerNormalization"), {"layer_norm"}),
        (("SkipLayerNormalization",), {"layer_norm"}),
        (("SkipSimplifiedLayerNormalization",), {"rms_norm"}),
    )
    for operator in operators
}
# Kernels without a product or a norm. Where they work on positions, fixed shapes fold them away.
LIGHT = {"elementwise", "copy", "gather", "reduce", "other"}


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def find_unfused(path: Path, report: fuse_mlir.Report, hosts: Set[str] = frozenset()) -> list[str]:
    """The attention, norm and activation nodes that are not where they belong.

    `hosts` are further kinds of kernel that may hold an activation.
    """
    nodes = list(all_nodes(onnx.load(path, load_external_data=False).graph))
    squares = {node.output[0] for node in nodes if node.op_type == "Pow"}
    kinds = defaultdict(set)
    for kernel in report["kernels"]:
        for name in kernel["nodes"]:
            kinds[name].add(kernel["kind"])

    unfused = []
    for node in nodes:
        is_variance = node.op_type == "ReduceMean" and node.input[0] in squares
        homes = {"layer_norm", "rms_norm"} if is_variance else HOMES.get(operator_name(node))
        if homes is PRODUCTS and kinds[node.name] & hosts:
            continue
        if homes and (not kinds[node.name] & homes or kinds[node.name] & {"softmax", "matmul"}):
            unfused.append(node.name)
    # A product of activations that is a kernel of its own stores the scores.
    return unfused + [k["nodes"][-1] for k in report["kernels"] if k["kind"] == "matmul"]


def outline(report: fuse_mlir.Report) -> list[str]:
    """The kernels' kinds, less the light ones before the first attention, which make its mask."""
    kinds = [kernel["kind"] for kernel in report["kernels"]]
    start = kinds.index("attention") if "attention" in kinds else 0
    return [kind for kind in kinds[:start] if kind not in LIGHT] + kinds[start:]


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def random_call(model: fuse_mlir.Model, seed: int, batch: int, length: int) -> list[Array]:
    """At sizes from 0 to those given."""
    sizes = np.random.default_rng(seed).integers(0, [batch + 1, length + 1]).tolist()
    return model.run(random_feeds(model.inputs, seed, batch=sizes[0], length=sizes[1]))


def _measure_growth(path: Path, calls: int, batch: int, length: int) -> int:
    model = fuse_mlir.compile(path)
    model.run(random_feeds(model.inputs, batch=batch, length=length))
    random_call(model, 0, batch, length)
    before = resident_bytes()
    for seed in range(calls):
        random_call(model, seed, batch, length)
    return resident_bytes() - before


def memory_growth(path: Path, calls: int, batch: int, length: int) -> int:
    """The bytes that calls of random shapes add to a new process, after one of the largest.

    An older process grows without any call: NumPy asks for huge pages where its large arrays lay
    in the heap, and the kernel then fills the holes there at its own pace.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_growth, path, calls, batch, length).result()


def threads_agree(model: fuse_mlir.Model, calls: int, batch: int, length: int) -> bool:
    """Whether four threads that call at once get the very bytes that one gets."""

    def call(seed: int) -> list[bytes]:
        return [output.tobytes() for output in random_call(model, seed, batch, length)]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(call, range(calls)))
    return together == list(map(call, range(calls)))
