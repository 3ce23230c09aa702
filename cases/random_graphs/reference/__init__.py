"""Evaluates an ONNX graph with NumPy, sharing nothing with the compiler.

Each operator is a function of its inputs, with its attributes as keywords. It follows ONNX's
specification, and docs/numerics.md where that leaves a result undefined.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cases.graph import Array, Graph, operator_name
from cases.random_graphs.bounds import Bounded, Convolved, UndefinedError, float_info
from cases.random_graphs.reference import (
    blocked,
    caches,
    control_flow,
    elementwise,
    functions,
    fused,
    layout,
    places,
    products,
    qlinear,
    quantization,
    reductions,
    sampling,
    statistics,
    windows,
)

Scope = Mapping[str, Bounded]

OPERATORS: dict[str, Callable[..., Any]] = {
    name: function
    for family in (
        blocked,
        caches,
        control_flow,
        elementwise,
        functions,
        fused,
        layout,
        places,
        products,
        qlinear,
        quantization,
        reductions,
        sampling,
        statistics,
        windows,
    )
    for name, function in family.OPERATORS.items()
}

# A rule may take a constant such as 0.7071 for the number that was rounded to make it.
GELU_CONSTANTS = (math.sqrt(0.5), math.sqrt(2), math.sqrt(2 / math.pi), 0.044715, 0.0356774, 1.702)


def constant(array: Array) -> Bounded:
    x = Bounded.of(array)
    if x.is_float and array.size == 1:
        ulp = float(float_info(x.dtype).eps)
        if any(math.isclose(x.low.item(), known, rel_tol=ulp) for known in GELU_CONSTANTS):
            return x.widened(ulp)
    return x


def _call(graph: onnx.GraphProto, opset: int, scope: Scope, *inputs: Bounded) -> list[Bounded]:
    own = dict(zip((port.name for port in graph.input), inputs, strict=True))
    values = _evaluate_nodes(graph.node, opset, {**scope, **own})
    return [values[port.name] for port in graph.output]


def _attribute(attribute: onnx.AttributeProto, opset: int, scope: Scope) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        return functools.partial(_call, value, opset, scope)
    if isinstance(value, onnx.TensorProto):
        return constant(numpy_helper.to_array(value))
    return value.decode() if isinstance(value, bytes) else value


@functools.cache
def _parameters(op: str) -> set[str]:
    return set(inspect.signature(OPERATORS[op]).parameters)


def evaluate_node(
    node: onnx.NodeProto, opset: int, operands: Sequence[Bounded | None], scope: Scope | None = None
) -> list[Bounded]:
    """An operator that asks for `opset` or `outputs` is given that, or the number of those."""
    op = operator_name(node)
    keywords = {each.name: _attribute(each, opset, scope or {}) for each in node.attribute}
    context = {"opset": opset, "outputs": len(node.output)}
    keywords |= {name: context[name] for name in _parameters(op) & context.keys()}
    try:
        with np.errstate(all="ignore"):
            results = OPERATORS[op](*operands, **keywords)
            sums = [x.terms for x in operands if isinstance(x, Convolved)]
            if sums and node.op_type in ("Add", "Sub", "BatchNormalization"):
                results = Convolved.with_bias(results, max(sums))
    except (ValueError, IndexError) as error:  # NumPy's objections to shapes and indices.
        raise UndefinedError(f"{node.op_type}: {error}") from error
    return (results if isinstance(results, list) else [results])[: len(node.output)]


def _evaluate_nodes(
    nodes: Iterable[onnx.NodeProto], opset: int, values: dict[str, Bounded]
) -> dict[str, Bounded]:
    for node in nodes:
        operands = [values[name] if name else None for name in node.input]
        values.update(zip(node.output, evaluate_node(node, opset, operands, values), strict=True))
    return values


def evaluate(
    graph: Graph, feeds: dict[str, Array], known: Scope | None = None
) -> dict[str, Bounded]:
    """Every value of the graph, by name. `known` are the inputs of unfinished subgraphs."""
    values = {name: Bounded.of(array) for name, array in feeds.items()} | dict(known or {})
    values |= {each.name: constant(numpy_helper.to_array(each)) for each in graph.initializers}
    return _evaluate_nodes(graph.nodes, graph.opset, values)
