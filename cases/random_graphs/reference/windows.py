"""Convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cases.graph import Array
from cases.random_graphs.bounds import Bounded, Convolved, Ranking, limits, require
from cases.random_graphs.reference.elementwise import add, div
from cases.random_graphs.reference.layout import gather_elements, reshaped
from cases.random_graphs.reference.products import matmul
from cases.random_graphs.reference.reductions import largest, mean, per_channel


class Windows:
    """Where the windows of a node lie in an input of `shape`."""

    def __init__(
        self,
        shape: Sequence[int],
        kernel_shape: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        rank, image = len(kernel_shape), np.array(shape[2:])
        require(0 < rank == len(image), "the window does not fit the rank")
        self.strides, self.dilations = np.array(strides or [1] * rank), dilations or [1] * rank
        self.spans = (np.array(kernel_shape) - 1) * self.dilations + 1
        self.pads = np.reshape(pads or [0] * 2 * rank, (2, rank))
        if auto_pad.startswith("SAME"):
            require(image.all(), "nothing to pad")
            both = np.maximum(
                (-(-image // self.strides) - 1) * self.strides + self.spans - image, 0
            )
            self.pads = np.array([both // 2, both - both // 2])[:: -1 if "LOWER" in auto_pad else 1]
        room = image + self.pads.sum(0) - self.spans
        require((room >= 0).all(), "the window is larger than the padded input")
        last = room // self.strides
        if ceil_mode:  # A last window may be partial, but must not start in the padding.
            last = -(-room // self.strides)
            last -= last * self.strides >= image + self.pads[0]
        self.overhang = np.maximum(last * self.strides - room, 0)

    def unfold(self, array: Array, padding: Any, overhang: Any) -> Array:
        """[batch, channels, positions..., taps], with the taps of a window in one axis."""
        array = np.pad(array, [(0, 0), (0, 0), *self.pads.T], constant_values=padding)
        array = np.pad(array, [(0, n) for n in (0, 0, *self.overhang)], constant_values=overhang)
        axes = tuple(range(2, array.ndim))
        view = np.lib.stride_tricks.sliding_window_view(array, tuple(self.spans), axes)
        steps: Any = [np.s_[::step] for step in (*self.strides, *self.dilations)]
        taken: Array = view[(..., *steps)]
        return taken.reshape(*taken.shape[: array.ndim], math.prod(taken.shape[array.ndim :]))

    def taps(self, x: Bounded, fill: Any = 0) -> Bounded:
        return x.move(lambda array: self.unfold(array, fill, fill))


def conv(
    x: Bounded, weights: Bounded, bias: Bounded | None = None, group: int = 1, **geometry: Any
) -> Bounded:
    filters, channels, *window = weights.shape
    require(x.shape[1] == channels * group and filters % group == 0, "the channels do not fit")
    taps = Windows(x.shape, **{"kernel_shape": window, **geometry}).taps(x)
    batch, _, *positions, _ = taps.shape
    depth = channels * math.prod(window)
    if weights.is_float:  # Padding may be skipped, or be multiplied.
        weights = weights.open_where(~np.isfinite(weights.magnitude))
    columns = taps.move(lambda array: np.moveaxis(array, -1, 2))
    product = matmul(
        reshaped(weights, group, filters // group, depth),
        reshaped(columns, batch, group, depth, math.prod(positions)),
    )
    product = reshaped(product, batch, filters, *positions)
    result = product if bias is None else add(product, per_channel(bias, product))
    if not result.is_float:
        return result
    if bias is None:
        return Convolved(result.low, result.high, result.dtype, depth)
    return Convolved.with_bias(result, depth)


def _pooling_windows(x: Bounded, **geometry: Any) -> Windows:
    windows = Windows(x.shape, **geometry)
    require(all(x.shape[2:]) and (windows.pads < windows.spans).all(), "a window is all padding")
    return windows


def max_pool(x: Bounded, outputs: int, storage_order: int = 0, **geometry: Any) -> list[Bounded]:
    windows = _pooling_windows(x, **geometry)
    maxima = largest(windows.taps(x, limits(x.dtype)[0]), [-1], False)
    taps = windows.taps(x.held().real(), -np.inf)
    # ONNX leaves a window with a NaN, or with nothing finite, open.
    is_open = ~(largest(taps, [-1], False).low > -np.inf)
    if outputs == 1:
        return [maxima.open_where(is_open)]
    image = math.prod(x.shape[2:])
    within = np.arange(image).reshape(x.shape[2:], order="F" if storage_order else "C")
    starts = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * within.ndim) * image
    places = windows.taps(Bounded.of(starts + within))
    chosen = gather_elements(places, Ranking.of_largest(taps, -1, 1), -1)
    return [maxima.open_where(is_open), reshaped(chosen, *maxima.shape).open_where(is_open)]


def average_pool(x: Bounded, count_include_pad: int = 0, **geometry: Any) -> Bounded:
    windows = _pooling_windows(x, **geometry)
    counted = windows.unfold(np.ones(x.shape), count_include_pad, 0)
    share = mean(Bounded.of(counted).typed(x.dtype), [-1], False)
    return div(mean(windows.taps(x), [-1], False), share).open_where(share.high == 0)


OPERATORS: dict[str, Callable[..., Any]] = {
    "AveragePool": average_pool,
    "Conv": conv,
    "MaxPool": max_pool,
}
