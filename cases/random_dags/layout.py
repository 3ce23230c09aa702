"""Steps that make tensors from shapes, change shapes, and select or join elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from onnx import numpy_helper

from cases.random_dags import sizes
from cases.random_dags.builder import (
    MAX_RANK,
    Builder,
    Size,
    Step,
    Value,
    allowed_types,
    each,
)
from cases.random_dags.sizes import Term
from cases.random_graphs.bounds import INT32, INT64, DType, is_float, require

AXES = range(1, MAX_RANK + 1)
END = np.iinfo(np.int64).max


def _product(b: Builder, dims: Sequence[Size]) -> Size:
    return each(lambda *shape: math.prod(shape), b.fixed(1), *dims)


def _regrouped(b: Builder, dims: Sequence[Size]) -> list[Size]:
    """Other sizes with the same product."""
    result = list(dims)
    for _ in range(b.pick((1, 1, 2, 3))):
        at, change = b.between(0, len(result)), b.rng.random()
        if change < 0.4:
            end = at + b.pick((2, 2, 3, MAX_RANK))
            result[at:end] = [_product(b, result[at:end])]
        elif change < 0.8 and at < len(result):
            candidates = [*map(b.fixed, (2, 3, 4, 8)), *b.symbols]
            whole = result[at]
            factors = [f for f in candidates if all(each(lambda n, m: m and n % m == 0, whole, f))]
            factor = b.pick(factors or [b.fixed(1)])
            result[at : at + 1] = b.shuffled([factor, each(int.__floordiv__, whole, factor)])
        elif change < 0.9:
            result = b.shuffled(result)
        else:
            result = [size for size in result if size != b.fixed(1)]
    return result


def reshape_to(b: Builder, x: Value, dims: Sequence[Size]) -> Value:
    """Spells some sizes as 0 or -1, in every call or in some."""
    allows_zero = b.opset >= 14 and b.chance(0.35)
    terms: list[Term] = list(dims)
    for axis, (old, new) in enumerate(zip(x.dims, dims, strict=False)):
        if not allows_zero and b.chance(0.3):
            is_always = old == new and b.chance(0.8)
            copied = each(lambda n, m: 0 if n == m and b.chance(0.3) else m, old, new)
            terms[axis] = 0 if is_always else copied
    if dims and b.chance(0.45):
        axis = b.between(0, len(dims) - 1)
        terms[axis] = -1 if b.chance(0.8) else each(lambda n: b.pick((n, -1)), dims[axis])
    return b.node("Reshape", x, sizes.vector(b, terms), allowzero=1 if allows_zero else None)


def reshape(b: Builder) -> Value:
    x = b.take()
    if b.chance(0.1):
        return b.node("Reshape", x, sizes.vector(b, b.shuffled([sizes.computed(b), -1])))
    return reshape_to(b, x, _regrouped(b, x.dims))


def flatten(b: Builder) -> Value:
    x = b.take("Flatten")
    return b.node("Flatten", x, axis=b.between(-x.rank if b.opset >= 11 else 0, x.rank))


def squeeze(b: Builder) -> Value:
    x = b.take(fits=lambda value: b.fixed(1) in value.dims)
    if b.chance(0.2):
        require(all(b.static_sizes(x)), "without axes, the sizes must be static")
        return b.node("Squeeze", x)
    ones = [b.spell_axis(axis, x.rank) for axis, size in enumerate(x.dims) if size == b.fixed(1)]
    return b.node("Squeeze", x, axes=sizes.setting(b, b.shuffled(ones)[: b.between(1, len(ones))]))


def unsqueeze(b: Builder) -> Value:
    x = b.take(ranks=range(MAX_RANK))
    rank = min(x.rank + b.pick((1, 1, 2)), MAX_RANK)
    axes = [b.spell_axis(axis, rank) for axis in b.shuffled(range(rank))[: rank - x.rank]]
    return b.node("Unsqueeze", x, axes=sizes.setting(b, axes))


def transpose(b: Builder) -> Value:
    x = b.take(ranks=AXES if b.chance(0.1) else AXES[1:])
    return b.node("Transpose", x, perm=b.maybe(b.shuffled(range(x.rank)), 0.9))


def expand(b: Builder) -> Value:
    x = b.take("Expand")
    if b.chance(0.3):
        return b.node("Expand", x, b.node("Shape", b.partner(x)))
    terms: list[Term] = []
    for size in x.dims:
        if size == b.fixed(1) and b.chance(0.3):
            terms.append(sizes.count(b, 6))
        else:
            grown = each(lambda n, m: m if n == 1 else n, size, b.size(x.dims))
            terms.append(b.sometimes_one(grown if size == b.fixed(1) or b.chance(0.3) else size))
    if b.chance(0.4):
        terms.insert(0, sizes.count(b, 6) if b.chance(0.4) else b.size(x.dims))
    elif b.chance(0.2):
        terms = terms[1:]
    return b.node("Expand", x, sizes.vector(b, terms))


def tile(b: Builder) -> Value:
    x = b.take("Tile")
    repeats = [sizes.count(b, 3) if b.chance(0.15) else b.pick((1, 1, 1, 2, 2, 3)) for _ in x.dims]
    return b.node("Tile", x, sizes.vector(b, repeats))


def filled(b: Builder) -> Value:
    dims: list[Term] = list(b.pick(b.values).dims)
    if b.chance(0.4):
        dims[: b.between(0, len(dims))] = [sizes.count(b, 9)]
    dtype = b.type_among(allowed_types("ConstantOfShape", b.opset, of="outputs"))
    value = numpy_helper.from_array(np.array([b.pick((0, 1, 3))], dtype))
    return b.node("ConstantOfShape", sizes.vector(b, dims), value=b.maybe(value, 0.8))


def count_range(b: Builder) -> Value:
    dtype = INT64 if b.chance(0.6) else b.pick(allowed_types("Range", b.opset))

    def bound(is_computed: bool, *choices: float) -> Value:
        if is_computed:
            return b.cast(sizes.as_scalar(b, sizes.computed(b)), dtype)
        return b.constant(b.pick(choices), dtype)

    ends = [bound(b.chance(0.2), 0, 0, 0, 1, -2, 0.5), bound(b.chance(0.8), 3, 7, 4.5)]
    step = bound(b.chance(0.08), 1, 1, 1, 2, 3, *((0.5, 1.5, 0.3) if is_float(dtype) else ()))
    if b.chance(0.2):
        ends, step = ends[::-1], b.node("Neg", step)
    return b.node("Range", *ends, step)


def shape(b: Builder) -> Value:
    """Nothing but its shape may be left of a value."""
    x = b.take()
    if b.chance(0.5):
        return sizes.computed(b) if b.chance(0.7) else b.node("Size", x)
    return b.node("Shape", x, start=b.maybe(b.between(-6, 3)), end=b.maybe(b.between(-3, 6), 0.3))


def concat(b: Builder) -> Value:
    x = b.take("Concat", AXES)
    axis, parts = b.axis(x.rank), [x]
    for _ in range(b.pick((0, 1, 1, 1, 1, 2, 2, 4))):
        dims = list(x.dims)
        if b.chance(0.5):
            dims[axis] = b.size(x.dims)
        parts.append(b.operand(dims, x.dtype, constant=0.3))
    return b.node("Concat", *b.shuffled(parts), axis=axis)


def _index_type(b: Builder) -> DType:
    return INT32 if b.chance(0.2) else INT64


def indices(
    b: Builder,
    dims: Sequence[Size],
    limits: Sequence[Size],
    dtype: DType,
    may_be_negative: bool = True,
) -> Value:
    """With several `limits`, the last axis has an index below each."""
    is_negative = may_be_negative and b.opset >= 11 and b.chance(0.4)

    def fill(shape: tuple[int, ...], call: int) -> np.typing.ArrayLike:
        most = np.maximum([size[call] if call else min(size) for size in limits], 1).squeeze()
        return b.rng.integers(-most * is_negative, most, shape)

    return b.tensor(dims, dtype, fill)


def gather_scalar(b: Builder, x: Value | None = None) -> Value:
    x = x or b.take("Gather", AXES)
    axis = b.axis(x.rank)
    if b.chance(0.15):
        last = b.node("Sub", sizes.read(b, x, axis), [1])
        return b.node("Gather", x, sizes.as_scalar(b, last), axis=axis)
    return b.node("Gather", x, indices(b, (), [x.dims[axis]], _index_type(b)), axis=axis)


def gather(b: Builder) -> Value:
    x = b.take("Gather", AXES)
    axis = b.axis(x.rank)
    if b.chance(0.25):  # From earlier values, brought into range.
        at = b.node("Mod", b.cast(b.take(ranks=range(3)), INT64), sizes.read(b, x, axis))
    elif b.chance(0.15):
        at = b.node("Range", 0, sizes.as_scalar(b, sizes.read(b, x, axis)), b.pick((1, 2)))
    else:
        dims = [x.dims[axis]] if b.chance(0.3) else b.dims(b.pick((1, 1, 2)))
        at = indices(b, dims, [x.dims[axis]], _index_type(b))
    return b.node("Gather", x, at, axis=axis)


def gather_elements(b: Builder) -> Value:
    x = b.take("GatherElements", AXES)
    axis = b.axis(x.rank)
    if b.chance(0.2):
        return b.node("GatherElements", x, b.node("ArgMax", x, axis=axis), axis=axis)
    dims = [each(min, size, b.size()) if b.chance(0.2) else size for size in x.dims]
    dims[axis] = b.size(dims) if b.chance(0.6) else x.dims[axis]
    return b.node("GatherElements", x, indices(b, dims, [x.dims[axis]], _index_type(b)), axis=axis)


def gather_nd(b: Builder) -> Value:
    x = b.take("GatherND", AXES)
    batches = b.between(0, x.rank - 1) if b.opset >= 12 and b.chance(0.4) else 0
    depth = b.between(1, x.rank - batches)
    dims = [*x.dims[:batches], *b.dims(b.pick((0, 1, 1, 2))), b.fixed(depth)]
    dtype = b.pick(allowed_types("GatherND", b.opset, 1))
    at = indices(b, dims, x.dims[batches : batches + depth], dtype)
    require(b.static_sizes(at)[-1], "the rank would depend on a dynamic size")
    return b.node("GatherND", x, at, batch_dims=batches or None)


def _span(b: Builder, size: Size) -> tuple[Term, Term, int]:
    most, kind = max(size), b.rng.random()
    if kind < 0.3:  # One row.
        start = b.pick((0, -1, b.between(0, max(most - 1, 0))))
        return start, start + 1 or END, 1
    if kind < 0.55:
        return b.pick(((1, END, 1), (0, -1, 1), (0, END, 2), (1, END, 2), (-1, -END - 1, -1)))

    def bound(*far: int) -> Term:
        if b.chance(0.25):
            return sizes.computed(b)
        return b.pick(far) if b.chance(0.35) else b.between(-most - 2, most + 2)

    if b.chance(0.75):
        return bound(0, 0, 1, -END), bound(END, 2**31 - 1, most), b.pick((1, 1, 1, 2, 3))
    return bound(END, -1), bound(-END - 1, -END, 0), b.pick((-1, -1, -2, -3))


def slice_axes(b: Builder, x: Value | None = None) -> Value:
    x = x or b.take("Slice", AXES)
    axes = b.axes(x.rank)
    starts, ends, steps = zip(*(_span(b, x.dims[axis]) for axis in axes), strict=True)
    given = {
        "starts": sizes.vector(b, starts),
        "ends": sizes.vector(b, ends),
        "axes": None
        if axes == list(range(len(axes))) and b.chance(0.5)
        else sizes.setting(b, axes),
        "steps": None if set(steps) == {1} and b.chance(0.7) else sizes.setting(b, steps),
    }
    if b.chance(0.04):
        given["steps"] = sizes.vector(b, [b.node("Add", sizes.count(b, 2), [1]), *steps[1:]])
        b.may_need_shapes = True
    return b.node("Slice", x, **given)


def split(b: Builder, x: Value | None = None) -> list[Value]:
    x = x or b.take("Split", AXES)
    axis, parts = b.axis(x.rank), b.pick((1, 2, 2, 2, 3, 3))
    if b.chance(0.4):
        return b.nodes("Split", parts, x, axis=axis, num_outputs=parts)
    lengths: list[Term] = []
    rest = x.dims[axis]
    for _ in range(parts - 1):
        length = b.fixed(b.between(0, min(rest))) if b.chance(0.6) else each(lambda n: n // 2, rest)
        lengths.append(length)
        rest = each(int.__sub__, rest, length)
    return b.nodes(
        "Split", parts, x, axis=axis, split=sizes.vector(b, b.shuffled([*lengths, rest]))
    )


def part_of(b: Builder, x: Value) -> Value:
    """A view for a product or a reduction to read through."""
    kind = b.rng.random()
    if kind < 0.4:
        return slice_axes(b, x)
    if kind < 0.65:
        return gather_scalar(b, x)
    if kind < 0.85:
        parts = b.shuffled(split(b, x))
        b.values += parts[1:]
        return parts[0]
    return b.node("Transpose", x, perm=b.shuffled(range(x.rank)))


def take_or_part(b: Builder, op: str, ranks: Sequence[int] = AXES) -> Value:
    x = b.take(op, ranks)
    if x.rank and b.chance(0.4):
        x = part_of(b, x)
        require(x.rank in ranks, "too few axes are left")
    return x


def pad(b: Builder) -> Value:
    x = b.take("Pad", AXES)
    axes = b.axes(x.rank) if b.opset >= 18 and b.chance(0.4) else None
    count = len(axes or x.dims)

    def width() -> Term:
        if b.chance(0.1):
            return sizes.count(b, 4) if b.chance(0.7) else sizes.computed(b)
        return b.pick((0, 0, 1, 1, 2, 3, -1)) if b.chance(1.5 / count) else 0

    modes = (None, None, "constant", "edge", "reflect", "wrap" if b.opset >= 19 else "edge")
    return b.node(
        "Pad",
        x,
        pads=sizes.vector(b, [width() for _ in range(2 * count)]),
        mode=b.pick(modes),
        value=b.maybe(1.5),
        constant_value=b.operand((), x.dtype, constant=0.8) if b.chance(0.5) else None,
        axes=axes,
    )


def trilu(b: Builder) -> Value:
    x = b.take("Trilu", AXES[1:])
    k: Value | int | None = b.maybe(b.between(-3, 3))
    if b.chance(0.4):
        k = sizes.as_scalar(b, sizes.computed(b)) if b.chance(0.5) else b.operand((), INT64, 0)
    return b.node("Trilu", x, k, upper=b.flag())


STEPS: dict[Step, float] = {
    reshape: 8,
    flatten: 1,
    squeeze: 2.5,
    unsqueeze: 2,
    transpose: 5,
    expand: 4,
    tile: 2,
    filled: 1,
    count_range: 2,
    shape: 1.5,
    concat: 4,
    gather_scalar: 3,
    gather: 3,
    gather_elements: 1.5,
    gather_nd: 1.5,
    slice_axes: 6,
    split: 3,
    pad: 3.5,
    trilu: 1.5,
}
