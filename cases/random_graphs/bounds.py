"""Float64 arithmetic that carries a bound on the error of computing in a narrower type.

Each operation spreads its operands' errors and adds its own rounding. The bound is around the exact
result, so it also holds for code that rounds less often, or that adds in another order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from cases.graph import Array

# Sums and elementary functions are computed in f32, even for narrower types.
F32_ULP = 2.0**-23


@dataclass(frozen=True)
class Bounded:
    """A correct result lies within `error` of `exact`. Where `error` is infinite, any will do."""

    exact: Array
    error: Array
    dtype: np.dtype[Any]

    @staticmethod
    def of(array: Array) -> Bounded:
        return Bounded(array.astype(np.float64), np.zeros(array.shape), array.dtype)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype.name

    @property
    def may_be_zero(self) -> Array:
        return np.asarray((np.abs(self.exact) <= self.error) & (self.error > 0))

    def move(self, rearrange: Callable[[Array], Array]) -> Bounded:
        return Bounded(rearrange(self.exact), rearrange(self.error), self.dtype)

    def widened(self, relative: Array | float = 0, absolute: Array | float = 0) -> Bounded:
        """Infinities and NaNs stay exact."""
        extra = relative * (np.abs(self.exact) + self.error) + absolute
        error = np.where(np.isfinite(self.exact) & np.isfinite(self.error), extra, 0) + self.error
        return Bounded(self.exact, error, self.dtype)

    def unknown_where(self, condition: Array) -> Bounded:
        return Bounded(self.exact, np.where(condition, np.inf, self.error), self.dtype)

    def rounded(self, dtype: np.dtype[Any] | None = None) -> Bounded:
        """Allows one unit in the last place, underflow, and anything on overflow."""
        result = Bounded(self.exact, self.error, dtype or self.dtype)
        if not result.is_float:
            return result
        info = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
        underflow = max(float(info.smallest_subnormal), float(np.finfo(np.float32).tiny))
        result = result.widened(float(info.eps), underflow)
        largest = np.abs(result.exact) + result.error
        return result.unknown_where(np.isfinite(result.exact) & (largest > float(info.max)))

    def rejects(self, got: Array) -> Array:
        got = got.astype(np.float64)
        is_same = (got == self.exact) | (np.isnan(got) & np.isnan(self.exact))
        is_near = np.abs(got - self.exact) <= self.error
        return np.asarray(~(is_same | is_near | np.isinf(self.error)))


def apply(function: Callable[..., Array], *operands: Bounded) -> Bounded:
    """For a function that strays furthest at the ends of its operands' ranges. Does not round."""
    exact = np.asarray(function(*(x.exact for x in operands)), np.float64)
    error = np.zeros(exact.shape)
    for corner in itertools.product(*((x.exact - x.error, x.exact + x.error) for x in operands)):
        moved = np.asarray(function(*corner), np.float64)
        is_same = (moved == exact) | (np.isnan(moved) & np.isnan(exact))
        distance = np.nan_to_num(np.abs(moved - exact), nan=np.inf, posinf=np.inf)
        error = np.maximum(error, np.where(is_same, 0, distance))
    result = Bounded(exact, error, operands[-1].dtype)
    for operand in operands:
        result = result.unknown_where(np.isinf(operand.error))
    return result


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)


def total(x: Bounded, axes: tuple[int, ...], keepdims: bool) -> Bounded:
    """A sum in any order, not yet rounded to its type."""

    def add(array: Array) -> Array:
        return np.asarray(array.sum(axes, keepdims=keepdims))

    terms = int(np.prod([x.exact.shape[axis] for axis in axes]))
    magnitude = add(np.abs(_finite(x.exact)) + x.error)
    return Bounded(add(x.exact), add(x.error), x.dtype).widened(0, terms * F32_ULP / 2 * magnitude)


def matmul(a: Bounded, b: Bounded) -> Bounded:
    def meet(left: Array, right: Array) -> Array:
        return np.asarray(left.astype(np.float64) @ right.astype(np.float64) > 0)

    size_a, size_b = np.abs(_finite(a.exact)), np.abs(_finite(b.exact))
    error_a, error_b = _finite(a.error), _finite(b.error)
    spread = error_a @ (size_b + error_b) + size_a @ error_b
    rounding = (a.exact.shape[-1] + 1) * F32_ULP / 2 * (size_a @ size_b + spread)
    exact = np.asarray(a.exact @ b.exact)
    # The sign of an infinity times a number near zero is open.
    unknown = (
        meet(np.isinf(a.error), np.ones(b.exact.shape))
        | meet(np.ones(a.exact.shape), np.isinf(b.error))
        | meet(np.isinf(a.exact), b.may_be_zero)
        | meet(a.may_be_zero, np.isinf(b.exact))
    )
    product = Bounded(exact, np.zeros(exact.shape), a.dtype).widened(0, spread + rounding)
    return product.unknown_where(unknown).rounded()


@dataclass(frozen=True)
class Ranking:
    """Indices of the largest `values` along the last axis, largest first, as far as is certain."""

    values: Bounded
    count: int
    exact: Array
    dtype = np.dtype(np.int64)

    def rejects(self, got: Array) -> Array:
        exact, error = self.values.exact, self.values.error
        chosen = got.reshape(*exact.shape[:-1], self.count)
        if ((chosen < 0) | (chosen >= exact.shape[-1])).any():
            return np.ones(got.shape, bool)
        # The element at rank r may be no less than r + 1 others are sure to be.
        floors = -np.sort(error - exact)[..., : self.count]
        is_low = np.take_along_axis(exact + error, chosen, -1) < floors
        is_open = (np.isnan(exact) | np.isinf(error)).any(-1, keepdims=True)
        repeats = (np.diff(np.sort(chosen)) == 0).any(-1, keepdims=True)
        return np.asarray((is_low & ~is_open) | repeats).reshape(got.shape)
