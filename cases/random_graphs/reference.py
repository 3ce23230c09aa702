"""Evaluates an ONNX graph with NumPy, sharing nothing with the compiler."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from cases.graph import Array, Graph
from cases.random_graphs.bounds import F32_ULP, Bounded, Ranking, apply, matmul, total

# What an approximation of an elementary function may err by.
APPROXIMATION = 8 * F32_ULP


def add(a: Bounded, b: Bounded) -> Bounded:
    return apply(np.add, a, b).rounded()


def sub(a: Bounded, b: Bounded) -> Bounded:
    return apply(np.subtract, a, b).rounded()


def mul(a: Bounded, b: Bounded) -> Bounded:
    return apply(np.multiply, a, b).rounded()


def div(a: Bounded, b: Bounded) -> Bounded:
    # It may be a product with the reciprocal, which rounds twice.
    return apply(np.divide, a, b).unknown_where(b.may_be_zero).widened(F32_ULP).rounded()


def number(value: float, like: Bounded) -> Bounded:
    return Bounded(np.array(value, np.float64), np.zeros(()), like.dtype)


def power(x: Bounded, exponent: Bounded) -> Bounded:
    result = apply(lambda base: base**exponent.exact, x)
    return (
        result.unknown_where(x.may_be_zero & (exponent.exact < 0)).widened(APPROXIMATION).rounded()
    )


def sqrt(x: Bounded) -> Bounded:
    return apply(np.sqrt, x).rounded()


def exp(x: Bounded) -> Bounded:
    return apply(np.exp, x).widened(APPROXIMATION).rounded()


def saturating(function: Callable[[Array], Array]) -> Callable[[Bounded], Bounded]:
    """Functions with values up to 1 are held to an absolute error."""
    return lambda x: apply(function, x).widened(0, APPROXIMATION).rounded()


erf = saturating(np.vectorize(math.erf, otypes=[np.float64]))
tanh = saturating(np.tanh)


def mean(x: Bounded, axes: Sequence[int], keepdims: int = 1) -> Bounded:
    count = math.prod(x.exact.shape[axis] for axis in axes)
    return div(total(x, tuple(axes), bool(keepdims)), number(count, x))


def reduce_max(x: Bounded, axes: Sequence[int], keepdims: int = 1) -> Bounded:
    largest = x.move(lambda array: np.asarray(array.max(tuple(axes), keepdims=bool(keepdims))))
    is_exact = ~np.isfinite(largest.exact) & np.isfinite(largest.error)
    return Bounded(largest.exact, np.where(is_exact, 0, largest.error), x.dtype)


def in_f32(formula: Callable[..., Bounded]) -> Callable[..., Bounded]:
    """A composite operator computes in f32 and rounds to its own type once."""

    def composite(x: Bounded, *others: Bounded, **attributes: Any) -> Bounded:
        wide = (Bounded(y.exact, y.error, np.dtype(np.float32)) for y in (x, *others))
        return formula(*wide, **attributes).rounded(x.dtype)

    return composite


def softmax(x: Bounded, axis: int) -> Bounded:
    powers = exp(sub(x, reduce_max(x, [axis])))
    return div(powers, total(powers, (axis,), True))


def rms_norm(x: Bounded, scale: Bounded, axis: int, epsilon: float) -> Bounded:
    squares = mean(mul(x, x), range(axis, 0))
    return mul(div(x, sqrt(add(squares, number(epsilon, x)))), scale)


def layer_norm(x: Bounded, scale: Bounded, *shift: Bounded, axis: int, epsilon: float) -> Bounded:
    scaled = rms_norm(sub(x, mean(x, range(axis, 0))), scale, axis, epsilon)
    return add(scaled, *shift) if shift else scaled


def gelu(x: Bounded, approximate: bytes) -> Bounded:
    if approximate == b"tanh":
        cubic = add(x, mul(number(0.044715, x), mul(x, mul(x, x))))
        curve = tanh(mul(number(math.sqrt(2 / math.pi), x), cubic))
    else:
        curve = erf(mul(x, number(math.sqrt(0.5), x)))
    return mul(mul(x, number(0.5, x)), add(curve, number(1, x)))


def gemm(a: Bounded, b: Bounded, c: Bounded, **attributes: float) -> Bounded:
    product = matmul(a, b.move(np.transpose) if attributes["transB"] else b)
    return add(mul(product, number(attributes["alpha"], a)), c)


def windows(x: Bounded, fill: float, **geometry: Any) -> Bounded:
    """[batch, channels, positions..., taps], with the taps of a window in one axis."""
    axes, pads = range(2, x.exact.ndim), np.reshape(geometry["pads"], (2, -1)).T
    spans = (np.array(geometry["kernel_shape"]) - 1) * geometry["dilations"] + 1
    steps = [slice(None, None, step) for step in (*geometry["strides"], *geometry["dilations"])]

    def unfold(array: Array, value: float) -> Array:
        padded = np.pad(array, [(0, 0), (0, 0), *pads], constant_values=value)
        view = np.lib.stride_tricks.sliding_window_view(padded, tuple(spans), tuple(axes))
        taken = view[(slice(None), slice(None), *steps)]
        return np.asarray(taken.reshape(*taken.shape[: array.ndim], -1))

    return Bounded(unfold(x.exact, fill), unfold(x.error, 0), x.dtype)


def per_channel(x: Bounded, like: Bounded) -> Bounded:
    return x.move(lambda array: array.reshape(-1, *[1] * (like.exact.ndim - 2)))


def conv(x: Bounded, weights: Bounded, *bias: Bounded, group: int, **geometry: Any) -> Bounded:
    taps = windows(x, 0, **geometry)
    batch, _, *positions, _ = taps.exact.shape
    depth = weights.exact[0].size
    product = matmul(
        weights.move(lambda array: array.reshape(group, -1, depth)),
        taps.move(lambda array: np.moveaxis(array, -1, 2).reshape(batch, group, depth, -1)),
    ).move(lambda array: array.reshape(batch, -1, *positions))
    return add(product, per_channel(bias[0], x)) if bias else product


def max_pool(x: Bounded, **geometry: Any) -> Bounded:
    largest = reduce_max(windows(x, -np.inf, **geometry), [-1], 0)
    # ONNX leaves a window with a NaN, or with nothing finite, open.
    return largest.unknown_where(~(largest.exact > -np.inf))


def average_pool(x: Bounded, count_include_pad: int, **geometry: Any) -> Bounded:
    counted = windows(Bounded.of(np.ones(x.exact.shape, x.dtype)), count_include_pad, **geometry)
    return div(mean(windows(x, 0, **geometry), [-1], 0), mean(counted, [-1], 0))


def batch_norm(x: Bounded, *statistics: Bounded, epsilon: float) -> Bounded:
    scale, shift, centre, variance = (per_channel(each, x) for each in statistics)
    gain = div(scale, sqrt(add(variance, number(epsilon, x))))
    folded = add(mul(x, gain), sub(shift, mul(centre, gain)))
    # The folded form has the wider bound, but only ONNX's own is right for an infinite gain.
    defined, is_finite = add(mul(sub(x, centre), gain), shift), np.isfinite(gain.exact)
    return Bounded(
        np.where(is_finite, folded.exact, defined.exact),
        np.where(is_finite, folded.error, defined.error),
        folded.dtype,
    )


def where(condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    pick = condition.exact != 0
    chosen = Bounded(np.where(pick, a.exact, b.exact), np.where(pick, a.error, b.error), a.dtype)
    return chosen.unknown_where(condition.error > 0)


def along(parameter: Bounded, x: Bounded, axis: int) -> Bounded:
    shape = (-1, *[1] * (x.exact.ndim - 1 - axis % x.exact.ndim)) if parameter.exact.ndim else ()
    return parameter.move(lambda array: array.reshape(shape))


def to_grid(steps: Bounded, zero: Bounded) -> Bounded:
    """Near a tie, either neighbour is within bounds."""
    limits = np.iinfo(zero.dtype)
    grid = apply(lambda a, b: np.clip(np.rint(a) + b, limits.min, limits.max), steps, zero)
    is_open = np.isnan(grid.exact)
    return Bounded(np.nan_to_num(grid.exact), grid.error, grid.dtype).unknown_where(is_open)


def quantize(x: Bounded, scale: Bounded, zero: Bounded, axis: int = 1) -> Bounded:
    return to_grid(div(x, along(scale, x, axis)), along(zero, x, axis))


def dequantize(x: Bounded, scale: Bounded, zero: Bounded, axis: int = 1) -> Bounded:
    return mul(sub(x, along(zero, x, axis)), along(scale, x, axis))


def quantize_dynamically(x: Bounded) -> list[Bounded]:
    def extent(values: Bounded) -> Bounded:
        largest = reduce_max(values, range(x.exact.ndim), keepdims=0)
        return apply(lambda array: np.maximum(array, 0), largest)

    below = extent(apply(np.negative, x))
    span = add(extent(x), below)
    step = div(span, number(255, x))
    scale = Bounded(np.where(span.exact == 0, 1, step.exact), step.error, x.dtype)
    scale = scale.unknown_where(span.may_be_zero | ~np.isfinite(span.exact))
    zero = to_grid(div(below, scale), Bounded.of(np.zeros((), np.uint8)))
    return [to_grid(div(x, scale), zero), scale, zero]


def matmul_integer(a: Bounded, b: Bounded, a_zero: Bounded, b_zero: Bounded) -> Bounded:
    product = matmul(sub(a, a_zero), sub(b, b_zero))
    return Bounded(product.exact, product.error, np.dtype(np.int32))


def qlinear_matmul(*operands: Bounded) -> Bounded:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    ratio = div(mul(a_scale, b_scale), scale)
    return to_grid(mul(matmul_integer(a, b, a_zero, b_zero), ratio), zero)


def integers(x: Bounded) -> list[int]:
    return [int(value) for value in x.exact.flat]


def reshape(x: Bounded, shape: Bounded) -> Bounded:
    sizes = [size or x.exact.shape[axis] for axis, size in enumerate(integers(shape))]
    return x.move(lambda array: array.reshape(sizes))


def expand(x: Bounded, shape: Bounded) -> Bounded:
    sizes = np.broadcast_shapes(x.exact.shape, integers(shape))
    return x.move(lambda array: np.broadcast_to(array, sizes))


def slice_axes(x: Bounded, *bounds: Bounded) -> Bounded:
    index = [slice(None)] * x.exact.ndim
    for start, end, axis, step in zip(*map(integers, bounds), strict=True):
        index[axis] = slice(start, end, step)
    return x.move(lambda array: array[tuple(index)])


def split(x: Bounded, lengths: Bounded, axis: int) -> list[Bounded]:
    cuts = np.cumsum(integers(lengths))[:-1]
    parts = zip(np.split(x.exact, cuts, axis), np.split(x.error, cuts, axis), strict=True)
    return [Bounded(exact, error, x.dtype) for exact, error in parts]


def concat(*parts: Bounded, axis: int) -> Bounded:
    exact = np.concatenate([part.exact for part in parts], axis)
    return Bounded(exact, np.concatenate([part.error for part in parts], axis), parts[0].dtype)


def top_k(x: Bounded, k: Bounded) -> list[Bounded | Ranking]:
    (count,) = integers(k)
    order = np.argsort(-x.exact, kind="stable")[..., :count]
    error = np.where(np.isnan(x.exact), np.inf, x.error).max(-1, keepdims=True)
    values = np.take_along_axis(x.exact, order, -1)
    return [Bounded(values, np.broadcast_to(error, order.shape), x.dtype), Ranking(x, count, order)]


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": lambda x: apply(np.abs, x),
    "Add": add,
    "ArgMax": lambda x, axis, keepdims: Ranking(x, 1, x.exact.argmax(axis, keepdims=keepdims)),
    "AveragePool": average_pool,
    "BatchNormalization": in_f32(batch_norm),
    "Cast": lambda x, to: x.rounded(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": concat,
    "Conv": conv,
    "DequantizeLinear": dequantize,
    "Div": div,
    "DynamicQuantizeLinear": quantize_dynamically,
    "Erf": erf,
    "Exp": exp,
    "Expand": expand,
    "Gather": lambda x, at, axis: x.move(lambda array: array.take(at.exact.astype(int), axis)),
    "Gelu": in_f32(gelu),
    "Gemm": gemm,
    "Greater": lambda a, b: apply(np.greater, a, b),
    "IsNaN": lambda x: apply(np.isnan, x),
    "LayerNormalization": in_f32(layer_norm),
    "MatMul": matmul,
    "MatMulInteger": matmul_integer,
    "Max": lambda a, b: apply(np.maximum, a, b),
    "MaxPool": max_pool,
    "Min": lambda a, b: apply(np.minimum, a, b),
    "Mul": mul,
    "Neg": lambda x: apply(np.negative, x),
    "Pow": power,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
    "RMSNormalization": in_f32(rms_norm),
    "Reciprocal": lambda x: div(number(1, x), x),
    "ReduceMax": lambda x, axes, keepdims: reduce_max(x, integers(axes), keepdims),
    "ReduceMean": lambda x, axes, keepdims: mean(x, integers(axes), keepdims),
    "ReduceSum": lambda x, axes, keepdims: total(x, (*integers(axes),), bool(keepdims)).rounded(),
    "Relu": lambda x: apply(lambda array: np.maximum(array, 0), x),
    "Reshape": reshape,
    "Shape": lambda x: Bounded.of(np.array(x.exact.shape, np.int64)),
    "Sigmoid": saturating(lambda array: 1 / (1 + np.exp(-array))),
    "Slice": slice_axes,
    "Softmax": in_f32(softmax),
    "Split": split,
    "Sqrt": sqrt,
    "Sub": sub,
    "Tanh": tanh,
    "TopK": top_k,
    "Transpose": lambda x, perm: x.move(lambda array: array.transpose(perm)),
    "Unsqueeze": lambda x, axes: x.move(lambda array: np.expand_dims(array, integers(axes))),
    "Where": where,
}


def evaluate(graph: Graph, feeds: dict[str, Array]) -> list[Bounded | Ranking]:
    values: dict[str, Any] = {name: Bounded.of(array) for name, array in feeds.items()}
    with np.errstate(all="ignore"):
        for tensor in graph.initializers:
            constant = Bounded.of(numpy_helper.to_array(tensor))
            # A rule may take a scalar such as 0.7071 for the number that was rounded to make it.
            is_rounded = constant.exact.size == 1 and (constant.exact % 0.5 != 0).all()
            values[tensor.name] = constant.rounded() if is_rounded else constant
        for node in graph.nodes:
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            results = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
            listed = results if isinstance(results, list) else [results]
            values.update(zip(node.output, listed, strict=True))
    return [values[name] for name in graph.outputs]
