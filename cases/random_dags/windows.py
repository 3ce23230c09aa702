"""Steps that add convolution and pooling, within the limits of docs/convolution.md."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cases.random_dags.builder import Builder, Step, Value, allowed_types
from cases.random_graphs.bounds import DType, require

IMAGE_RANKS = (3, 4, 5)


def image(b: Builder, op: str) -> Value:
    """[batch, channels, ...], with a static number of channels."""
    if any(x.rank in IMAGE_RANKS for x in b.values):
        x = b.take(op, IMAGE_RANKS)
        require(b.static_sizes(x)[1] and x.dims[1][0], "the number of channels must be static")
        return x
    batch, *extents = b.dims(b.pick((2, 3, 3, 3, 4)))
    dims = (batch, b.fixed(b.pick((1, 2, 3, 4, 6, 16))), *extents)
    return b.tensor(dims, b.type_among(allowed_types(op, b.opset)), constant=0, static=[1])


def geometry(b: Builder, x: Value, is_pooling: bool, is_dilated: bool = True) -> dict[str, Any]:
    image = x.dims[2:]
    window = [b.pick((1, 1, 2, 3, 3)) for _ in image]
    dilations = [b.pick((1, 1, 2)) for _ in image] if is_dilated and b.chance(0.25) else None
    strides = b.maybe([b.pick((1, 1, 2, 3)) for _ in image])
    given = {"kernel_shape": window, "dilations": dilations, "strides": strides}
    if b.chance(0.2):
        mode = b.pick(("SAME_UPPER", "SAME_LOWER", "VALID"))
        for stride, is_static in zip(strides or (), b.static_sizes(x)[2:], strict=False):
            require(mode == "VALID" or stride == 1 or is_static, "the size must be static")
        return given | {"auto_pad": mode}
    before, after = [], []
    for size, taps, dilation in zip(image, window, dilations or [1] * len(image), strict=True):
        most = taps - 1 if is_pooling else 2
        before.append(b.pick((0, b.between(0, most))))
        # The window must fit in every call.
        missing = (taps - 1) * dilation + 1 - min(size) - before[-1]
        after.append(max(missing, b.pick((0, b.between(0, most)))))
        require(not is_pooling or after[-1] <= most, "a pad must be smaller than the window")
    pads = before + after
    return given | {"pads": pads if any(pads) else None, "ceil_mode": b.maybe(1, 0.3)}


def filters(b: Builder, x: Value, dtype: DType) -> tuple[Value, dict[str, Any]]:
    """The weights and the attributes of a convolution."""
    channels, given = x.dims[1][0], geometry(b, x, is_pooling=False)
    group = b.pick([1, 1, *(n for n in (2, 3, channels) if channels % n == 0)])
    count = group * b.pick((1, 1, 2, 3) if group > 1 else (1, 2, 3, 5, 8, 17))
    shape: Sequence[int] = (count, channels // group, *given["kernel_shape"])
    weights = b.tensor([*map(b.fixed, shape)], dtype, constant=0.8, static=range(x.rank))
    return weights, given | {"group": group, "kernel_shape": b.maybe(given["kernel_shape"])}


def conv(b: Builder) -> Value:
    x = image(b, "Conv")
    weights, given = filters(b, x, x.dtype)
    bias = b.operand(weights.dims[:1], x.dtype, constant=0.8) if b.chance(0.6) else None
    return b.node("Conv", x, weights, bias, **given)


def pool(b: Builder) -> list[Value]:
    op = b.pick(("MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool"))
    if op == "GlobalAveragePool":
        return [b.node(op, b.take(op, IMAGE_RANKS))]
    x = image(b, op)
    given = geometry(b, x, is_pooling=True, is_dilated=b.opset >= (10 if op == "MaxPool" else 19))
    results = 2 if op == "MaxPool" and b.chance(0.25) else 1
    return b.nodes(op, results, x, count_include_pad=b.flag(), storage_order=b.flag(), **given)


STEPS: dict[Step, float] = {conv: 3.5, pool: 4}
