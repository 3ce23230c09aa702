"""Operators that compute each element from the matching elements of their operands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from cases.graph import Array
from cases.random_graphs.bounds import (
    BOOL,
    F32,
    F64,
    Bounded,
    DType,
    apply,
    arithmetic_type,
    float_info,
    is_float,
    limits,
    number,
    require,
    whole,
    wrapping,
)

Unary = Callable[[Bounded], Bounded]


def approximation(x: Bounded) -> float:
    """What an elementary function may err by."""
    return 8 * float(float_info(arithmetic_type(x.dtype)).eps)


def arithmetic(function: Callable[..., Array]) -> Callable[..., Bounded]:
    def operator(*operands: Bounded) -> Bounded:
        if operands[0].is_float:
            return apply(function, *operands).rounded()
        return wrapping(function, operator, *operands)

    return operator


add, sub, mul = arithmetic(np.add), arithmetic(np.subtract), arithmetic(np.multiply)


def neg(x: Bounded) -> Bounded:
    return apply(np.negative, x) if x.is_float else wrapping(np.negative, neg, x)


def maximum(*operands: Bounded) -> Bounded:
    return functools.reduce(functools.partial(apply, np.maximum), operands)


def minimum(*operands: Bounded) -> Bounded:
    return functools.reduce(functools.partial(apply, np.minimum), operands)


def absolute(x: Bounded) -> Bounded:
    if not x.is_float:
        return wrapping(np.abs, absolute, x)
    return maximum(x, neg(x), number(0, x))


def square(x: Bounded) -> Bounded:
    return apply(np.square, absolute(x)).rounded()


def _truncating_divide(a: Array, b: Array) -> Array:
    return np.asarray(a // b + ((a % b != 0) & ((a < 0) != (b < 0))))


def div(a: Bounded, b: Bounded) -> Bounded:
    if not a.is_float:
        return wrapping(_truncating_divide, lambda *reals: apply(np.trunc, div(*reals)), a, b)
    return apply(np.divide, a, b).open_where(b.may_be_zero).rounded()


def mod(a: Bounded, b: Bounded, fmod: int = 0) -> Bounded:
    a, b = a.held(), b.held()
    exact = (np.fmod if fmod else np.mod)(a.low, b.low)
    is_known = a.is_known & b.is_known
    if a.is_float:
        return Bounded(exact, exact, a.dtype).open_where(~is_known).rounded()
    # Whatever the dividend, the rest is less than a positive divisor.
    least = 1 - b.high if fmod and a.dtype.kind == "i" else np.zeros_like(b.high)
    rest = Bounded(np.where(is_known, exact, least), np.where(is_known, exact, b.high - 1), a.dtype)
    return rest.open_where(~is_known & (b.low <= 0))


def power(x: Bounded, exponent: Bounded) -> Bounded:
    if not x.is_float:
        return whole(apply(np.trunc, power(x.real(), exponent)), x.dtype)
    exponent = exponent.real()
    result = apply(np.power, x, exponent)
    # An even power is least at 0, and a negative base has powers only at whole exponents.
    low = np.where(x.may_be_zero & (exponent.low > 0), np.minimum(result.low, -0.0), result.low)
    is_open = (x.may_be_zero & (exponent.low < 0)) | ((x.low <= 0) & ~exponent.is_known)
    is_open |= np.isinf(exponent.low) & ~x.is_known
    # As a square root, a power differs at -inf and in the sign of 0.
    is_open |= ((x.low == -np.inf) | (x.low == 0)) & (np.abs(exponent.low) == 0.5) & (low != 0)
    is_exact = result.is_known & (result.low % 1 == 0) & (result.magnitude < 2**24)
    result = Bounded(low, result.high, x.dtype).open_where(is_open)
    return result.approximated(~is_exact * approximation(x)).rounded()


def sqrt(x: Bounded) -> Bounded:
    return apply(np.sqrt, x).rounded()


def relative(function: Callable[[Array], Array]) -> Unary:
    return lambda x: apply(function, x).approximated(approximation(x)).rounded()


def saturating(function: Callable[[Array], Array]) -> Unary:
    """Functions with values up to 1 are held to an absolute error."""
    return lambda x: apply(function, x).approximated(0, approximation(x)).rounded()


def periodic(function: Callable[[Array], Array]) -> Unary:
    """For a function whose slope is at most 1."""

    def operator(x: Bounded) -> Bounded:
        reach = np.where(x.is_known, 0, x.high - x.low)
        start = function(x.low)
        result = Bounded(start, start, x.dtype).widened(0, reach + approximation(x))
        return result.open_where(np.isinf(reach)).rounded()

    return operator


exp, log = relative(np.exp), relative(np.log)
tanh, sigmoid = saturating(np.tanh), saturating(lambda array: 1 / (1 + np.exp(-array)))
_erf = saturating(np.vectorize(math.erf, otypes=[np.float64]))


def erf(x: Bounded) -> Bounded:
    return _erf(x) if x.is_float else whole(apply(np.trunc, _erf(x.real())), x.dtype)


def softplus(x: Bounded) -> Bounded:
    error = approximation(x)
    return apply(lambda array: np.logaddexp(array, 0), x).approximated(error, error).rounded()


def jumping(function: Callable[..., Array]) -> Callable[..., Bounded]:
    return lambda *operands: apply(function, *(x.held() for x in operands))


at_least, at_most, less = jumping(np.greater_equal), jumping(np.less_equal), jumping(np.less)


def equal(a: Bounded, b: Bounded) -> Bounded:
    return minimum(at_least(a, b), at_most(a, b))


def is_inf(x: Bounded, detect_negative: int = 1, detect_positive: int = 1) -> Bounded:
    below = jumping(lambda array: (array == -np.inf) & bool(detect_negative))(x)
    return maximum(below, jumping(lambda array: (array == np.inf) & bool(detect_positive))(x))


def where(condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    def choose(pick: Array) -> Bounded:
        return Bounded(np.where(pick, a.low, b.low), np.where(pick, a.high, b.high), a.dtype)

    one, other = choose(condition.low), choose(condition.high)
    if condition.is_known.all():
        return one
    either = Bounded(np.minimum(one.low, other.low), np.maximum(one.high, other.high), a.dtype)
    return either.open_where((one.low != one.low) != (other.low != other.low))


def cast(x: Bounded, dtype: DType) -> Bounded:
    if x.dtype == dtype:
        return x
    x = x.held()
    if dtype == BOOL:
        return apply(np.logical_not, equal(x, number(0, x)))
    if is_float(dtype):
        return x.real().rounded(dtype)
    if not x.is_float:
        return where(
            Bounded.of(x.is_known), Bounded.of(x.low.astype(dtype)), whole(x.real(), dtype)
        )
    least, most = limits(dtype)

    def saturate(array: Array) -> Array:
        inside = np.where((array > least) & (array < most), array, 0).astype(dtype)
        return np.where(array <= least, least, np.where(array >= most, most, inside))

    return apply(saturate, x)


def composite(formula: Callable[..., Bounded]) -> Callable[..., Bounded]:
    """An operator of several steps computes in at least f32, and rounds to its own type once."""

    def operator(x: Bounded, *others: Bounded, **attributes: Any) -> Bounded:
        dtype = arithmetic_type(x.dtype)
        wide = (y.rounded(dtype) if y.dtype == F64 else y.typed(dtype) for y in (x, *others))
        return formula(*wide, **attributes).rounded(x.dtype)

    return operator


def inexact(value: float, like: Bounded) -> Bounded:
    """A number of a formula, which ONNX's own definitions hold in f32."""
    return number(value, like).widened(float(float_info(F32).eps))


