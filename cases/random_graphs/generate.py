"""Makes the graph for a seed, and checks what it compiles to."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import fuse_mlir
from cases.graph import Array, Graph
from cases.random_graphs.builder import Builder, Dims
from cases.random_graphs.patterns import PATTERNS, ranking
from cases.random_graphs.reference import evaluate

MAX_PATTERNS = 6

Offload = Literal["auto", "none", "all"]


@dataclass(frozen=True)
class Case:
    graph: Graph
    # One compilation must serve every call. Their shapes differ if the graph's are dynamic.
    calls: list[dict[str, Array]]
    options: dict[str, Any]


def _choose_options(b: Builder) -> dict[str, Any]:
    options: dict[str, Any] = {"threads": b.pick((1, 2, 3))}
    if platform.machine() == "x86_64" and b.chance(0.15):
        options["cpu"] = "x86-64-v2"
    return options | {name: False for name in ("fusion", "vectorize") if b.chance(0.08)}


def _drop_unused(graph: Graph) -> set[str]:
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
    graph.nodes = [node for node in graph.nodes if needed.intersection(node.output)]
    graph.initializers = [tensor for tensor in graph.initializers if tensor.name in needed]
    return needed


def generate(seed: int, patterns: int = MAX_PATTERNS) -> Case:
    """A smaller number of `patterns` gives the start of the same graph."""
    b = Builder(seed)
    options = _choose_options(b)
    dims: Dims = ()
    is_dynamic = b.chance(0.3)
    for name in ("b", "s", "", "")[: b.pick((0, 1, 1, 2, 2, 2, 3))]:
        dims += (name if name and is_dynamic and b.chance(0.8) else b.size((*dims, 100)),)
    x = b.input((*dims, b.size(dims)))
    # Bounds on narrow types grow too fast for long chains to be checked closely.
    longest = MAX_PATTERNS if b.dtype == np.float32 else 2
    for _ in range(min(patterns, int(b.rng.integers(longest)) + 1)):
        b.start_pattern()
        x = b.pick(PATTERNS)(b, x)

    outputs = ranking(b, x) if b.chance(0.08) else [x.name]
    # An intermediate with another use must survive every fusion.
    outputs += [b.pick(b.values).name for _ in range(b.pick((0, 0, 0, 1, 2))) if b.values]
    needed = _drop_unused(b.graph.returns(*dict.fromkeys(outputs)))
    b.inputs = [value for value in b.inputs if value.name in needed]
    calls = [b.make_feeds() for _ in range(2 if is_dynamic else 1)]
    for value in b.inputs:
        b.graph.input(value.name, calls[0][value.name], value.dims)
    return Case(b.graph, calls, options)


def find_mismatch(graph: Graph, feeds: dict[str, Array], outputs: Sequence[Array]) -> str | None:
    for name, got, want in zip(graph.outputs, outputs, evaluate(graph, feeds), strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.exact.shape):
            return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.exact.shape}"
        with np.errstate(all="ignore"):
            wrong = np.argwhere(want.rejects(got))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            return (
                f"{name}{list(at)} is {got[at]}, not {want.exact[at]}; "
                f"{len(wrong)} of {got.size} elements are out of bounds"
            )
    return None


def find_fault(case: Case, offload: Offload = "auto") -> str | None:
    try:
        model = fuse_mlir.compile(case.graph.model(), offload=offload, **case.options)
        for feeds in case.calls:
            copies = {name: array.copy() for name, array in feeds.items()}
            if mismatch := find_mismatch(case.graph, feeds, model.run(copies)):
                return mismatch
            if any(copies[name].tobytes() != array.tobytes() for name, array in feeds.items()):
                return "an input was overwritten"
    except fuse_mlir.Error as error:
        return f"refused: {error}"
    return None
