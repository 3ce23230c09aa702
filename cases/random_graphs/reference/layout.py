"""Operators that read shapes, or that move, select and pad elements without computing on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cases.graph import Array
from cases.random_graphs.bounds import F32, Bounded, combine, float_info, integers, number, require
from cases.random_graphs.reference.elementwise import where

# A generator that asks for more has made a mistake, and should not pay for it.
MAX_ELEMENTS = 1 << 20


def sizes(shape: Any) -> list[int]:
    listed = integers(shape)
    require(min(listed, default=0) >= 0, "a negative size")
    require(math.prod(max(size, 1) for size in listed) <= MAX_ELEMENTS, "too many elements")
    return listed


def constant(value: Bounded | None = None, **numbers: Any) -> Bounded:
    if value is not None:
        return value
    ((name, listed),) = numbers.items()
    return Bounded.of(np.array(listed, np.float32 if "float" in name else np.int64))


def broadcast(x: Bounded, shape: Any) -> Bounded:
    return x.move(lambda array: np.broadcast_to(array, shape))


def reshaped(x: Bounded, *shape: int) -> Bounded:
    return x.move(lambda array: array.reshape(shape))


def constant_of_shape(shape: Bounded, value: Bounded | None = None) -> Bounded:
    return broadcast(reshaped(value or Bounded.of(np.zeros((), F32))), sizes(shape))


def count_range(start: Bounded, limit: Bounded, delta: Bounded) -> Bounded:
    bounds = [x.held() for x in (start, limit, delta)]
    require(all(x.rank == 0 and x.is_known for x in bounds), "a range needs known scalars")
    first, last, step = (x.low.item() for x in bounds)
    require(step != 0 and abs(last - first) < MAX_ELEMENTS * abs(step), "an endless range")
    if not start.is_float:
        return Bounded.of(np.array(range(first, last, step), start.dtype))
    count = math.ceil((last - first) / step)
    require(count == np.ceil(np.float32(last - first) / np.float32(step)), "rounding decides")
    steps = np.arange(max(count, 0))
    exact = first + steps * step
    # The elements may be running sums.
    is_inexact = first % 0.0625 != 0 or step % 0.0625 != 0
    error = is_inexact * steps * float(float_info(F32).eps) * max(abs(first), abs(last))
    return Bounded(exact, exact, start.dtype).widened(0, error).rounded()


def reshape(x: Bounded, shape: Bounded, allowzero: int = 0) -> Bounded:
    asked = integers(shape)
    require(min(asked, default=0) >= -1, "a negative size")
    return reshaped(x, *(n if n or allowzero else x.shape[axis] for axis, n in enumerate(asked)))


def flatten(x: Bounded, axis: int = 1) -> Bounded:
    require(-x.rank <= axis <= x.rank, "no such axis")
    return reshaped(x, math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def squeeze(x: Bounded, axes: Any = None) -> Bounded:
    return x.move(lambda array: array.squeeze(None if axes is None else tuple(integers(axes))))


def tile(x: Bounded, repeats: Bounded) -> Bounded:
    sizes([size * count for size, count in zip(x.shape, sizes(repeats), strict=True)])
    return x.move(lambda array: np.tile(array, integers(repeats)))


def concat(*parts: Bounded, axis: int) -> Bounded:
    return combine(lambda *arrays: np.concatenate(arrays, axis), *parts)


def _select(take: Callable[[Array, Array], Array], x: Bounded, at: Bounded, size: Any) -> Bounded:
    """The element at an index that is not known is open."""
    require(((at.low >= -np.array(size)) & (at.high < size)).all(), "an index is out of range")
    first = at.low.astype(np.int64)
    result = x.move(lambda array: take(array, first))
    if at.is_known.all():
        return result
    numbers = np.arange(x.low.size).reshape(x.shape)
    return result.open_where(take(numbers, first) != take(numbers, first + ~at.is_known))


def gather(x: Bounded, at: Bounded, axis: int = 0) -> Bounded:
    before: Any = (slice(None),) * range(x.rank)[axis]
    return _select(lambda array, index: array[(*before, index)], x, at, x.shape[axis])


def gather_elements(x: Bounded, at: Bounded, axis: int = 0) -> Bounded:
    require(at.rank == x.rank, "the ranks differ")
    others = [other for other in range(x.rank) if other != axis % x.rank]
    require(all(at.shape[other] <= x.shape[other] for other in others), "too many indices")

    def take(array: Array, index: Array) -> Array:
        grid: list[Any] = list(np.indices(index.shape))
        grid[axis] = index
        return np.asarray(array[tuple(grid)])

    return _select(take, x, at, x.shape[axis])


def gather_nd(x: Bounded, at: Bounded, batch_dims: int = 0) -> Bounded:
    depth = at.shape[-1]
    require(batch_dims < at.rank and 1 <= depth <= x.rank - batch_dims, "the indices do not fit")
    require(at.shape[:batch_dims] == x.shape[:batch_dims], "the batches differ")

    def take(array: Array, index: Array) -> Array:
        batches = np.indices(index.shape[:-1])[:batch_dims]
        return np.asarray(array[(*batches, *np.moveaxis(index, -1, 0))])

    return _select(take, x, at, x.shape[batch_dims : batch_dims + depth])


def slice_axes(x: Bounded, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Bounded:
    count = len(integers(starts))
    listed = (starts, ends, range(count) if axes is None else axes, steps or [1] * count)
    index = [slice(None)] * x.rank
    for start, end, axis, step in zip(*map(integers, listed), strict=True):
        size = x.shape[axis]
        start, end = (bound + size if bound < 0 else bound for bound in (start, end))
        # Unlike Python, ONNX starts at the first element if a backward slice starts before it.
        start = min(max(start, 0), size if step > 0 else size - 1)
        end = min(max(end, 0), size) if step > 0 else min(max(end, -1), size - 1)
        index[axis] = slice(start, None if end < 0 else end, step)
    return x.move(lambda array: array[tuple(index)])


def split(
    x: Bounded, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> list[Bounded]:
    size = x.shape[axis]
    if split is not None:
        lengths = integers(split)
    else:
        lengths = [-(-size // outputs)] * outputs
        if num_outputs:
            lengths[-1] = size - sum(lengths[:-1])
    require(sum(lengths) == size and min(lengths) >= 0, "the parts do not add up")
    ends = np.cumsum(lengths)
    return [slice_axes(x, end - n, end, axis) for end, n in zip(ends, lengths, strict=True)]


def pad(
    x: Bounded, pads: Any, value: Any = None, axes: Any = None, mode: Any = "constant"
) -> Bounded:
    fill = value if isinstance(value, Bounded) else number(value or 0, x).rounded()
    listed = integers(range(x.rank) if axes is None else axes)
    for axis, front, back in zip(listed, *np.reshape(integers(pads), (2, -1)), strict=True):
        # Negative pads crop first.
        first, end = max(-front, 0), x.shape[axis] - max(-back, 0)
        require(first <= end, "more is cropped than there is")
        widths, positions = sizes([max(front, 0), max(back, 0)]), np.arange(first, end)
        if mode != "constant":
            x = gather(x, Bounded.of(np.pad(positions, widths, mode)), axis)
            continue
        before, after = (
            broadcast(reshaped(fill), [*x.shape[:axis], width, *x.shape[axis:][1:]])
            for width in widths
        )
        x = concat(before, slice_axes(x, first, end, axis), after, axis=axis)
    return x


def trilu(x: Bounded, k: Any = None, upper: int = 1) -> Bounded:
    rows, columns = x.shape[-2:]
    diagonals = np.arange(columns) - np.arange(rows)[:, None]
    (first,) = integers(k or 0)
    is_kept = diagonals >= first if upper else diagonals <= first
    return where(Bounded.of(is_kept), x, number(0, x))


def transpose(x: Bounded, perm: Any = None) -> Bounded:
    return x.move(lambda array: array.transpose(perm))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Concat": concat,
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "Expand": lambda x, shape: broadcast(x, sizes(np.broadcast_shapes(x.shape, sizes(shape)))),
    "Flatten": flatten,
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "Pad": pad,
    "Range": count_range,
    "Reshape": reshape,
    "Shape": lambda x, start=0, end=None: Bounded.of(np.array(x.shape[start:end], np.int64)),
    "Size": lambda x: Bounded.of(np.array(x.low.size, np.int64)),
    "Slice": slice_axes,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Trilu": trilu,
    "Unsqueeze": lambda x, axes: x.move(lambda array: np.expand_dims(array, integers(axes))),
}