def gelu(x: Bounded, approximate: str = "none") -> Bounded:
    if approximate == "tanh":
        cubic = add(x, mul(inexact(0.044715, x), mul(x, square(x))))
        curve = tanh(mul(inexact(math.sqrt(2 / math.pi), x), cubic))
    else:
        curve = erf(mul(x, inexact(math.sqrt(0.5), x)))
    return mul(mul(x, number(0.5, x)), add(curve, number(1, x)))


def hard_sigmoid(x: Bounded, alpha: float = 0.2, beta: float = 0.5) -> Bounded:
    return clip(add(mul(x, inexact(alpha, x)), number(beta, x)), number(0, x), number(1, x))


def leaky_relu(x: Bounded, alpha: float = 0.01) -> Bounded:
    return where(less(x, number(0, x)), mul(x, inexact(alpha, x)), x)


def clip(x: Bounded, min: Any = None, max: Any = None) -> Bounded:
    for limit, restrict in ((min, maximum), (max, minimum)):
        if limit is not None:
            x = restrict(x, limit if isinstance(limit, Bounded) else number(limit, x).rounded())
    return x


def total(*terms: Bounded) -> Bounded:
    return functools.reduce(add, terms)


def dropout(x: Bounded, ratio: Any = None, training: Any = None, seed: int = 0) -> list[Bounded]:
    require(training is None or not training.high.any(), "training is random")
    return [x, Bounded.of(np.ones(x.shape, bool))]


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": absolute,
    "Add": add,
    "And": minimum,
    "Cast": lambda x, to: cast(x, helper.tensor_dtype_to_np_dtype(to)),
    "CastLike": lambda x, like: cast(x, like.dtype),
    "Ceil": jumping(np.ceil),
    "Clip": clip,
    "Cos": periodic(np.cos),
    "Div": div,
    "Dropout": dropout,
    "Equal": equal,
    "Erf": erf,
    "Exp": exp,
    "Floor": jumping(np.floor),
    "Gelu": composite(gelu),
    "Greater": jumping(np.greater),
    "GreaterOrEqual": at_least,
    "HardSigmoid": composite(hard_sigmoid),
    "HardSwish": composite(lambda x: mul(x, hard_sigmoid(x, 1 / 6))),
    "Identity": lambda x: x,
    "IsInf": is_inf,
    "IsNaN": jumping(np.isnan),
    "LeakyRelu": composite(leaky_relu),
    "Less": less,
    "LessOrEqual": at_most,
    "Log": log,
    "Max": maximum,
    "Min": minimum,
    "Mod": mod,
    "Mul": mul,
    "Neg": neg,
    "Not": jumping(np.logical_not),
    "Or": maximum,
    "Pow": power,
    "Reciprocal": lambda x: div(number(1, x), x),
    "Relu": lambda x: maximum(x, number(0, x)),
    "Round": jumping(np.rint),
    "Sigmoid": sigmoid,
    "Sign": jumping(np.sign),
    "Sin": periodic(np.sin),
    "Softplus": softplus,
    "Sqrt": sqrt,
    "Sub": sub,
    "Sum": total,
    "Swish": composite(lambda x, alpha=1.0: mul(x, sigmoid(mul(x, number(alpha, x))))),
    "Tanh": tanh,
    "Where": where,
    "Xor": jumping(np.logical_xor),
}
