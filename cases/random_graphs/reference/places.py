"""Operators that put elements in places, find places, or compute from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cases.graph import Array
from cases.random_graphs.bounds import BOOL, F64, Bounded, apply, combine, integers, require, whole
from cases.random_graphs.reference.elementwise import add, cast, div, maximum, minimum, mul, where
from cases.random_graphs.reference.layout import (
    gather,
    gather_elements,
    gather_nd,
    pad,
    reshaped,
    sizes,
)


def known(x: Bounded) -> Array:
    require(x.is_known.all(), "rounding decides a place")
    return x.low


def numbered(x: Bounded) -> Bounded:
    return Bounded.of(np.arange(x.low.size).reshape(x.shape))


def scatter(x: Bounded, places: Array, updates: Bounded, reduction: str) -> Bounded:
    """Each round applies the first update that is left for each place."""
    require(places.shape == updates.shape, "the updates do not fit")
    if reduction == "mean":
        require(x.dtype != BOOL, "booleans have no mean")
        counts = 1.0 + np.bincount(places.ravel(), minlength=x.low.size).reshape(x.shape)
        if x.is_float:
            return div(scatter(x, places, updates, "add"), Bounded(counts, counts, x.dtype))
        sums = scatter(x.real(), places, updates.real(), "add")
        return whole(apply(lambda array: np.floor(array / counts), sums), x.dtype)
    join = {"none": lambda _, new: new, "add": add, "mul": mul, "max": maximum, "min": minimum}
    if x.dtype == BOOL:
        join |= {"add": maximum, "mul": minimum}
    result, flat = reshaped(x, x.low.size), reshaped(updates, places.size)
    result, left = Bounded(result.low.copy(), result.high.copy(), x.dtype), np.arange(places.size)
    while left.size:
        targets, first = np.unique(places.ravel()[left], return_index=True)
        old, new = gather(result, Bounded.of(targets)), gather(flat, Bounded.of(left[first]))
        joined = join[reduction](old, new)
        result.low[targets], result.high[targets] = joined.low, joined.high
        left = np.delete(left, first)
    return reshaped(result, *x.shape)


def scatter_elements(
    x: Bounded, at: Bounded, updates: Bounded, axis: int = 0, reduction: str = "none"
) -> Bounded:
    return scatter(x, known(gather_elements(numbered(x), at, axis)), updates, reduction)


def scatter_nd(x: Bounded, at: Bounded, updates: Bounded, reduction: str = "none") -> Bounded:
    return scatter(x, known(gather_nd(numbered(x), at)), updates, reduction)


def compress(x: Bounded, condition: Bounded, axis: int | None = None) -> Bounded:
    return x.move(lambda array: np.compress(known(condition), array, axis))


def one_hot(at: Bounded, depth: Bounded, values: Bounded, opset: int, axis: int = -1) -> Bounded:
    (count,) = sizes(depth)
    places = np.trunc(known(at.held()).astype(F64))[..., None]
    require(np.isfinite(places).all(), "no integer")
    is_hot = (places == np.arange(count)) | ((places + count == np.arange(count)) & (opset >= 11))
    off, on = (gather(values, Bounded.of(np.array(index))) for index in (0, 1))
    return where(Bounded.of(np.moveaxis(is_hot, -1, axis)), on, off)


def eye_like(x: Bounded, k: int = 0, dtype: int | None = None) -> Bounded:
    rows, columns = x.shape
    diagonal = np.eye(rows, columns, k)
    return Bounded.of(diagonal.astype(helper.tensor_dtype_to_np_dtype(dtype) if dtype else x.dtype))


def window(
    size: Bounded, *terms: float, periodic: int = 1, output_datatype: int = TensorProto.FLOAT
) -> Bounded:
    (count,) = sizes(size)
    require(count > 1, "a window needs two ends")
    angles = 2 * np.pi * np.arange(count) / (count - 1 + periodic)
    exact = np.asarray(sum(term * np.cos(k * angles) for k, term in enumerate(terms)))
    return (
        Bounded.of(exact).widened(0, 1e-6).rounded(helper.tensor_dtype_to_np_dtype(output_datatype))
    )


def hamming(size: Bounded, opset: int, **attributes: Any) -> Bounded:
    alpha = 0.54 if opset >= 29 else 25 / 46
    return window(size, alpha, alpha - 1, **attributes)


def depth_to_space(x: Bounded, blocksize: int, mode: str = "DCR") -> Bounded:
    _, depth, rows, columns = x.shape
    require(depth % blocksize**2 == 0, "the channels do not divide")
    channels = depth // blocksize**2
    c, i, j = np.indices((channels, rows * blocksize, columns * blocksize))
    within = i % blocksize * blocksize + j % blocksize
    source = within * channels + c if mode == "DCR" else c * blocksize**2 + within
    return x.move(lambda array: array[:, source, i // blocksize, j // blocksize])


def space_to_depth(x: Bounded, blocksize: int, mode: str = "DCR") -> Bounded:
    batch, channels, rows, columns = x.shape
    require(rows % blocksize == columns % blocksize == 0, "the image does not divide")
    shape = (batch, channels * blocksize**2, rows // blocksize, columns // blocksize)
    places = depth_to_space(Bounded.of(np.arange(math.prod(shape)).reshape(shape)), blocksize, mode)
    return x.move(lambda array: array.ravel()[places.low.ravel().argsort()].reshape(shape))


def center_crop_pad(x: Bounded, shape: Bounded, axes: Any = None) -> Bounded:
    listed = list(axes or range(x.rank))
    growth = np.array(sizes(shape)) - [x.shape[axis] for axis in listed]
    before = np.trunc(growth / 2).astype(int)
    return pad(x, [*before, *(growth - before)], axes=listed)


def reverse_sequence(
    x: Bounded, lengths: Bounded, batch_axis: int = 1, time_axis: int = 0
) -> Bounded:
    def reverse(array: Array) -> Array:
        rows = np.moveaxis(array, batch_axis, 0).copy()
        for row, length in zip(rows, integers(lengths), strict=True):
            require(0 <= length <= len(row), "a length is out of range")
            row[:length] = row[:length][::-1]
        return np.moveaxis(rows, 0, batch_axis)

    return combine(reverse, x)


OPERATORS: dict[str, Callable[..., Any]] = {
    "BlackmanWindow": lambda size, **attributes: window(size, 0.42, -0.5, 0.08, **attributes),
    "CenterCropPad": center_crop_pad,
    "Compress": compress,
    "DepthToSpace": depth_to_space,
    "EyeLike": eye_like,
    "HammingWindow": hamming,
    "HannWindow": lambda size, **attributes: window(size, 0.5, -0.5, **attributes),
    "NonZero": lambda x: Bounded.of(np.argwhere(known(cast(x, BOOL))).T),
    "OneHot": one_hot,
    "ReverseSequence": reverse_sequence,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "SpaceToDepth": space_to_depth,
}
