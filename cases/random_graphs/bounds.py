"""Interval arithmetic that bounds each element of what a correct compiler may compute.

An interval of floats holds both the exact result and the rounded one, so it admits code that rounds
less often than the graph says, or that adds in another order. Integers and booleans are exact until
they depend on a float whose interval spans a jump.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from cases.graph import Array

DType = np.dtype[Any]
BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
# Up to here, float64 holds every integer.
EXACT_INTEGERS = 2.0**53


class UndefinedError(Exception):
    """ONNX gives the node no meaning for these operands, or rounding decides whether it has one."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise UndefinedError(what)


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def arithmetic_type(dtype: DType) -> DType:
    """Narrower floats are computed in f32."""
    return F64 if dtype == F64 else F32


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


@functools.cache
def limits(dtype: DType) -> tuple[Any, Any]:
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)


def _nearest(array: Array, dtype: DType) -> Array:
    return array.astype(dtype).astype(F64)


@dataclass
class Bounded:
    """Each element of a correct result lies from `low` to `high`, which are float64 for floats.

    An element whose bounds are NaN is NaN. One from -inf to inf is *open*: it may be NaN too.
    """

    low: Array
    high: Array
    dtype: DType

    def __post_init__(self) -> None:
        self.low, self.high = np.asarray(self.low), np.asarray(self.high)

    @staticmethod
    def of(array: Array) -> Bounded:
        exact = array.astype(F64) if is_float(array.dtype) else array
        return Bounded(exact, exact, array.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def rank(self) -> int:
        return self.low.ndim

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @property
    def is_known(self) -> Array:
        return np.asarray((self.low == self.high) | (self.low != self.low))

    @property
    def is_open(self) -> Array:
        least, most = limits(self.dtype)
        return np.asarray((self.low == least) & (self.high == most))

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    @property
    def may_be_zero(self) -> Array:
        """Unless it is known to be, and with which sign."""
        is_signed = self.is_known & (np.signbit(self.low) == np.signbit(self.high))
        return np.asarray((self.low <= 0) & (self.high >= 0) & ~is_signed)

    def move(self, rearrange: Callable[[Array], Array]) -> Bounded:
        low = rearrange(self.low)
        return Bounded(low, low if self.high is self.low else rearrange(self.high), self.dtype)

    def typed(self, dtype: DType) -> Bounded:
        return Bounded(self.low, self.high, dtype)

    def open_where(self, condition: Array | np.bool_) -> Bounded:
        if not np.any(condition):
            return self
        least, most = limits(self.dtype)
        low, high = np.where(condition, least, self.low), np.where(condition, most, self.high)
        return Bounded(low, high, self.dtype)

    def widened(self, relative: Array | float = 0, absolute: Array | float = 0) -> Bounded:
        """Infinities and NaNs stay."""

        def slack(end: Array) -> Array:
            return np.where(np.isfinite(end), relative * np.abs(end) + absolute, 0)

        return Bounded(self.low - slack(self.low), self.high + slack(self.high), self.dtype)

    def approximated(self, relative: Array | float = 0, absolute: Array | float = 0) -> Bounded:
        """As `widened`, but an error changes no sign, and a result may underflow to 0."""
        tiny = 2 * float(float_info(arithmetic_type(self.dtype)).tiny)
        wide = self.widened(relative, absolute + tiny)
        low = np.where((self.low >= 0) & (wide.low <= 0), -0.0, wide.low)
        high = np.where((self.high <= 0) & (wide.high >= 0), 0.0, wide.high)
        return Bounded(low, high, self.dtype)

    def rounded(self, dtype: DType | None = None) -> Bounded:
        """Admits the value in `dtype` too.

        A known number is rounded correctly. Any other may stray by one unit in the last place of
        the arithmetic's type, which leaves room for rules that reassociate.
        """
        dtype = dtype or self.dtype
        if not is_float(dtype):
            return self
        arithmetic = arithmetic_type(dtype)
        wide = self.typed(dtype).approximated(float(float_info(arithmetic).eps))
        is_tight = self.is_known & (np.abs(self.low) >= float_info(F32).tiny)
        if dtype == F64:  # Here the reference itself has rounded, unless the number is short.
            is_tight &= _nearest(self.low, F32) == self.low
        low, high = np.where(is_tight, self.low, wide.low), np.where(is_tight, self.high, wide.high)
        for each in dict.fromkeys((arithmetic, dtype)):
            low, high = np.minimum(low, _nearest(low, each)), np.maximum(high, _nearest(high, each))
        return Bounded(low, high, dtype)

    def held(self) -> Bounded:
        """What a tensor of this type would hold, which is what an operator that jumps must see."""
        return self.move(lambda array: _nearest(array, self.dtype)) if self.is_float else self

    def real(self) -> Bounded:
        """The same numbers as float64."""
        if self.is_float:
            return self.typed(F64)
        real = self.move(lambda array: array.astype(F64)).typed(F64)
        is_long = real.magnitude >= EXACT_INTEGERS
        return real.widened(is_long * 2.0**-52) if is_long.any() else real

    def rejects(self, got: Array) -> Array:
        if self.is_float:
            got = got.astype(F64)
        is_inside = (self.low <= got) & (got <= self.high)
        is_due_nan = (got != got) & ((self.low != self.low) | self.is_open)
        return np.asarray(~(is_inside | is_due_nan))


def number(value: float, like: Bounded) -> Bounded:
    exact = np.array(value).astype(F64 if like.is_float else like.dtype)
    return Bounded(exact, exact, like.dtype)


def integers(x: Any) -> list[int]:
    """The elements of an operand, or of the attribute that it was in earlier opsets."""
    if isinstance(x, Bounded):
        require(x.is_known.all(), "rounding decides a size")
        x = x.low
    return [int(value) for value in np.ravel(x)]


def between(low: Array, high: Array, dtype: DType) -> Bounded:
    """Where just one end is NaN, the element is open."""
    return Bounded(low, high, dtype).open_where((low != low) != (high != high))


def apply(function: Callable[..., Array], *operands: Bounded) -> Bounded:
    """For a function that strays furthest at the ends of its operands' ranges. Does not round."""
    ends = ((x.low,) if x.low is x.high else (x.low, x.high) for x in operands)
    corners = [np.asarray(function(*corner)) for corner in itertools.product(*ends)]
    low = functools.reduce(np.minimum, corners)
    if is_float(low.dtype):
        high = functools.reduce(np.fmax, corners)
        # The sign of a computed zero is not checked.
        low, high = np.where(low == 0, -0.0, low), np.where(high == 0, 0.0, high)
        result = between(low, high, operands[0].dtype)
    else:
        result = Bounded(low, functools.reduce(np.maximum, corners), low.dtype)
    for operand in operands:
        if operand.is_float:
            result = result.open_where(operand.is_open)
    return result


def combine(function: Callable[..., Array], *operands: Bounded) -> Bounded:
    """For a function that only moves the elements of several tensors."""
    low, high = function(*(x.low for x in operands)), function(*(x.high for x in operands))
    return Bounded(low, high, operands[0].dtype)


def whole(real: Bounded, dtype: DType) -> Bounded:
    """The integers within the bounds. Any will do where they do not fit the type."""
    low, high = np.ceil(real.low), np.floor(real.high)
    least, most = limits(dtype)
    fits = (low >= least) & (high <= most) & (real.magnitude < EXACT_INTEGERS)
    low, high = (np.where(fits, end, 0).astype(dtype) for end in (low, high))
    return Bounded(low, high, dtype).open_where(~fits)


def wrapping(exact: Callable[..., Array], bound: Callable[..., Bounded], *xs: Bounded) -> Bounded:
    """An operation on integers: `exact` if they are all known, and else its `bound` on reals."""
    if all(x.is_known.all() for x in xs):
        return Bounded.of(np.asarray(exact(*(x.low for x in xs))).astype(xs[0].dtype))
    return whole(bound(*(x.real() for x in xs)), xs[0].dtype)


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)


