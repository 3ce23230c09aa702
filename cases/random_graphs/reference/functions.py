"""Inverse and hyperbolic functions, the rarer activations, and operators on bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cases.graph import Array
from cases.random_graphs.bounds import Bounded, apply, number, require, whole
from cases.random_graphs.reference.elementwise import (
    Unary,
    absolute,
    add,
    approximation,
    composite,
    div,
    gelu,
    inexact,
    less,
    mul,
    periodic,
    sigmoid,
    softplus,
    sub,
    tanh,
    total,
    where,
)


def monotonic(function: Callable[[Array], Array]) -> Unary:
    def operator(x: Bounded) -> Bounded:
        result = apply(function, x).approximated(2 * approximation(x)).rounded()
        # Both ends may lie outside a domain that the range covers.
        return result.open_where(np.isnan(result.low) & (x.low < 0) & (x.high > 0))

    return operator


def elu(x: Bounded, alpha: float = 1.0, divisor: float = 1.0) -> Bounded:
    # ONNX's own definition subtracts 1 from an exponential.
    tail = apply(np.expm1, div(x, number(divisor, x))).approximated(0, approximation(x))
    return where(less(x, number(0, x)), mul(tail, inexact(alpha, x)), x)


def selu(x: Bounded, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Bounded:
    return mul(elu(x, alpha), inexact(gamma, x))


def shrink(x: Bounded, bias: float = 0.0, lambd: float = 0.5) -> Bounded:
    if not x.is_float:
        return whole(apply(np.trunc, shrink(x.real(), bias, lambd)), x.dtype)
    above = where(less(number(lambd, x), x), sub(x, number(bias, x)), number(0, x))
    return where(less(x, number(-lambd, x)), add(x, number(bias, x)), above)


def parametric_relu(x: Bounded, slope: Bounded) -> Bounded:
    result = where(less(x, number(0, x)), mul(x, slope), x)
    require(result.shape == x.shape, "the slope is larger than the input")
    return result


def gated(gate: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def operator(x: Bounded, value: Bounded, **attributes: Any) -> Bounded:
        require(x.shape == value.shape, "the shapes differ")
        return mul(gate(x, **attributes), value)

    return composite(operator)


def on_bits(function: Callable[..., Array]) -> Callable[..., Bounded]:
    def operator(*operands: Bounded) -> Bounded:
        result = Bounded.of(np.asarray(function(*(x.low for x in operands))))
        for x in operands:
            result = result.open_where(~x.is_known)
        return result

    return operator


def shift(x: Bounded, count: Bounded, direction: str) -> Bounded:
    """NumPy agrees with ONNX on counts that are out of range."""
    return on_bits(np.left_shift if direction == "LEFT" else np.right_shift)(x, count)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Acos": monotonic(np.arccos),
    "Acosh": monotonic(np.arccosh),
    "Asin": monotonic(np.arcsin),
    "Asinh": monotonic(np.arcsinh),
    "Atan": monotonic(np.arctan),
    "Atanh": monotonic(np.arctanh),
    "BitShift": shift,
    "BitwiseAnd": on_bits(np.bitwise_and),
    "BitwiseNot": on_bits(np.invert),
    "BitwiseOr": on_bits(np.bitwise_or),
    "BitwiseXor": on_bits(np.bitwise_xor),
    "Celu": composite(lambda x, alpha=1.0: elu(x, alpha, alpha)),
    "Cosh": lambda x: monotonic(np.cosh)(absolute(x)),
    "Elu": composite(elu),
    "Expm1": monotonic(np.expm1),
    "GeGLU": gated(gelu),
    "Log1p": monotonic(np.log1p),
    "Mean": composite(lambda *terms: div(total(*terms), inexact(len(terms), terms[0]))),
    "Mish": composite(lambda x: mul(x, tanh(softplus(x)))),
    "PRelu": parametric_relu,
    "Selu": composite(selu),
    "Shrink": shrink,
    "Sinh": monotonic(np.sinh),
    "Softsign": composite(lambda x: div(x, add(absolute(x), number(1, x)))),
    "SwiGLU": gated(lambda x, alpha=1.0: mul(x, sigmoid(mul(x, number(alpha, x))))),
    "Tan": composite(lambda x: div(periodic(np.sin)(x), periodic(np.cos)(x))),
    "ThresholdedRelu": lambda x, alpha=1.0: where(less(number(alpha, x), x), x, number(0, x)),
}
