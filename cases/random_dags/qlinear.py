"""Steps that add the operators on bytes that ONNX Runtime's quantizer and optimizer write."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cases.random_dags.builder import Builder, Size, Step, Value
from cases.random_dags.fused import MS, attention_attributes, embeddings, key_mask
from cases.random_dags.layout import AXES
from cases.random_dags.products import factor
from cases.random_dags.quantized import BYTES
from cases.random_dags.windows import filters, geometry, image
from cases.random_graphs.bounds import BOOL, F32, INT32, UINT8, DType, require


def _scale(
    b: Builder, dims: Sequence[Size] = (), step: float = 0.04, constant: float = 0.85
) -> Value:
    return b.tensor(dims, F32, lambda shape, _: step * b.rng.uniform(0.5, 1.5, shape), constant)


def _grid(b: Builder, dtype: DType, step: float = 0.04, constant: float = 0.85) -> list[Value]:
    """A scale and a zero point."""
    return [_scale(b, (), step, constant), b.tensor((), dtype, constant=constant)]


def _bytes(b: Builder, x: Value, dtype: DType | None = None) -> Value:
    dtype = dtype or (x.dtype if x.dtype in BYTES else b.pick(BYTES))
    if x.dtype != F32:
        return b.cast(x, dtype)
    return b.node(MS + "QuantizeLinear", x, *_grid(b, dtype))


def _sometimes_real(b: Builder, x: Value, grid: Sequence[Value]) -> Value:
    return b.node(MS + "DequantizeLinear", x, *grid) if b.chance(0.4) else x


def elementwise(b: Builder) -> Value:
    op = b.pick(("Add", "Mul", "Sigmoid", "LeakyRelu", "Where"))
    x = _bytes(b, b.take())
    # ONNX Runtime, which checks the reference, crashes on a QLinearWhere with a fed zero point.
    constant = 1 if op == "Where" else 0.85
    operands = [x, *_grid(b, x.dtype, constant=constant)]
    if op in ("Add", "Mul", "Where"):
        operands += [b.partner(x), *_grid(b, x.dtype, constant=constant)]
    if op == "Where":
        operands.insert(0, b.partner(x, BOOL))
    grid = _grid(b, x.dtype, {"Sigmoid": 0.005, "Mul": 0.2}.get(op, 0.06), constant)
    result = b.node(f"{MS}QLinear{op}", *operands, *grid, alpha=b.maybe(0.2))
    return _sometimes_real(b, result, grid)


def along_axis(b: Builder) -> Value:
    x = _bytes(b, b.take(ranks=AXES))
    axis = b.axis(x.rank)
    if b.chance(0.5):
        parts = [y for part in (x, b.operand(x.dims, x.dtype)) for y in (part, *_grid(b, x.dtype))]
        return b.node(MS + "QLinearConcat", *_grid(b, x.dtype), *parts, axis=axis)
    lowest = b.constant(np.iinfo(x.dtype).min, x.dtype)
    grid = [_scale(b, step=0.008), lowest]
    given = {"axis": axis, "opset": b.pick((11, 13))}
    result = b.node(MS + "QLinearSoftmax", x, *_grid(b, x.dtype), *grid, **given)
    return _sometimes_real(b, result, grid)


def _channels_last(b: Builder, x: Value) -> Value:
    return b.node("Transpose", x, perm=[0, *range(2, x.rank), 1])


def pool(b: Builder) -> Value:
    op = MS + b.pick(("QLinearAveragePool", "QLinearGlobalAveragePool", "NhwcMaxPool"))
    x = image(b, "Identity")
    given = geometry(b, x, is_pooling=True, is_dilated=False)
    x, are_last = _bytes(b, x), "Nhwc" in op or b.chance(0.5)
    grids = [] if "Nhwc" in op else [*_grid(b, x.dtype), *_grid(b, x.dtype)]
    given |= {"channels_last": int(are_last), "count_include_pad": b.flag()}
    return b.node(op, _channels_last(b, x) if are_last else x, *grids, **given)


def conv(b: Builder) -> Value:
    x, are_last = image(b, "Identity"), b.chance(0.5)
    weights, given = filters(b, x, b.pick(BYTES))
    x, channels = _bytes(b, x), weights.dims[:1]
    scale = _scale(b, b.pick(((), channels)))
    return b.node(
        MS * are_last + "QLinearConv",
        _channels_last(b, x) if are_last else x,
        *_grid(b, x.dtype),
        weights,
        scale,
        b.tensor((), weights.dtype),
        *_grid(b, x.dtype, 0.4),
        b.tensor(channels, INT32, lambda s, _: b.rng.integers(-999, 999, s)) if b.flag() else None,
        channels_last=1,
        **given,
    )


def _weights(b: Builder, depth: Size, columns: Size) -> tuple[Value, Value, Value]:
    """With their scales and zero points."""
    dims = b.pick(((), (columns,)))
    weights = factor(b, (depth, columns), b.pick(BYTES))
    return weights, _scale(b, dims, 0.01), b.tensor(dims, weights.dtype, constant=0.8)


def product(b: Builder) -> Value:
    op = MS + b.pick(("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm"))
    x = b.take("DynamicQuantizeLinear", (2,) if "Gemm" in op else AXES)
    columns = b.size(x.dims)
    weights, scale, zero = _weights(b, x.dims[-1], columns)
    if "Dynamic" in op:
        return b.node(op, x, weights, scale, b.maybe(zero), b.maybe(b.tensor([columns], F32)))
    x = _bytes(b, x)
    x_scale, x_zero = _grid(b, x.dtype)
    if "Gemm" not in op:
        optional = (x_zero, zero, b.tensor([columns], F32))
        return b.node(op, x, weights, x_scale, scale, *map(b.maybe, optional))
    addend = b.tensor([columns], INT32, lambda shape, _: b.rng.integers(-999, 999, shape))
    is_swapped = b.chance(0.5)
    return b.node(
        op,
        *(x, x_scale, x_zero),
        *(b.node("Transpose", weights) if is_swapped else weights, scale, zero),
        b.maybe(addend),
        *(_grid(b, x.dtype, 0.2) if b.chance(0.5) else ()),
        alpha=b.maybe(0.5),
        transB=int(is_swapped),
    )


def attention(b: Builder) -> Value:
    x = _bytes(b, b.take(ranks=(3,)), UINT8)
    (batch, length, features), heads = x.dims, b.pick((1, 2))
    require(all(features), "there are no features")
    columns = b.fixed(3 * heads * b.pick((2, 5)))
    weights, scale, zero = _weights(b, features, columns)
    x_scale, x_zero = _grid(b, UINT8, 0.004)
    operands = (x, weights, b.tensor([columns], F32), x_scale, scale)
    mask = key_mask(b, batch, length, length)
    given = attention_attributes(b, heads)
    return b.node(MS + "QAttention", *operands, mask, x_zero, zero, **given)


def embed_norm(b: Builder) -> list[Value]:
    operands = embeddings(b, dtype := b.pick(BYTES))
    grids = [_grid(b, dtype) if table else (None, None) for table in operands[2:7]]
    scales, zeros = zip(*grids, strict=True)
    return b.nodes(MS + "QEmbedLayerNormalization", 2, *operands, *scales, *zeros)


STEPS: dict[Step, float] = {
    elementwise: 2.5,
    along_axis: 1,
    pool: 2,
    conv: 1.3,
    product: 1.5,
    attention: 0.5,
    embed_norm: 0.5,
}