def _summation_error(terms: int, dtype: DType) -> float:
    """Relative to the sum of the magnitudes. In float64, the reference errs as much."""
    return terms * (2.0**-52 if dtype == F64 else 2.0**-24)


def summed(x: Bounded, add: Callable[[Array], Array], terms: int) -> Bounded:
    """Sums of at most `terms` elements each, in any order, and not yet rounded to their type."""
    if not x.is_float:
        return wrapping(add, lambda real: summed(real, add, terms), x)
    magnitude = add(np.maximum(np.abs(_finite(x.low)), np.abs(_finite(x.high))))
    # Small multiples of 1/16 add up exactly.
    is_inexact = (add(1.0 * ((x.low != x.high) | (x.low % 0.0625 != 0))) > 0) | (magnitude > 2**19)
    error = is_inexact * _summation_error(terms, x.dtype) * magnitude
    result = between(add(x.low), add(x.high), x.dtype).widened(0, error)
    return result.open_where(magnitude > float_info(arithmetic_type(x.dtype)).max)


def contracted(contract: Callable[..., Array], terms: int, *factors: Bounded) -> Bounded:
    """Sums of `terms` products each, in any order, and not yet rounded to their type."""
    dtype = factors[0].dtype
    if not is_float(dtype):
        return wrapping(contract, functools.partial(contracted, contract, terms), *factors)
    middles = [np.where(x.is_known, x.low, _finite(x.low / 2 + x.high / 2)) for x in factors]
    outer = contract(*(_finite(x.magnitude) for x in factors))
    spread = outer - contract(*(np.abs(_finite(middle)) for middle in middles))
    info = float_info(arithmetic_type(dtype))
    rounding = _summation_error(terms + 2 * len(factors), dtype) * outer
    underflow = (outer > 0) * terms * float(info.tiny)
    middle = np.asarray(contract(*middles))
    result = Bounded(middle, middle, dtype).widened(0, np.abs(spread) + rounding + underflow)

    def meet(marks: dict[int, Array]) -> Array:
        ones = (1.0 * marks.get(i, np.ones(x.shape)) for i, x in enumerate(factors))
        return np.asarray(contract(*ones) > 0)

    for i, x in enumerate(factors):
        if (is_infinite := np.isinf(x.magnitude)).any():
            result = result.open_where(meet({i: is_infinite & ~x.is_known}))
            # The sign of an infinity times a number near zero is open.
            for j, other in enumerate(factors):
                if j != i:
                    is_near_zero = other.may_be_zero & ~other.is_known
                    result = result.open_where(meet({i: is_infinite, j: is_near_zero}))
    return result.open_where(outer > info.max)


