"""Evaluates an ONNX graph with NumPy, sharing nothing with the compiler.

Each operator is a function of its inputs, with its attributes as keywords. It follows ONNX's
specification, and docs/numerics.md where that leaves a result undefined.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cases.graph import Array, Graph, operator_name
from cases.random_graphs.bounds import Bounded, Convolved, UndefinedError, float_info
from cases.random_graphs.reference import (
    elementwise,
    fused,
    layout,
    products,
    qlinear,
    quantization,
    reductions,
    windows,
)

OPERATORS: dict[str, Callable[..., Any]] = {
    name: function
    for family in (
        elementwise,
        fused,
        layout,
        products,
        qlinear,
        quantization,
        reductions,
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


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return constant(numpy_helper.to_array(value))
    return value.decode() if isinstance(value, bytes) else value


@functools.cache
def _parameters(op: str) -> set[str]:
    return set(inspect.signature(OPERATORS[op]).parameters)


def evaluate_node(
    node: onnx.NodeProto, opset: int, operands: Sequence[Bounded | None]
) -> list[Bounded]:
    """An operator that asks for `opset` or `outputs` is given that, or the number of those."""
    op = operator_name(node)
    keywords = {attribute.name: _attribute(attribute) for attribute in node.attribute}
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


def evaluate(graph: Graph, feeds: dict[str, Array]) -> dict[str, Bounded]:
    """Every value of the graph, by name."""
    values = {name: Bounded.of(array) for name, array in feeds.items()}
    values |= {each.name: constant(numpy_helper.to_array(each)) for each in graph.initializers}
    for node in graph.nodes:
        operands = [values[name] if name else None for name in node.input]
        values.update(zip(node.output, evaluate_node(node, graph.opset, operands), strict=True))
    return values
