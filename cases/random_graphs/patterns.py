"""The subgraphs that random graphs are made of, each in the spellings that exporters use."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cases.random_graphs.builder import MAX_ELEMENTS, Builder, Dims, Value, count_elements
from cases.random_graphs.quantized import quantized_dense

Pattern = Callable[[Builder, Value], Value]


def square(b: Builder, x: Value) -> Value:
    if b.chance(0.5):
        return b.map("Pow", x, b.usually(2.0, 4.0, 3.0))
    return b.map("Mul", x, b.map("Abs", x) if b.mutates() else x)


def inverse_root(b: Builder, x: Value) -> Value:
    if b.chance(0.3):
        return b.map("Pow", x, b.usually(-0.5, 0.5, -1.0))
    root = b.map("Sqrt", x)
    return b.map("Reciprocal", root) if b.chance(0.5) else b.map("Div", b.usually(1.0, 2.0), root)


def average(b: Builder, x: Value, axes: list[int]) -> Value:
    if b.mutates():
        axes = [int(b.rng.integers(-x.rank, 0))]
    sizes = tuple(x.dims[axis] for axis in axes)
    if b.chance(0.8) or not all(isinstance(size, int) for size in sizes):
        # Without the kept axis, a square matrix is centred along the wrong one.
        is_square = x.rank == 2 and x.dims[0] == x.dims[1]
        return b.reduce("ReduceMean", x, axes, keepdims=not (is_square and b.mutates()))
    count = count_elements(sizes) + b.usually(0, 1)
    return b.map("Div", b.reduce("ReduceSum", x, axes), float(count))


def norm(b: Builder, x: Value) -> Value:
    axes = list(range(-b.pick((1, 1, 1, min(2, x.rank), x.rank)), 0))
    is_centred, epsilon = b.chance(0.65), b.pick((1e-5, 1e-5, 1e-12, 1e-3, 0.5))
    if b.chance(0.3):
        x = b.map("Add", x, b.beside(x))
    if x.dtype == np.float32 and b.chance(0.1):
        x = b.map("Add", x, 50.0)

    def affine(dtype: np.dtype[np.generic]) -> Value:
        dims = b.usually(x.dims[axes[0] :], x.dims, (*x.dims[:-1], 1), ())
        return b.parameter(dims, dtype)

    if b.chance(0.15):
        op = "LayerNormalization" if is_centred else "RMSNormalization"
        parameters = [affine(x.dtype) for _ in range(b.pick((1, 2)) if is_centred else 1)]
        return b.node(op, x.dims, x, *parameters, axis=axes[0], epsilon=epsilon)

    wide = b.cast(x, np.float32) if b.chance(0.6) else x
    mean = average(b, wide, axes) if is_centred else None
    centred = wide if mean is None else b.map("Sub", *b.usually((wide, mean), (mean, wide)))
    # Some front ends centre twice.
    squared = b.map("Sub", wide, mean) if mean and b.chance(0.2) else b.usually(centred, wide)
    variance = average(b, square(b, squared), axes)
    if b.mutates():
        result = b.map("Div", centred, b.map("Add", b.map("Sqrt", variance), epsilon))
    elif mean and b.chance(0.2):
        # Keras folds the scale and shift into one multiply-add of the input.
        inverse, scale = inverse_root(b, b.map("Add", variance, epsilon)), affine(wide.dtype)
        gain = b.map("Mul", inverse, scale)
        offset = b.map(b.usually("Sub", "Add"), affine(wide.dtype), b.map("Mul", mean, gain))
        return b.cast(b.map("Add", b.map("Mul", wide, gain), offset), x.dtype)
    elif b.chance(0.5):
        result = b.map("Div", centred, b.map("Sqrt", b.map("Add", variance, epsilon)))
    else:
        result = b.map("Mul", centred, inverse_root(b, b.map("Add", variance, epsilon)))
    if b.chance(0.5):
        result = b.cast(result, x.dtype)
    for op in b.usually(("Mul", "Add"), ("Add", "Mul")):
        if b.chance(0.7):
            result = b.map(op, result, affine(result.dtype))
    return b.cast(result, x.dtype)


def gelu(b: Builder, x: Value) -> Value:
    if b.chance(0.15):
        return b.map("Gelu", x, approximate=b.pick(("none", "tanh")))
    inner = b.beside(x) if b.mutates() else x
    if b.chance(0.5):
        root = b.usually(math.sqrt(2), 1.5, 1.41, -math.sqrt(2))
        scaled = b.map("Div", inner, root) if b.chance(0.5) else b.map("Mul", inner, 1 / root)
        curve = b.cast(
            b.map("Erf", b.cast(scaled, x.dtype if b.chance(0.5) else np.float32)), x.dtype
        )
    else:
        weight, slope = b.usually(0.044715, 0.05), b.usually(math.sqrt(2 / math.pi), 0.8)
        if b.chance(0.3):
            factor = b.map("Add", b.multiply(inner, inner, weight), 1.0)
            curve = b.map("Tanh", b.multiply(inner, factor, slope))
        else:
            cube = [b.map("Pow", inner, b.usually(3.0, 2.0))] if b.chance(0.5) else [inner] * 3
            curve = b.map(
                "Tanh", b.map("Mul", b.map("Add", inner, b.multiply(*cube, weight)), slope)
            )
    half = b.usually(0.5, 0.25, 0.51)
    if b.chance(0.25):
        return b.map("Mul", x, b.map("Add", b.map("Mul", curve, half), 0.5))
    return b.multiply(x, b.map(b.usually("Add", "Sub"), curve, b.usually(1.0, 2.0)), half)


def gate(b: Builder, x: Value) -> Value:
    """SiLU, or a sigmoid that gates something else."""
    inner = b.pick((x, x, b.beside(x), b.map("Mul", x, 1.702)))
    if b.chance(0.6):
        return b.multiply(x, b.map("Sigmoid", inner), *([b.beside(x)] if b.chance(0.3) else []))
    exponent = inner if b.mutates() else b.map("Neg", inner)
    divisor = b.map("Add", b.map("Exp", exponent), b.usually(1.0, 2.0))
    if b.chance(0.5):
        return b.map("Div", x, divisor)
    return b.map("Mul", x, b.map("Reciprocal", divisor))


def softmax(b: Builder, x: Value) -> Value:
    axis = -1 if b.chance(0.75) else int(b.rng.integers(-x.rank, 0))
    if b.chance(0.4):
        return b.map("Softmax", x, axis=axis)

    def reduce(op: str, operand: Value) -> Value:
        return b.reduce(op, operand, [b.usually(axis, int(b.rng.integers(-x.rank, 0)))])

    powers = b.map("Exp", b.map("Sub", x, reduce(b.usually("ReduceMax", "ReduceMean"), x)))
    total = reduce(b.usually("ReduceSum", "ReduceMean"), b.map("Exp", x) if b.mutates() else powers)
    if b.chance(0.7):
        return b.map("Div", powers, total)
    return b.map("Mul", powers, b.map("Reciprocal", total))


def elementwise(b: Builder, x: Value) -> Value:
    kind = b.pick(("unary", "binary", "binary", "fma", "select", "cast"))
    if kind == "unary":
        return b.map(b.pick(("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf")), x)
    if kind == "binary":
        return b.map(b.pick(("Add", "Sub", "Mul", "Max", "Min")), x, b.beside(x))
    if kind == "fma":
        return b.map("Add", b.map("Mul", x, b.beside(x)), b.beside(x))
    if kind == "select":
        return b.map("Where", b.map("Greater", x, 0.25), x, b.beside(x))
    return b.cast(b.cast(x, b.pick((np.float16, np.float32))), x.dtype)


def merge(dims: Dims) -> int | str | None:
    """The size of several axes as one, if it can be named."""
    others = [size for size in dims if size != 1]
    if all(isinstance(size, int) for size in others):
        return count_elements(dims)
    return "*".join(map(str, others)) if all(isinstance(n, str) for n in others) else None


def project(b: Builder, x: Value, columns: int) -> Value:
    """A dense layer, in any of its forms."""
    depth, rows = x.dims[-1], merge(x.dims[:-1])
    scale = count_elements((depth,)) ** -0.5
    dims = (*x.dims[:-1], columns)
    if rows is not None and b.chance(0.35):
        is_transposed = b.chance(0.6)
        weights = b.parameter(
            (columns, depth) if is_transposed else (depth, columns), x.dtype, scale
        )
        operands = b.reshape(x, (rows, depth)), weights, b.parameter((columns,), x.dtype)
        alpha = b.pick((1.0, 1.0, 0.5))
        flat = b.node("Gemm", (rows, columns), *operands, transB=int(is_transposed), alpha=alpha)
        return b.reshape(flat, dims, source=x)
    if b.chance(0.2):
        weights = b.transpose(b.parameter((columns, depth), x.dtype, scale), (1, 0))
    else:
        weights = b.parameter((depth, columns), x.dtype, scale)
    result = b.node("MatMul", dims, x, weights)
    if b.chance(0.3):
        return result
    return b.map(
        "Add", result, b.beside(result) if b.mutates() else b.parameter(dims[-1:], x.dtype)
    )


def dense(b: Builder, x: Value) -> Value:
    return project(b, x, b.size(x.dims[:-1]))


def siblings(b: Builder, x: Value) -> Value:
    """Dense layers that share an input, such as a gate and what it gates."""
    columns = b.size(x.dims[:-1])
    first, second = project(b, x, columns), project(b, x, columns)
    if b.chance(0.4):
        dense(b, x)
    return b.map(b.pick(("Mul", "Add")), b.pick((gate, gelu, elementwise))(b, first), second)


def attention(b: Builder, x: Value) -> Value:
    def mask() -> Value | None:
        if not b.chance(0.5):
            return None
        return b.map("Where", b.input((x.dims[0], 1, 1, x.dims[1]), np.bool_), 0.0, -math.inf)

    return attend(b, x, mask)


def attend(b: Builder, x: Value, make_mask: Callable[[], Value | None]) -> Value:
    heads, depth = b.pick((1, 2, 3)), b.pick((1, 4, 5, 16))
    if x.rank != 3 or count_elements((*x.dims[:2], heads, x.dims[1])) > MAX_ELEMENTS:
        return siblings(b, x)
    batch, length = x.dims[:2]

    def by_head(*order: int) -> Value:
        projected = project(b, x, heads * depth)
        return b.transpose(b.reshape(projected, (batch, length, heads, depth)), order)

    query, key, value = by_head(0, 2, 1, 3), by_head(0, 2, 3, 1), by_head(0, 2, 1, 3)
    scores = b.map("Mul", b.node("MatMul", (batch, heads, length, length), query, key), depth**-0.5)
    if mask := make_mask():
        scores = b.map("Add", scores, b.cast(mask, x.dtype))
    weights = softmax(b, scores)
    if b.chance(0.3):
        weights = b.map("Where", b.map("IsNaN", weights), 0.0, weights)
    mixed = b.transpose(b.node("MatMul", value.dims, weights, value), (0, 2, 1, 3))
    return b.reshape(mixed, (batch, length, heads * depth))


def batched(b: Builder, x: Value) -> Value:
    if x.rank < 2:
        return dense(b, x)
    columns = b.size(x.dims[:-1])
    batch = tuple(1 if b.chance(0.3) else size for size in x.dims[:-2])
    if count_elements((*batch, x.dims[-1], columns)) > MAX_ELEMENTS:
        return x
    scale = count_elements(x.dims[-1:]) ** -0.5
    other = b.parameter((*batch, x.dims[-1], columns), x.dtype, scale)
    return b.node("MatMul", (*x.dims[:-1], columns), x, other)


def reduction(b: Builder, x: Value) -> Value:
    axes = [axis for axis in range(-x.rank, 0) if b.chance(0.4)] or [-1]
    op = b.pick(("ReduceMean", "ReduceSum", "ReduceMax"))
    if len(axes) < x.rank and b.chance(0.5):
        return b.reduce(op, x, axes, keepdims=False)
    return b.map("Sub", x, b.reduce(op, x, axes))


def reshape(b: Builder, x: Value) -> Value:
    """Regroups one or two neighbouring axes, which need not factor as they did."""
    first = int(b.rng.integers(x.rank))
    end = min(first + b.pick((1, 2, 2)), x.rank)
    size = merge(x.dims[first:end])
    if size is None:
        return transpose(b, x)
    middle: Dims = (size,)
    if isinstance(size, int) and x.rank - (end - first) < 4 and b.chance(0.7):
        factor = b.pick([n for n in range(1, size + 1) if size % n == 0])
        middle = (factor, size // factor)
    return b.reshape(x, (*x.dims[:first], *middle, *x.dims[end:]))


def transpose(b: Builder, x: Value) -> Value:
    return b.transpose(x, b.rng.permutation(x.rank).tolist())


def expand(b: Builder, x: Value) -> Value:
    if x.rank > 3 or count_elements(x.dims) * 3 > MAX_ELEMENTS:
        return transpose(b, x)
    axis = int(b.rng.integers(x.rank + 1))
    thin = b.node("Unsqueeze", (*x.dims[:axis], 1, *x.dims[axis:]), x, [axis])
    dims = (*x.dims[:axis], b.pick((2, 3)), *x.dims[axis:])
    return b.node("Expand", dims, thin, b.shape_of(dims, x))


def cut(b: Builder, x: Value) -> Value:
    """A slice, or a split whose parts are combined or swapped."""
    axis = b.pick((x.rank - 1, int(b.rng.integers(x.rank))))
    size = x.dims[axis]
    if isinstance(size, str) or size < 2:
        return b.node("Slice", x.dims, x, [-1], [-(2**62)], [axis], [-1])

    def resized(length: int) -> Dims:
        return (*x.dims[:axis], length, *x.dims[axis + 1 :])

    if b.chance(0.3):
        start, step = int(b.rng.integers(size)), b.pick((1, 1, 2, 3))
        return b.node(
            "Slice", resized(len(range(start, size, step))), x, [start], [size], [axis], [step]
        )
    lengths = [b.pick((size // 2, int(b.rng.integers(1, size))))]
    lengths.append(size - lengths[0])
    names = b.graph.Split(x.name, lengths, axis=axis, results=2)
    first, second = (
        Value(name, resized(n), x.dtype) for name, n in zip(names, lengths, strict=True)
    )
    if first.dims == second.dims and b.chance(0.7):
        return b.map("Mul", b.pick((gate, gelu))(b, first), second)
    return b.node("Concat", x.dims, b.map("Neg", second), first, axis=axis)


def slide(b: Builder, x: Value, is_pool: bool) -> tuple[Dims, dict[str, Any]]:
    """The spatial sizes of a result, and the attributes that place its windows."""
    rows = []
    for size in x.dims[2:]:
        assert isinstance(size, int)
        dilation, stride = b.pick((1, 1, 1, 2)), b.pick((1, 1, 2, 3))
        # A pool's dilated window could miss the input altogether.
        taps = b.pick((1, 2, 3, 3, 5)) if size >= dilation else 1
        before, after = (int(b.rng.integers(taps + (not is_pool))) for _ in range(2))
        last = size + before + after - (taps - 1) * dilation - 1
        if last < 0:
            taps, before, after, last = 1, 0, 0, size - 1
        rows.append((last // stride + 1, taps, stride, dilation, before, after))
    sizes, window, strides, dilations, *pads = zip(*rows, strict=True)
    return sizes, {
        "kernel_shape": window,
        "strides": strides,
        "dilations": dilations,
        "pads": pads[0] + pads[1],
    }


def pool(b: Builder, x: Value) -> Value:
    sizes, geometry = slide(b, x, is_pool=True)
    dims = (*x.dims[:2], *sizes)
    if b.chance(0.5):
        return b.node("MaxPool", dims, x, **geometry)
    return b.node("AveragePool", dims, x, count_include_pad=b.pick((0, 1)), **geometry)


def convolve(b: Builder, x: Value) -> Value:
    sizes, geometry = slide(b, x, is_pool=False)
    inputs = count_elements(x.dims[1:2])
    groups = b.pick((1, 1, 1, inputs, b.pick([n for n in range(1, 9) if inputs % n == 0])))
    columns = 1 if groups == inputs and b.chance(0.6) else b.size((x.dims[0], groups, *sizes))
    outputs, taps = groups * columns, (inputs // groups, *geometry["kernel_shape"])
    parameters = [b.parameter((outputs, *taps), x.dtype, math.prod(taps) ** -0.5)]
    if b.chance(0.5):
        parameters.append(b.parameter((outputs,), x.dtype))
    y = b.node("Conv", (x.dims[0], outputs, *sizes), x, *parameters, group=groups, **geometry)
    if b.chance(0.5):
        return y
    scale, shift, mean, spread = (b.parameter((outputs,), x.dtype) for _ in range(4))
    variance = b.node("Abs", spread.dims, spread)
    return b.node("BatchNormalization", y.dims, y, scale, shift, mean, variance, epsilon=0.25)


def convolutions(b: Builder, x: Value) -> Value:
    """A few layers of a convolutional network, on `x` seen as images or signals."""
    if x.rank not in (3, 4) or not all(isinstance(size, int) for size in x.dims[1:]):
        size, batch = x.dims[-1], merge(x.dims[:-1])
        if isinstance(size, str) or batch is None:
            return elementwise(b, x)
        channels = b.pick([n for n in range(1, size + 1) if size % n == 0])
        x = b.reshape(x, (batch, channels, size // channels))
    for _ in range(b.pick((1, 1, 2, 3)) if x.dtype == np.float32 else 1):
        if count_elements(x.dims) > MAX_ELEMENTS:
            break
        y = b.pick((convolve, convolve, pool))(b, x)
        y = b.map("Add", y, x) if y.dims == x.dims else y
        x = elementwise(b, y) if b.chance(0.5) else y
    return x


def ranking(b: Builder, x: Value) -> list[str]:
    """Results that depend on the order of a softmax, and may also need its values."""
    size, weights = x.dims[-1], softmax(b, x)
    if isinstance(size, str) or b.chance(0.5):
        return [b.graph.ArgMax(weights.name, axis=-1, keepdims=b.pick((0, 1)))]
    values, indices = b.graph.TopK(weights.name, [min(size, b.pick((1, 2, 5)))], results=2)
    return [indices, values] if b.chance(0.3) else [indices]


PATTERNS: list[Pattern] = [
    *[norm, dense] * 4,
    *[gelu, elementwise, convolutions, quantized_dense] * 3,
    *[gate, softmax, reshape, transpose, cut] * 2,
    *[siblings, attention, batched, reduction, expand],
]
