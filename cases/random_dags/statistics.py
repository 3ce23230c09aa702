"""Steps that add the rarer reductions and norms, and the losses."""

from __future__ import annotations

from cases.random_dags import sizes, windows
from cases.random_dags.builder import Builder, Step, Value
from cases.random_dags.layout import AXES, indices, take_or_part
from cases.random_graphs.bounds import F32, INT32, INT64, require


def reduce(b: Builder) -> Value:
    op = "Reduce" + b.pick(("L1", "LogSum", "LogSumExp", "Prod", "Prod", "SumSquare"))
    x = take_or_part(b, op)
    x = b.node("Abs", x) if op == "ReduceLogSum" else x
    axes = b.maybe(sizes.setting(b, b.axes(x.rank)), 0.9)
    return b.node(op, x, axes=axes, keepdims=b.flag(), noop_with_empty_axes=b.maybe(1, 0.15))


def along_axis(b: Builder) -> Value:
    op = b.pick(("Hardmax", "LpNormalization", "LpNormalization", "MeanVarianceNormalization"))
    x = take_or_part(b, op)
    if op == "MeanVarianceNormalization" and b.opset < 29:
        x = b.cast(x, F32)  # ONNX's inference takes no other.
    return b.node(op, x, axis=b.axis(x.rank), axes=b.axes(x.rank), p=b.pick((None, 1, 2)))


def channel_norm(b: Builder) -> Value:
    op = b.pick(("GroupNormalization", "InstanceNormalization"))
    x = windows.image(b, op)
    require(op == "InstanceNormalization" or b.opset >= 21, "it is deprecated")
    groups = b.pick([n for n in (1, 2, 3, x.dims[1][0]) if x.dims[1][0] % n == 0])
    scale, bias = (b.operand(x.dims[1:2], x.dtype, constant=0.8) for _ in range(2))
    return b.node(op, x, scale, bias, num_groups=groups, epsilon=b.maybe(0.01))


def pool(b: Builder) -> Value:
    op = b.pick(("GlobalLpPool", "GlobalMaxPool", "LRN", "LpPool"))
    x = windows.image(b, op)
    given = windows.geometry(b, x, True, b.opset >= 18) if op == "LpPool" else {}
    return b.node(op, x, p=b.pick((None, 1, 3)), size=b.between(1, 5), alpha=b.maybe(0.5), **given)


def loss(b: Builder) -> list[Value]:
    op = b.pick(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"))
    x = b.take(op, AXES[1:])
    dims, dtype = [x.dims[0], *x.dims[2:]], b.pick((INT32, INT64))
    labels = indices(b, dims, x.dims[1:2], dtype, may_be_negative=False)
    weights = b.maybe(b.node("Abs", b.operand(x.dims[1:2], x.dtype)))
    given = {"ignore_index": b.maybe(1), "reduction": b.pick((None, "none", "sum"))}
    return b.nodes(op, b.between(1, 1 + op.startswith("Softmax")), x, labels, weights, **given)


STEPS: dict[Step, float] = {reduce: 2.5, along_axis: 1.5, channel_norm: 1.5, pool: 1.5, loss: 1}
