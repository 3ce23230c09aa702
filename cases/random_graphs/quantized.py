"""Dense layers on 8-bit integers, in the three forms that quantizers write."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from cases.random_graphs.builder import Builder, Value

BYTES = (np.int8, np.uint8)


def _bytes(b: Builder, shape: tuple[int, ...], dtype: DTypeLike) -> Value:
    return b.constant(np.asarray(b.rng.integers(0, 256, shape)).astype(dtype))


def _grid(b: Builder, shape: tuple[int, ...], dtype: DTypeLike, step: float) -> tuple[Value, Value]:
    """A scale and a zero point, which is often in the middle of the range."""
    scale = b.constant(np.asarray(step * b.rng.uniform(0.5, 1.5, shape), np.float32))
    if b.chance(0.5):
        return scale, _bytes(b, shape, dtype)
    return scale, b.constant(np.full(shape, 128 if dtype == np.uint8 else 0, dtype))


def quantized_dense(b: Builder, x: Value) -> Value:
    depth, original = x.dims[-1], x.dtype
    if isinstance(depth, str):
        return x
    x, columns = b.cast(x, np.float32), b.size(x.dims[:-1])
    dims = (*x.dims[:-1], columns)
    weights = _bytes(b, (depth, columns), b.pick(BYTES))
    step, channels = 0.01 / depth**0.5, b.pick(((), (columns,)))
    weight_grid = _grid(b, channels, weights.dtype, step)

    form = b.pick(("dynamic", "operator", "pairs"))
    if form == "dynamic":
        names = b.graph.DynamicQuantizeLinear(x.name, results=3)
        sums = b.graph.MatMulInteger(names[0], weights.name, names[2], weight_grid[1].name)
        scale = b.map("Mul", Value(names[1], (), x.dtype), weight_grid[0])
        product = b.map("Mul", b.cast(Value(sums, dims, np.dtype(np.int32)), np.float32), scale)
        return b.cast(product, original)

    grid = _grid(b, (), b.pick(BYTES) if form == "pairs" else weights.dtype, 0.03)
    steps = b.node("QuantizeLinear", x.dims, x, *grid)
    if form == "operator":
        out = _grid(b, (), weights.dtype, 0.05)
        steps = b.node("QLinearMatMul", dims, steps, *grid, weights, *weight_grid, *out)
        return b.cast(b.node("DequantizeLinear", dims, steps, *out), original)

    axis = b.usually(1, 0)
    if axis == 0:
        weight_grid = _grid(b, (depth,), weights.dtype, step)
    real = b.node("DequantizeLinear", weights.dims, weights, *weight_grid, axis=axis)
    product = b.node("MatMul", dims, b.node("DequantizeLinear", x.dims, steps, *grid), real)
    return b.cast(product, original)
