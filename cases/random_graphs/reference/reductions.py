"""Operators that combine elements along axes: reductions, selections and normalizations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cases.graph import Array
from cases.random_graphs.bounds import (
    F32,
    F64,
    Bounded,
    Ranking,
    apply,
    arithmetic_type,
    integers,
    limits,
    number,
    require,
    summed,
    whole,
)
from cases.random_graphs.reference.elementwise import (
    add,
    approximation,
    composite,
    div,
    exp,
    inexact,
    log,
    maximum,
    minimum,
    mul,
    neg,
    sqrt,
    square,
    sub,
    where,
)
from cases.random_graphs.reference.layout import flatten, reshaped

Axes = Sequence[int]


def _count(x: Bounded, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def total(x: Bounded, axes: Axes, keepdims: bool = True) -> Bounded:
    return summed(x, lambda array: array.sum(tuple(axes), keepdims=keepdims), _count(x, axes))


def mean(x: Bounded, axes: Axes, keepdims: bool = True) -> Bounded:
    count = _count(x, axes)
    if x.is_float:
        sums = total(x, axes, keepdims)
    else:  # The sum may wrap, or be wider.
        sums = whole(total(x.real(), axes, keepdims), x.dtype)
    is_open = np.asarray(count == 0) if x.is_float else sums.is_open | (count == 0)
    return div(sums, number(count, x)).open_where(is_open)


def length(x: Bounded, axes: Axes, keepdims: bool = True) -> Bounded:
    if x.is_float:
        return composite(lambda wide: sqrt(total(square(wide), axes, keepdims).rounded()))(x)
    squares = whole(total(square(x.real()), axes, keepdims), x.dtype)
    return whole(apply(np.trunc, sqrt(squares.real())), x.dtype).open_where(squares.is_open)


def _extreme(function: np.ufunc, identity: int) -> Callable[..., Bounded]:
    def reduce(x: Bounded, axes: Axes, keepdims: bool = True) -> Bounded:
        initial = limits(x.dtype)[identity]
        result = x.move(
            lambda a: function.reduce(a, tuple(axes), keepdims=keepdims, initial=initial)
        )
        if not x.is_float:
            return result
        return apply(np.positive, result).open_where(x.is_open.any(tuple(axes), keepdims=keepdims))

    return reduce


largest, smallest = _extreme(np.maximum, 0), _extreme(np.minimum, 1)


def reduction(reduce: Callable[[Bounded, Axes, bool], Bounded]) -> Callable[..., Bounded]:
    def operator(
        x: Bounded, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Bounded:
        listed = [] if axes is None else integers(axes)
        return reduce(x, listed if listed or noop_with_empty_axes else range(x.rank), keepdims != 0)

    return operator


def _reversed_order(x: Bounded) -> Bounded:
    return neg(x) if x.is_float else apply(np.invert, x)


def arg_max(x: Bounded, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Bounded:
    ranking = Ranking.of_largest(x, axis, 1, last_wins=bool(select_last_index))
    return ranking if keepdims else ranking.move(lambda array: array.squeeze(axis))


def top_k(x: Bounded, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Bounded]:
    if not largest:
        values, positions = top_k(_reversed_order(x), k, axis)
        return [_reversed_order(values), positions]
    (count,) = integers(k)
    positions = Ranking.of_largest(x, axis, count)
    values = x.move(lambda array: np.flip(np.sort(array, axis), axis).take(range(count), axis))
    if x.is_float:
        is_unordered = (np.isnan(x.low) | x.is_open).any(axis, keepdims=True)
        values = apply(np.positive, values).open_where(is_unordered)
    return [values, positions]


def cumulative_sum(x: Bounded, axis: Bounded, exclusive: int = 0, reverse: int = 0) -> Bounded:
    (along,) = integers(axis)

    def scan(array: Array) -> Array:
        terms = np.moveaxis(array, along, 0)[:: -1 if reverse else 1]
        if exclusive:
            terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
        return np.moveaxis(terms.cumsum(0)[:: -1 if reverse else 1], 0, along)

    return summed(x, scan, x.shape[along]).rounded()


def _exponentials(x: Bounded, axis: int) -> tuple[Bounded, Bounded]:
    """The elements less their maximum, and the sum of the exponentials of those."""
    shifted = minimum(sub(x, largest(x, [axis])), number(0, x))
    return shifted, maximum(total(exp(shifted), [axis]).rounded(), number(1, x))


def softmax(x: Bounded, axis: int) -> Bounded:
    shifted, divisor = _exponentials(x, axis)
    return div(exp(shifted), divisor)


def log_softmax(x: Bounded, axis: int) -> Bounded:
    shifted, divisor = _exponentials(x, axis)
    return sub(shifted, log(divisor))


def along_axis(formula: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def operator(x: Bounded, opset: int, axis: int | None = None) -> Bounded:
        if opset >= 13:
            return composite(formula)(x, axis=-1 if axis is None else axis)
        first = range(x.rank)[1 if axis is None else axis]
        return reshaped(composite(formula)(flatten(x, first), axis=1), *x.shape)

    return operator


def _stashed(x: Bounded, stash_type: int) -> Bounded:
    dtype = arithmetic_type(helper.tensor_dtype_to_np_dtype(stash_type))
    return x.rounded(F32) if (x.dtype, dtype) == (F64, F32) else x.typed(dtype)


def _inverse_deviation(x: Bounded, axes: Axes, epsilon: float) -> Bounded:
    return div(number(1, x), sqrt(add(mean(square(x), axes), inexact(epsilon, x))))


def _scaled(normed: Bounded, scale: Bounded) -> Bounded:
    result = mul(normed.rounded(scale.dtype), scale)
    require(result.shape == normed.shape, "the scale is larger than the input")
    return result


def rms_norm(
    x: Bounded,
    scale: Bounded,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> Bounded:
    wide, axes = _stashed(x, stash_type), range(range(x.rank)[axis], x.rank)
    return _scaled(mul(wide, _inverse_deviation(wide, axes, epsilon)).rounded(x.dtype), scale)


def layer_norm(
    x: Bounded,
    scale: Bounded,
    shift: Bounded | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> list[Bounded]:
    wide, axes = _stashed(x, stash_type), range(range(x.rank)[axis], x.rank)
    # A running mean is not exact even where a sum would be.
    centre = mean(wide.approximated(approximation(wide) / 8), axes)
    centred = sub(wide, centre)
    inverse = _inverse_deviation(centred, axes, epsilon)
    result = _scaled(mul(centred, inverse), scale)
    result = result if shift is None else add(result, shift)
    require(result.shape == x.shape, "the shift is larger than the input")
    stash = helper.tensor_dtype_to_np_dtype(stash_type)
    return [result, centre.rounded(stash), inverse.rounded(stash)]


def per_channel(x: Bounded, like: Bounded) -> Bounded:
    require(x.shape == like.shape[1:2], "not one for each channel")
    return reshaped(x, *x.shape, *[1] * (like.rank - 2))


def batch_norm(
    x: Bounded, *statistics: Bounded, epsilon: float = 1e-5, momentum: float = 0
) -> Bounded:
    scale, shift, centre, variance = (per_channel(each, x) for each in statistics)
    gain = div(scale, sqrt(add(variance, inexact(epsilon, x))))
    folded = add(mul(x, gain), sub(shift, mul(centre, gain)))
    defined = add(mul(sub(x, centre), gain), shift)
    # Either form will do, but only ONNX's own is right for an infinite gain.
    may_fold = np.isfinite(gain.magnitude) & np.isfinite(centre.magnitude)
    return where(Bounded(np.zeros_like(may_fold), may_fold, may_fold.dtype), folded, defined)


OPERATORS: dict[str, Callable[..., Any]] = {
    "ArgMax": arg_max,
    "ArgMin": lambda x, **attributes: arg_max(_reversed_order(x), **attributes),
    "BatchNormalization": composite(batch_norm),
    "CumSum": cumulative_sum,
    "GlobalAveragePool": lambda x: mean(x, range(2, x.rank)),
    "LayerNormalization": layer_norm,
    "LogSoftmax": along_axis(log_softmax),
    "RMSNormalization": rms_norm,
    "ReduceL2": reduction(length),
    "ReduceMax": reduction(largest),
    "ReduceMean": reduction(mean),
    "ReduceMin": reduction(smallest),
    "ReduceSum": reduction(lambda x, axes, keepdims: total(x, axes, keepdims).rounded()),
    "Softmax": along_axis(softmax),
    "TopK": top_k,
}
