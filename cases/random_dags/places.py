"""Steps that add scatters, and other operators that find or rearrange places."""

from __future__ import annotations

from cases.random_dags import elementwise, sizes
from cases.random_dags.builder import FLOATS, Builder, Step, Value, each, type_code
from cases.random_dags.layout import AXES, indices
from cases.random_graphs.bounds import BOOL, INT32, INT64, require


def _reduction(b: Builder) -> str | None:
    known = 5 if b.opset >= 29 else 4 if b.opset >= 18 else 2
    return b.maybe(b.pick(("add", "mul", "max", "min", "mean")[:known]), 0.7)


def scatter_elements(b: Builder) -> Value:
    op = "ScatterElements" if b.opset >= 11 else "Scatter"
    x = b.take(op, AXES)
    axis = b.axis(x.rank)
    dims = [each(min, size, b.size()) if b.chance(0.15) else size for size in x.dims]
    dims[axis] = b.size(dims) if b.chance(0.6) else x.dims[axis]
    at = indices(b, dims, [x.dims[axis]], b.pick((INT32, INT64)))
    return b.node(op, x, at, b.operand(dims, x.dtype), axis=axis, reduction=_reduction(b))


def scatter_nd(b: Builder) -> Value:
    x = b.take("ScatterND", AXES)
    depth, dims = b.between(1, x.rank), b.dims(b.pick((0, 1, 1, 2)))
    at = indices(b, [*dims, b.fixed(depth)], x.dims[:depth], INT64)
    require(b.static_sizes(at)[-1], "the rank would depend on a dynamic size")
    updates = b.operand([*dims, *x.dims[depth:]], x.dtype)
    return b.node("ScatterND", x, at, updates, reduction=_reduction(b))


def find(b: Builder) -> list[Value]:
    """The result is an output, since other steps take sizes to follow from shapes."""
    x = b.take("Compress", AXES)
    if b.chance(0.5):
        result = b.node("NonZero", elementwise.compare(b, x) if b.chance(0.7) else x)
    else:
        axis = b.axis(x.rank)
        result = b.node("Compress", x, b.operand([x.dims[axis]], BOOL), axis=b.maybe(axis, 0.8))
    b.unused.append(result.name)
    return []


def from_positions(b: Builder) -> Value:
    op = b.pick(("EyeLike", "OneHot", "OneHot", "BlackmanWindow", "HammingWindow", "HannWindow"))
    dtype = b.maybe(type_code(b.pick(FLOATS)))
    if op == "EyeLike":
        return b.node(op, b.take(op, [2]), k=b.maybe(b.between(-2, 2)), dtype=dtype)
    size = sizes.as_scalar(b, b.node("Add", sizes.count(b, 6), [2]))
    if op != "OneHot":
        return b.node(op, size, periodic=b.flag(), output_datatype=dtype)
    at = b.cast(b.take(ranks=range(1, 4)), INT64)
    return b.node(op, at, size, b.tensor([b.fixed(2)], b.dtype), axis=b.maybe(b.axis(at.rank + 1)))


def rearrange(b: Builder) -> Value:
    op = b.pick(("CenterCropPad", "DepthToSpace", "ReverseSequence", "SpaceToDepth"))
    if op == "CenterCropPad":
        x = b.take(op, AXES)
        axes = b.axes(x.rank)
        return b.node(op, x, sizes.vector(b, [b.size() for _ in axes]), axes=axes)
    if op == "ReverseSequence":
        x, time = b.take(op, AXES[1:]), b.pick((0, 1))
        limit = each(lambda n: n + 1, x.dims[time])
        lengths = indices(b, [x.dims[1 - time]], [limit], INT64, may_be_negative=False)
        return b.node(op, x, lengths, batch_axis=1 - time, time_axis=time)
    side = b.pick((1, 2, 2, 3))
    repeats = [1, side * side, 1, 1] if op == "DepthToSpace" else [1, 1, side, side]
    dims = [each(int.__mul__, size, b.fixed(n)) for size, n in zip(b.dims(4), repeats, strict=True)]
    return b.node(op, b.operand(dims, b.dtype, 0.1), blocksize=side, mode=b.maybe("CRD"))


STEPS: dict[Step, float] = {
    scatter_elements: 2,
    scatter_nd: 2,
    find: 1,
    from_positions: 1.5,
    rearrange: 1.5,
}
