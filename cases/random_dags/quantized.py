"""Steps that quantize, dequantize, and compute on bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cases.random_dags.builder import (
    Builder,
    Size,
    Step,
    Value,
    allowed_types,
    each,
    type_code,
)
from cases.random_dags.layout import part_of, take_or_part
from cases.random_dags.products import factor, other_factor_dims
from cases.random_dags.windows import filters, image
from cases.random_graphs.bounds import F32, DType, is_float, require

BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
SCALE_TYPES = allowed_types("DequantizeLinear", 19, 1)


def _scale(b: Builder, dims: Sequence[Size], dtype: DType = F32, step: float = 0.04) -> Value:
    if b.chance(0.2):  # With ties.
        return b.tensor(dims, dtype, lambda shape, _: np.full(shape, 0.25), 0.9)
    return b.tensor(dims, dtype, lambda shape, _: step * b.rng.uniform(0.5, 1.5, shape), 0.85)


def _zero(b: Builder, dims: Sequence[Size], dtype: DType) -> Value:
    if dtype == np.int32 or b.chance(0.4):
        middle = 128 if dtype == np.uint8 else 0
        return b.tensor(dims, dtype, lambda shape, _: np.full(shape, middle), 0.95)
    return b.tensor(dims, dtype, constant=0.8)


def _granularity(b: Builder, x: Value) -> tuple[Sequence[Size], dict[str, Any]]:
    """The shape of the scales, and the attributes that go with it."""
    if not x.rank or b.opset < 13 or b.chance(0.55):
        return (), {}
    axis = b.axis(x.rank)
    if b.opset < 21 or b.chance(0.6):
        return [x.dims[axis]], {"axis": axis}
    dims, block = list(x.dims), b.pick((2, 3, 4, 16))
    dims[axis] = each(lambda n: -(-n // block), dims[axis])
    return dims, {"axis": axis, "block_size": block}


def quantize(b: Builder) -> Value:
    x = b.take("QuantizeLinear")
    dims, given = _granularity(b, x)
    real = x.dtype if is_float(x.dtype) else F32
    scale = _scale(b, dims, b.pick(SCALE_TYPES) if b.opset >= 23 and b.chance(0.2) else real)
    dtype = b.pick(allowed_types("QuantizeLinear", b.opset, 2))
    zero = _zero(b, dims, dtype) if b.chance(0.8) else None
    precision = b.maybe(type_code(b.pick(SCALE_TYPES)), 0.15)
    code = b.maybe(type_code(dtype))
    steps = b.node(
        "QuantizeLinear", x, scale, zero, output_dtype=code, precision=precision, **given
    )
    if b.chance(0.4):
        return steps
    b.values.append(steps)
    return b.node("DequantizeLinear", steps, scale, zero, **given)


def _dequantized(b: Builder, x: Value, real: DType) -> Value:
    dims, given = _granularity(b, x)
    zero = _zero(b, dims, x.dtype) if b.chance(0.7) else None
    scale_type = b.pick(SCALE_TYPES) if b.opset >= 23 and b.chance(0.15) else real
    code = type_code(real) if scale_type != real else None
    return b.node(
        "DequantizeLinear", x, _scale(b, dims, scale_type), zero, output_dtype=code, **given
    )


def dequantize(b: Builder) -> Value:
    real = b.type_among(allowed_types("DequantizeLinear", b.opset, 1))
    result = _dequantized(b, b.take("DequantizeLinear"), real)
    return part_of(b, result) if result.rank and b.chance(0.3) else result


def dequantized_product(b: Builder) -> Value:
    """The pairs of quantizers and dequantizers that tools put around a product."""
    x = quantize(b) if b.chance(0.7) else take_or_part(b, "DynamicQuantizeLinear")
    if not is_float(x.dtype):
        x = _dequantized(b, x, F32)
    require(x.rank, "a scalar is no factor")
    weights = _dequantized(b, factor(b, other_factor_dims(b, x, True), b.pick(BYTES)), x.dtype)
    return b.node("MatMul", x, weights)


def quantize_dynamically(b: Builder) -> list[Value]:
    return b.nodes("DynamicQuantizeLinear", 3, b.take("DynamicQuantizeLinear"))


def dynamic_product(b: Builder) -> Value:
    """As ONNX Runtime's dynamic quantizer writes it, for weights or for two activations."""
    x = take_or_part(b, "DynamicQuantizeLinear")
    steps, scale, zero = b.nodes("DynamicQuantizeLinear", 3, x)
    dims = other_factor_dims(b, x, True)
    if b.chance(0.4):
        other, other_scale, other_zero = b.nodes("DynamicQuantizeLinear", 3, factor(b, dims, F32))
    else:
        columns = dims[-1:] if len(dims) == 2 and b.chance(0.4) else ()
        other = factor(b, dims, b.pick(BYTES))
        other_scale, other_zero = _scale(b, columns), _zero(b, columns, other.dtype)
    sums = b.node("MatMulInteger", steps, other, zero, other_zero)
    return b.node("Mul", b.cast(sums, F32), b.node("Mul", scale, other_scale))


def _bytes(b: Builder, x: Value) -> Value:
    if x.dtype == F32:
        return b.node("QuantizeLinear", x, _scale(b, ()), _zero(b, (), b.pick(BYTES)))
    return x if x.dtype in BYTES else b.cast(x, b.pick(BYTES))


def _parameter_dims(b: Builder, x: Value, axis: int, other: Value) -> Sequence[Size]:
    """For the whole factor, or for its rows (-2) or columns (-1)."""
    if min(x.rank, other.rank) < 2 or b.chance(0.65):
        return b.pick(((), (), (b.fixed(1),)))
    if x.rank == 2:
        return [x.dims[axis]]
    dims = list(x.dims)
    dims[-3 - axis] = b.fixed(1)
    return dims


def integer_product(b: Builder) -> Value:
    x = _bytes(b, take_or_part(b, "Identity"))
    other = factor(b, other_factor_dims(b, x, True), b.pick(BYTES))
    rows, columns = _parameter_dims(b, x, -2, other), _parameter_dims(b, other, -1, x)
    zeros = _zero(b, rows, x.dtype), _zero(b, columns, other.dtype)
    if b.chance(0.5):
        return b.node("MatMulInteger", x, other, *(b.maybe(zero, 0.75) for zero in zeros))
    real = b.type_among(allowed_types("QLinearMatMul", b.opset, 1))
    left, right = (x, _scale(b, rows, real), zeros[0]), (other, _scale(b, columns, real), zeros[1])
    grid = _scale(b, (), real, step=0.4), _zero(b, (), b.pick(BYTES))
    return b.node("QLinearMatMul", *left, *right, *grid)


def integer_conv(b: Builder) -> Value:
    x = _bytes(b, image(b, "Identity"))
    weights, given = filters(b, x, b.pick(BYTES))
    zeros = _zero(b, (), x.dtype), _zero(b, weights.dims[: b.pick((0, 0, 1))], weights.dtype)
    return b.node("ConvInteger", x, weights, *(b.maybe(zero, 0.75) for zero in zeros), **given)


STEPS: dict[Step, float] = {
    quantize: 2.5,
    dequantize: 1.5,
    dequantized_product: 1.5,
    quantize_dynamically: 0.7,
    dynamic_product: 1.5,
    integer_product: 2.5,
    integer_conv: 1.5,
}
