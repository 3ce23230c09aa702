"""Steps that add reductions, selections and normalizations."""

from __future__ import annotations

from cases.random_dags import sizes
from cases.random_dags.builder import FLOATS, MAX_RANK, Builder, Step, Value, type_code
from cases.random_dags.layout import AXES, take_or_part
from cases.random_graphs.bounds import F32, F64, INT32, INT64, DType


def reduce(b: Builder) -> Value:
    op = b.pick(("ReduceSum", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"))
    x = take_or_part(b, op, range(MAX_RANK + 1))
    axes = sizes.setting(b, b.axes(x.rank)) if b.chance(0.8) else b.maybe([], 0.2)
    result = b.node(op, x, axes=axes, keepdims=b.flag(), noop_with_empty_axes=b.maybe(1, 0.15))
    if result.rank in (0, x.rank) and b.chance(0.3):
        b.values.append(result)
        return b.node(b.pick(("Sub", "Div", "Mul", "Equal")), x, result)
    return result


def position(b: Builder) -> Value:
    op = b.pick(("ArgMax", "ArgMin"))
    x = take_or_part(b, op)
    axis = b.axis(x.rank)
    if b.chance(0.15):
        x = b.node("Softmax", x, axis=axis)
    return b.node(op, x, axis=axis, keepdims=b.flag(), select_last_index=b.flag())


def top_k(b: Builder) -> list[Value]:
    x = take_or_part(b, "TopK")
    axis = b.axis(x.rank)
    if b.chance(0.15):
        x = b.node("Softmax", x, axis=axis)
    least = min(x.dims[axis])
    count = b.between(1, max(least, 1))
    k: Value | list[int] = [count]
    if b.chance(0.25):
        k = sizes.read(b, x, axis)
        if b.chance(0.6):
            k = b.node("Min", k, [b.between(1, 4)])
        else:
            b.may_need_shapes = True
    return b.nodes("TopK", 2, x, K=k, k=count, axis=axis, largest=b.flag(), sorted=b.maybe(1))


def cumulative_sum(b: Builder) -> Value:
    x = take_or_part(b, "CumSum")
    axis = b.constant(b.axis(x.rank), b.pick((INT64, INT32)))
    if b.chance(0.04):
        axis = sizes.as_scalar(b, sizes.count(b, x.rank - 1))
        b.may_need_shapes = True
    return b.node("CumSum", x, axis, exclusive=b.flag(), reverse=b.flag())


def softmax(b: Builder) -> Value:
    op = b.pick(("Softmax", "Softmax", "LogSoftmax"))
    x = take_or_part(b, op)
    axis = b.axis(x.rank)
    if b.chance(0.8):
        return b.node(op, x, axis=b.maybe(axis, 0.8))
    powers = b.node("Exp", b.node("Sub", x, b.node("ReduceMax", x, axes=[axis])))
    b.values.append(powers)
    return b.node("Div", powers, b.node("ReduceSum", powers, axes=[axis]))


def norm(b: Builder) -> list[Value]:
    op = b.pick(("LayerNormalization", "RMSNormalization"))
    x = take_or_part(b, op)
    axis = -1 if b.chance(0.6) else b.axis(x.rank)

    def parameter(dtype: DType) -> Value:
        return b.operand(x.dims[axis:], dtype) if b.chance(0.8) else b.partner(x, dtype, False)

    attributes = {"axis": axis, "epsilon": b.pick((None, 1e-3, 0.5))}
    if op == "RMSNormalization":
        stash = b.maybe(type_code(b.pick((F32, F64))), 0.2)
        return [b.node(op, x, parameter(x.dtype), stash_type=stash, **attributes)]
    parameters = [parameter(x.dtype) for _ in range(b.pick((1, 2)))]
    return b.nodes(op, b.pick((1, 1, 1, 2, 3)), x, *parameters, **attributes)


def norm_in_pieces(b: Builder) -> Value:
    x = take_or_part(b, "Sqrt")
    axes = [x.rank - 1] if b.chance(0.7) else b.axes(x.rank)
    if b.chance(0.6):
        x = b.node("Sub", x, b.node("ReduceMean", x, axes=axes))
        b.values.append(x)
    variance = b.node("ReduceMean", b.node("Mul", x, x), axes=axes)
    return b.node("Div", x, b.node("Sqrt", b.node("Add", variance, b.constant(1e-3, x.dtype))))


def batch_norm(b: Builder) -> Value:
    x = b.take("BatchNormalization", AXES[1:])
    channels = x.dims[1:2]
    dtype = b.pick(FLOATS) if b.opset >= 15 and b.chance(0.2) else x.dtype
    statistics = [b.operand(channels, dtype, constant=0.9) for _ in range(3)]
    variance = b.tensor(channels, dtype, lambda shape, _: b.rng.uniform(0.1, 3, shape), 0.9)
    return b.node("BatchNormalization", x, *statistics, variance, epsilon=b.maybe(0.01))


STEPS: dict[Step, float] = {
    reduce: 11,
    position: 2.5,
    top_k: 2.5,
    cumulative_sum: 2,
    softmax: 3.5,
    norm: 4,
    norm_in_pieces: 0.7,
    batch_norm: 1,
}
