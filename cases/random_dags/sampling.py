"""Steps that add resizing, sampling and transposed convolution."""

from __future__ import annotations

from typing import Any

from cases.random_dags import sizes, windows
from cases.random_dags.builder import Builder, Step, Value
from cases.random_dags.layout import AXES
from cases.random_graphs.bounds import F32, require
from cases.random_graphs.reference.sampling import ROUNDINGS

TRANSFORMS = (None, "align_corners", "asymmetric", "pytorch_half_pixel", "tf_crop_and_resize")


def resize(b: Builder) -> Value:
    op = "Resize" if b.opset >= 10 else "Upsample"
    x = b.take(op, AXES)
    changed = [axis % x.rank for axis in b.axes(x.rank)[:2]]
    axes = changed if b.opset >= 18 and b.chance(0.4) else None
    listed = axes or range(x.rank)
    mode = b.pick((None, "linear", "cubic" if b.opset >= 11 else "linear"))
    transform = b.pick((*TRANSFORMS, "half_pixel_symmetric" if b.opset >= 19 else None))
    given: dict[str, Any] = {"roi": b.constant([], F32) if 11 <= b.opset < 13 else None}
    if transform == "tf_crop_and_resize":
        starts = [b.pick((-0.21, 0.13)) if axis in changed else 0 for axis in listed]
        ends = [b.pick((0.77, 1.19)) if axis in changed else 1 for axis in listed]
        given = {"roi": b.constant(starts + ends, F32), "extrapolation_value": b.maybe(7.0)}
    if b.opset >= 13 and b.chance(0.5):
        given["sizes"] = sizes.vector(b, [b.size() if a in changed else x.dims[a] for a in listed])
    else:
        choices = (1.5, 2, 2, 2.25, 3, *((0.5, 0.6) if op == "Resize" else ()))
        given["scales"] = b.constant([b.pick(choices) if a in changed else 1 for a in listed], F32)
    if mode:
        given |= {"antialias": b.maybe(1, 0.3), "exclude_outside": b.maybe(1, 0.3)}
    given |= {"nearest_mode": b.maybe(b.pick([*ROUNDINGS])), "cubic_coeff_a": b.maybe(-0.5)}
    return b.node(op, x, mode=mode, axes=axes, coordinate_transformation_mode=transform, **given)


def grid_sample(b: Builder) -> Value:
    x = b.take("GridSample", windows.IMAGE_RANKS if b.opset >= 20 else [4])
    dims = [x.dims[0], *b.dims(x.rank - 2), b.fixed(x.rank - 2)]
    grid = b.tensor(dims, F32, lambda shape, _: b.rng.uniform(-1.5, 1.5, shape), 0.3)
    mode = b.pick(("linear", "cubic", "nearest"))
    mode = "bi" + mode if b.opset < 20 and mode != "nearest" else mode
    padding = b.pick((None, "border", "reflection"))
    return b.node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=b.flag())


def affine_grid(b: Builder) -> Value:
    rank, batch = b.pick((2, 3)), b.size()
    theta = b.operand([batch, b.fixed(rank), b.fixed(rank + 1)], F32)
    size = sizes.vector(b, [batch, 1, *(b.between(2, 5) for _ in range(rank))])
    return b.node("AffineGrid", theta, size, align_corners=b.flag())


def conv_transpose(b: Builder) -> Value:
    x = windows.image(b, "ConvTranspose")
    channels, image = x.dims[1][0], x.dims[2:]
    group = b.pick([1, 1, *(n for n in (2, 3, channels) if channels % n == 0)])
    outputs, strides = b.pick((1, 2, 3, 8)), [b.pick((1, 2, 2, 3, 4)) for _ in image]
    require(sum(stride > 1 for stride in strides) < 3, "it would compile slowly")
    shape = (channels, outputs, *(b.between(1, 4) for _ in image))
    weights = b.tensor([*map(b.fixed, shape)], x.dtype, constant=0.8, static=range(x.rank))
    bias = b.maybe(b.operand([b.fixed(outputs * group)], x.dtype, constant=0.8))
    given: dict[str, Any] = {"auto_pad": b.pick(("SAME_UPPER", "SAME_LOWER", "VALID"))}
    if b.chance(0.8):
        given = {
            "pads": b.maybe([b.pick((0, 0, 1, 2)) for _ in image * 2], 0.7),
            "output_padding": b.maybe([b.between(0, stride - 1) for stride in strides], 0.3),
        }
    dilations = b.maybe([b.between(1, 3) for _ in image], 0.25)
    given |= {"group": group, "strides": strides, "dilations": dilations}
    return b.node("ConvTranspose", x, weights, bias, **given)


STEPS: dict[Step, float] = {resize: 3, grid_sample: 1.5, affine_grid: 0.5, conv_transpose: 2}