@dataclass
class Convolved(Bounded):
    """Sums of `terms` products, which may start from a bias that later nodes add."""

    terms: int

    @staticmethod
    def with_bias(result: Bounded, terms: int) -> Convolved:
        """The bias is then one of the terms, and each addition rounds it too."""
        wide = result.widened(_summation_error(terms, result.dtype))
        return Convolved(wide.low, wide.high, result.dtype, terms)


@dataclass
class Ranking(Bounded):
    """Positions along `axis`. `is_possible[..., r, i]` says whether position i may have rank r."""

    is_possible: Array
    axis: int

    @staticmethod
    def of_largest(x: Bounded, axis: int, count: int, last_wins: bool = False) -> Ranking:
        x = x.held().move(lambda array: np.moveaxis(array, axis, -1))
        size = x.shape[-1]
        require(0 <= count <= size, "too few elements to rank")
        positions = np.arange(size)
        wins_tie = (np.greater if last_wins else np.less)(positions[:, None], positions)
        low, high = x.low[..., :, None], x.high[..., None, :]
        beats = (low > high) | ((low == high) & wins_tie)
        if x.is_float:  # ONNX does not order NaN.
            beats &= ~(np.isnan(low) | x.is_open[..., None]).any(-2, keepdims=True)
        best, worst = beats.sum(-2), size - 1 - beats.sum(-1)
        ranks = np.arange(count)[:, None]
        is_possible = (best[..., None, :] <= ranks) & (ranks <= worst[..., None, :])
        first = np.where(is_possible, positions, size).min(-1, initial=size)
        last = np.where(is_possible, positions, 0).max(-1, initial=0)
        first, last = np.moveaxis(first, -1, axis), np.moveaxis(last, -1, axis)
        return Ranking(first, last, INT64, is_possible, axis)

    def rejects(self, got: Array) -> Array:
        if (is_outside := super().rejects(got)).any() or not got.size:
            return is_outside
        chosen = np.moveaxis(got, self.axis, -1)
        is_possible = np.take_along_axis(self.is_possible, chosen[..., None], -1)[..., 0]
        repeats = (np.diff(np.sort(chosen)) == 0).any(-1, keepdims=True)
        return np.asarray(np.moveaxis(~is_possible | repeats, -1, self.axis))
