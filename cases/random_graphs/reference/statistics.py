"""Products, norms and losses along axes, and the ranges of random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cases.random_graphs.bounds import (
    F32,
    F64,
    Bounded,
    DType,
    apply,
    arithmetic_type,
    float_info,
    number,
    require,
    whole,
)
from cases.random_graphs.reference.elementwise import (
    absolute,
    add,
    approximation,
    cast,
    composite,
    div,
    equal,
    exp,
    inexact,
    log,
    maximum,
    mul,
    neg,
    power,
    sqrt,
    square,
    sub,
    where,
)
from cases.random_graphs.reference.layout import broadcast, gather, gather_elements, reshaped
from cases.random_graphs.reference.reductions import (
    Axes,
    along_axis,
    arg_max,
    largest,
    layer_norm,
    log_softmax,
    mean,
    reduction,
    total,
)
from cases.random_graphs.reference.windows import Windows


def product(x: Bounded, axes: Axes, keepdims: bool) -> Bounded:
    def multiply(array: Any) -> Any:
        return np.asarray(np.prod(array, tuple(axes), array.dtype, keepdims=keepdims))

    is_vague = ~x.is_known.all(tuple(axes), keepdims=keepdims)
    if not x.is_float:
        return Bounded.of(multiply(x.low)).open_where(is_vague)
    sizes, info = absolute(x), float_info(arithmetic_type(x.dtype))
    least, most, sign = multiply(np.abs(sizes.low)), multiply(sizes.high), multiply(np.sign(x.high))
    ends = Bounded(least, most, x.dtype)
    result = apply(np.multiply, ends, Bounded(sign, sign, x.dtype))
    # Some order of the factors may overflow or underflow, or the sign be in doubt.
    reach = np.abs(np.log(np.where(x.magnitude > 0, x.magnitude, 1))).sum(
        tuple(axes), keepdims=keepdims
    )
    is_open = ~(reach < 80) | (x.may_be_zero & ~x.is_known).any(tuple(axes), keepdims=keepdims)
    count = math.prod(x.shape[axis] for axis in axes)
    return result.open_where(is_open).approximated(count * float(info.eps)).rounded()


def sum_of(term: Callable[[Bounded], Bounded]) -> Callable[..., Bounded]:
    def reduce(x: Bounded, axes: Axes, keepdims: bool) -> Bounded:
        if not x.is_float:
            return whole(total(term(x.real()), axes, keepdims), x.dtype)
        return composite(lambda wide: total(term(wide), axes, keepdims).rounded())(x)

    return reduction(reduce)


def on_floats(formula: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def reduce(x: Bounded, axes: Axes, keepdims: bool) -> Bounded:
        require(x.is_float, "ONNX does not say how a logarithm becomes an integer")
        return composite(formula)(x, axes=axes, keepdims=keepdims)

    return reduction(reduce)


def log_sum_exp(x: Bounded, axes: Axes, keepdims: bool) -> Bounded:
    top = largest(x, axes)
    shift = np.where(np.isfinite(top.magnitude), top.high, 0)
    centre = Bounded(shift, shift, x.dtype)
    logs = log(total(exp(sub(x, centre).widened(approximation(x))), axes, keepdims).rounded())
    result = add(logs.widened(0, approximation(x)), reshaped(centre, *logs.shape))
    return result.open_where((np.isinf(top.magnitude) & ~top.is_known).reshape(logs.shape))


def lp_norm(x: Bounded, axes: Axes, p: int = 2, keepdims: bool = True) -> Bounded:
    sums = total(power(absolute(x), number(p, x)), axes, keepdims).rounded()
    return power(maximum(sums.widened(approximation(x)), number(0, x)), inexact(1 / p, x))


def lp_pool(x: Bounded, p: int = 2, **geometry: Any) -> Bounded:
    windows = Windows(x.shape, **geometry)
    require(all(x.shape[2:]) and (windows.pads < windows.spans).all(), "a window is all padding")
    return lp_norm(windows.taps(x), [-1], p, keepdims=False)


def lp_normalization(x: Bounded, axis: int = -1, p: int = 2) -> Bounded:
    norm = lp_norm(x, [axis], p)
    result = div(x, norm).open_where(norm.low < 1e-12)
    return where(Bounded.of((x.magnitude == 0).all(axis, keepdims=True)), x, result)


def response_norm(
    x: Bounded, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Bounded:
    require(x.rank >= 2 and all(x.shape[1:]), "nothing to normalize")
    lines = reshaped(square(x), x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
    taps = Windows(lines.shape, [size, 1], pads=[(size - 1) // 2, 0, size // 2, 0]).taps(lines)
    energy = mul(reshaped(mean(taps, [-1], False), *x.shape), inexact(alpha, x))
    return div(x, power(add(energy, number(bias, x)), number(beta, x)))


def group_norm(
    x: Bounded,
    scale: Bounded,
    bias: Bounded,
    opset: int,
    num_groups: int | None = None,
    epsilon: float = 1e-5,
) -> Bounded:
    """Without `num_groups`, it is an instance norm."""
    groups = num_groups or x.shape[1]
    require(groups and x.shape[1] % groups == 0, "the channels do not divide")
    each = x.shape[1] // groups
    grouped = reshaped(x, x.shape[0], groups, each, math.prod(x.shape[2:]))
    scale, bias = (reshaped(y, groups, each if opset >= 21 else 1, 1) for y in (scale, bias))
    return reshaped(layer_norm(grouped, scale, bias, 2, epsilon)[0], *x.shape)


def standardize(x: Bounded, axes: Axes = (0, 2, 3), epsilon: float = 1e-9) -> Bounded:
    centred = sub(x, mean(x, axes))
    return div(centred, add(sqrt(mean(square(centred), axes)), inexact(epsilon, x)))


def hardmax(x: Bounded, axis: int) -> Bounded:
    if not x.low.size:
        return x
    return cast(equal(arg_max(x, axis), Bounded.of(np.indices(x.shape)[axis])), x.dtype)


def likelihood_loss(
    x: Bounded,
    labels: Bounded,
    weights: Bounded | None = None,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Bounded:
    require(labels.shape == (x.shape[0], *x.shape[2:]), "the labels do not fit")
    wide, is_ignored = x.typed(arithmetic_type(x.dtype)), Bounded.of(labels.low == ignore_index)
    classes, zero = where(is_ignored, number(0, labels), labels), number(0, wide)
    picked = gather_elements(wide, reshaped(classes, x.shape[0], 1, *x.shape[2:]), 1)
    shares = gather(weights, classes) if weights else broadcast(number(1, wide), labels.shape)
    loss = where(is_ignored, zero, mul(neg(reshaped(picked, *labels.shape)), shares))
    if reduction != "none":
        loss = total(loss, range(loss.rank), False).rounded()
    if reduction == "mean":
        counted = total(where(is_ignored, zero, shares), range(labels.rank), False).rounded()
        loss = div(loss, counted)
    return loss.rounded(x.dtype)


def cross_entropy(x: Bounded, *others: Any, **attributes: Any) -> list[Bounded]:
    logs = composite(log_softmax)(x, axis=1)
    return [likelihood_loss(logs, *others, **attributes), logs]


def anywhere(shape: Sequence[int], low: Any, high: Any, dtype: int | None, like: DType) -> Bounded:
    ends = (np.broadcast_to(end, shape).astype(F64) for end in (low, high))
    real = Bounded(next(ends), next(ends), F64)
    return cast(real, helper.tensor_dtype_to_np_dtype(dtype) if dtype else like)


def random_uniform(
    like: Bounded | None = None, low: float = 0, high: float = 1, **given: Any
) -> Bounded:
    shape, dtype = (like.shape, like.dtype) if like else (given["shape"], F32)
    return anywhere(shape, low, high, given.get("dtype"), dtype)


def random_normal(
    like: Bounded | None = None, mean: float = 0, scale: float = 1, **given: Any
) -> Bounded:
    return random_uniform(like, mean - 8.6 * scale, mean + 8.6 * scale, **given)


def bernoulli(x: Bounded, dtype: int | None = None, seed: float = 0) -> Bounded:
    return anywhere(x.shape, x.low >= 1, ~(x.high <= 0), dtype, x.dtype)


def multinomial(
    x: Bounded, dtype: int = TensorProto.INT32, sample_size: int = 1, seed: float = 0
) -> Bounded:
    require(x.rank == 2 and x.shape[1], "there is no class")
    return anywhere((x.shape[0], sample_size), 0, x.shape[1] - 1, dtype, x.dtype)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Bernoulli": bernoulli,
    "GlobalLpPool": composite(lambda x, p=2: lp_norm(x, range(2, x.rank), p)),
    "GlobalMaxPool": lambda x: largest(x, range(2, x.rank)),
    "GroupNormalization": group_norm,
    "Hardmax": along_axis(hardmax),
    "InstanceNormalization": group_norm,
    "LRN": composite(response_norm),
    "LpNormalization": composite(lp_normalization),
    "LpPool": composite(lp_pool),
    "MeanVarianceNormalization": composite(standardize),
    "Multinomial": multinomial,
    "NegativeLogLikelihoodLoss": likelihood_loss,
    "RandomNormal": random_normal,
    "RandomNormalLike": random_normal,
    "RandomUniform": random_uniform,
    "RandomUniformLike": random_uniform,
    "ReduceL1": sum_of(absolute),
    "ReduceLogSum": on_floats(lambda x, axes, keepdims: log(total(x, axes, keepdims).rounded())),
    "ReduceLogSumExp": on_floats(log_sum_exp),
    "ReduceProd": reduction(product),
    "ReduceSumSquare": sum_of(square),
    "SoftmaxCrossEntropyLoss": cross_entropy,
}
