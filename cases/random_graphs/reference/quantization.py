"""Operators on quantized integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from cases.random_graphs.bounds import (
    F32,
    INT32,
    UINT8,
    Bounded,
    DType,
    apply,
    limits,
    number,
    require,
    whole,
)
from cases.random_graphs.reference.elementwise import (
    approximation,
    cast,
    div,
    equal,
    maximum,
    minimum,
    mul,
    neg,
    sub,
    where,
)
from cases.random_graphs.reference.layout import gather, reshaped
from cases.random_graphs.reference.products import matmul
from cases.random_graphs.reference.reductions import largest, smallest
from cases.random_graphs.reference.windows import conv


def _spread(parameter: Bounded, x: Bounded, axis: int, block_size: int = 0) -> Bounded:
    """A scale or zero point, shaped to broadcast to `x`."""
    if block_size:
        blocks = gather(parameter, Bounded.of(np.arange(x.shape[axis]) // block_size), axis)
        require(blocks.shape == x.shape, "the blocks do not fit")
        return blocks
    if parameter.shape in ((), (1,)):
        return reshaped(parameter)
    require(parameter.shape == (x.shape[axis],), "not one for each position of the axis")
    return reshaped(parameter, *parameter.shape, *[1] * (x.rank - 1 - axis % x.rank))


def _type(code: int, default: DType) -> DType:
    return helper.tensor_dtype_to_np_dtype(code) if code else default


def _to_grid(steps: Bounded, zero: Bounded) -> Bounded:
    """Near a tie, either neighbour is within bounds. A NaN may become anything."""
    least, most = limits(zero.dtype)
    grid = apply(lambda a, b: np.clip(np.rint(a) + b, least, most), steps.held(), zero.real())
    return whole(grid, zero.dtype)


def _centred(x: Bounded, zero: Bounded | None) -> Bounded:
    return cast(x, INT32) if zero is None else sub(cast(x, INT32), cast(zero, INT32))


def quantize(
    x: Bounded,
    scale: Bounded,
    zero: Bounded | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Bounded:
    zero = zero or Bounded.of(np.zeros(scale.shape, _type(output_dtype, UINT8)))
    dividend, divisor = (cast(y, _type(precision, scale.dtype)).held() for y in (x, scale))
    steps = div(dividend, _spread(divisor, x, axis, block_size))
    return _to_grid(steps, _spread(zero, x, axis, block_size))


def dequantize(
    x: Bounded,
    scale: Bounded,
    zero: Bounded | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Bounded:
    steps = cast(_centred(x, zero and _spread(zero, x, axis, block_size)), F32)
    real = mul(steps, _spread(scale, x, axis, block_size))
    return real.rounded(_type(output_dtype, scale.dtype))


def quantize_dynamically(x: Bounded) -> list[Bounded]:
    axes, zero = range(x.rank), number(0, x)
    low, high = minimum(smallest(x, axes, False), zero), maximum(largest(x, axes, False), zero)
    span = sub(high, low)
    scale = where(equal(span, zero), number(1, x), div(span, number(255, x)))
    scale = scale.open_where(~np.isfinite(span.high))
    origin = _to_grid(div(neg(low), scale), Bounded.of(np.zeros((), UINT8)))
    return [_to_grid(div(x, scale), origin), scale, origin]


def _of_matrices(parameter: Bounded | None, x: Bounded, axis: int) -> Bounded | None:
    """A scale or zero point of the rows (-2) or the columns (-1)."""
    return _spread(parameter, x, axis) if parameter and parameter.rank < 2 else parameter


def matmul_integer(
    a: Bounded, b: Bounded, a_zero: Bounded | None = None, b_zero: Bounded | None = None
) -> Bounded:
    return matmul(
        _centred(a, _of_matrices(a_zero, a, -2)), _centred(b, _of_matrices(b_zero, b, -1))
    )


def qlinear_matmul(*operands: Bounded) -> Bounded:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    steps = cast(matmul_integer(a, b, a_zero, b_zero), F32)
    for factor in (_of_matrices(a_scale, a, -2), _of_matrices(b_scale, b, -1)):
        assert factor
        steps = mul(steps, factor)
    # The scales may be applied in any order.
    steps = div(steps, reshaped(scale)).approximated(approximation(steps) / 4)
    return _to_grid(steps, reshaped(zero))


def conv_integer(
    x: Bounded,
    weights: Bounded,
    x_zero: Bounded | None = None,
    weights_zero: Bounded | None = None,
    **geometry: Any,
) -> Bounded:
    filters = _centred(weights, weights_zero and _spread(weights_zero, weights, 0))
    return conv(_centred(x, x_zero and reshaped(x_zero)), filters, **geometry)


OPERATORS: dict[str, Callable[..., Any]] = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": quantize_dynamically,
    "MatMulInteger": matmul_integer,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
}
