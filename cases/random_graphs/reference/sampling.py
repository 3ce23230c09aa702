"""Resizing and sampling, as products with matrices of weights, and transposed convolution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cases.graph import Array
from cases.random_graphs.bounds import F32, F64, Bounded, Convolved, contracted, number, require
from cases.random_graphs.reference.elementwise import add, where
from cases.random_graphs.reference.layout import gather, reshaped, sizes
from cases.random_graphs.reference.places import known
from cases.random_graphs.reference.reductions import per_channel

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def weigh(distance: Array, mode: str, a: float = -0.75) -> Array:
    d = np.abs(distance)
    if mode.endswith("linear"):
        return np.asarray(np.maximum(1 - d, 0))
    near, far = np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def mixed(contract: Callable[..., Array], x: Bounded, weights: Array) -> Bounded:
    """Coordinates may be f32, and a weight of 0 may be multiplied or skipped."""
    size = weights.shape[-1]
    result = contracted(contract, size, x, Bounded(weights, weights, x.dtype))
    largest = x.magnitude.max(initial=0)
    return result.widened(0, 2.0**-21 * (size + 4) * largest).open_where(~np.isfinite(largest))


def locate(transform: str, size: int, count: int, scale: Any, region: Sequence[float]) -> Array:
    """In the type of `scale`."""
    real = type(scale)
    x, last, steps = np.arange(count, dtype=real), real(size - 1), real(max(count - 1, 1))
    start, end = map(real, region)
    if transform == "tf_crop_and_resize":
        return np.asarray(
            (x / steps if count > 1 else x + 0.5) * (end - start) * last + start * last
        )
    centred = (x + 0.5) / scale - 0.5
    points: dict[str, Array] = {
        "align_corners": x * last / steps,
        "asymmetric": x / scale,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + (size - count / scale) / 2,
        "pytorch_half_pixel": centred * (count > 1),
    }
    return points[transform]


def resize(x: Bounded, *lists: Bounded | None, opset: int, **given: Any) -> Bounded:
    roi, scales, wanted = (*lists, None)[:3] if opset >= 11 else (None, *lists, None)
    mode, axes = given.get("mode", "nearest"), given.get("axes") or range(x.rank)
    transform = given.get("coordinate_transformation_mode", "half_pixel")
    extents = np.array([x.shape[axis] for axis in axes])
    require(extents.all() and (mode == "nearest" or x.is_float), "not modelled")
    if wanted:
        counts = np.array(sizes(wanted))
        factors = counts / extents
    else:
        assert scales
        factors = known(scales.held())
        counts = np.floor(factors * extents).astype(int)
        require((counts == np.floor(factors.astype(F32) * extents.astype(F32))).all(), "rounding")
    require(counts.all(), "nothing is left")
    regions: Any = (
        known(roi.held()).reshape(2, -1).T if roi and roi.low.size else [(0, 1)] * len(axes)
    )

    outside: Array = np.zeros((), bool)
    for axis, size, count, scale, region in zip(
        axes, extents, counts, factors, regions, strict=True
    ):
        if scale == 1 and tuple(region) == (0, 1):
            continue
        exact, rough = (
            locate(
                transform if opset >= 11 else "asymmetric", int(size), int(count), t(scale), region
            )
            for t in (F64.type, F32.type)
        )
        if transform == "tf_crop_and_resize":
            require((np.abs(np.abs(2 * exact - size + 1) - size + 1) > 1e-3).all(), "rounding")
            line = (count, *[1] * (x.rank - 1 - axis % x.rank))
            outside = outside | ((exact < 0) | (exact > size - 1)).reshape(line)
        if mode == "nearest":
            legacy = "ceil" if scale < 1 else "floor"
            pick = ROUNDINGS[
                given.get("nearest_mode", "round_prefer_floor") if opset >= 11 else legacy
            ]
            is_short = (exact == rough) & (scale == F32.type(scale))
            require((is_short | (pick(exact - 1e-3) == pick(exact + 1e-3))).all(), "rounding")
            x = gather(x, Bounded.of(pick(exact).clip(0, size - 1).astype(int)), axis)
            continue
        narrowing = min(scale, 1) if given.get("antialias") else 1
        taps = np.arange(-4 * size - 4, 5 * size + 4)
        weights = weigh(
            (taps - exact[:, None]) * narrowing, mode, given.get("cubic_coeff_a", -0.75)
        )
        if given.get("exclude_outside"):
            weights *= (taps >= 0) & (taps < size)
        require((weights.sum(1) > 0.1).all(), "a point has no taps")
        matrix = weights @ np.eye(size)[taps.clip(0, size - 1)] / weights.sum(1, keepdims=True)

        def along(array: Array, rows: Array, axis: int = axis) -> Array:
            return np.moveaxis(np.tensordot(rows, array, (1, axis)), 0, axis)

        x = mixed(along, x, matrix).rounded()
    return where(Bounded.of(outside), number(given.get("extrapolation_value", 0), x), x)


def grid_sample(
    x: Bounded,
    grid: Bounded,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Bounded:
    batch, channels, *image = x.shape
    require(all(image) and x.is_float, "not modelled")
    points = known(grid).reshape(batch, math.prod(grid.shape[1:-1]), len(image))
    weights = np.ones((*points.shape[:2], 1))
    for size, coordinates in zip(image, np.moveaxis(points, -1, 0)[::-1], strict=True):
        at = (coordinates[..., None] + 1) / 2 * (size - align_corners) - (1 - align_corners) / 2
        margin = size + 4
        taps = np.arange(-margin, size + margin)
        require((np.abs(coordinates) < 2).all(), "not modelled")
        if mode == "nearest":
            require((np.abs(at % 1 - 0.5) > 1e-3).all(), "rounding")
        own = 1.0 * (taps == np.rint(at)) if mode == "nearest" else weigh(taps - at, mode)
        mirror = "reflect" if align_corners else "symmetric"
        how: Any = {"zeros": "constant", "border": "edge", "reflection": mirror}[padding_mode]
        own = own @ np.pad(np.eye(size), [(margin, margin), (0, 0)], how)
        weights = (weights[..., None] * own[..., None, :]).reshape(
            *points.shape[:2], weights.shape[-1] * size
        )
    images = reshaped(x, batch, channels, math.prod(image))
    samples = mixed(functools.partial(np.einsum, "ncp,nmp->ncm"), images, weights)
    return reshaped(samples.rounded(), batch, channels, *grid.shape[1:-1])


def affine_grid(theta: Bounded, size: Bounded, align_corners: int = 0) -> Bounded:
    _, _, *image = sizes(size)
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / max(n, 1)) for n in image]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(image)], -1)
    return mixed(functools.partial(np.einsum, "nij,...j->n...i"), theta, points).rounded()


def conv_transpose(
    x: Bounded, weights: Bounded, bias: Bounded | None = None, group: int = 1, **given: Any
) -> Bounded:
    channels, outputs, *window = weights.shape
    batch, rank, image = x.shape[0], len(window), np.array(x.shape[2:])
    require(x.shape[1] == channels and channels % group == 0 and image.all(), "they do not fit")
    strides, dilations = (np.array(given.get(n, [1] * rank)) for n in ("strides", "dilations"))
    reach = (image - 1) * strides + 1
    whole = reach + (np.array(window) - 1) * dilations + given.get("output_padding", 0)
    before, after = np.reshape(given.get("pads", [0] * 2 * rank), (2, rank))
    if (mode := given.get("auto_pad", "NOTSET")).startswith("SAME"):
        both = whole - image * strides
        require((both >= 0).all(), "ONNX's text and its inference disagree")
        before, after = [both // 2, both - both // 2][:: 1 if mode == "SAME_UPPER" else -1]
    require((whole - before - after > 0).all(), "nothing is left")

    def spread(signal: Array, filters: Array) -> Array:
        result: Any = np.zeros((batch, group, outputs, *whole))
        signal = signal.reshape(batch, group, channels // group, *image)
        for tap in np.ndindex(*window):
            matrix = filters[(..., *tap)].reshape(group, channels // group, outputs)
            places = map(slice, tap * dilations, tap * dilations + reach, strides)
            result[(..., *places)] += np.einsum("ngc...,gco->ngo...", signal, matrix)
        result = result.reshape(batch, group * outputs, *whole)
        return np.asarray(result[(..., *map(slice, before, whole - after))])

    require(np.isfinite(weights.magnitude).all(), "padding may be multiplied")
    depth = channels // group * math.prod(window)
    result = contracted(spread, depth, x, weights).rounded()
    return Convolved.with_bias(add(result, per_channel(bias, result)) if bias else result, depth)


OPERATORS: dict[str, Callable[..., Any]] = {
    "AffineGrid": affine_grid,
    "ConvTranspose": conv_transpose,
    "GridSample": grid_sample,
    "Resize": resize,
    "Upsample": resize,
}
