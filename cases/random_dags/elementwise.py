"""Steps that add elementwise operators."""

from __future__ import annotations

import numpy as np

from cases.random_dags import sizes
from cases.random_dags.builder import TYPES, Builder, Step, Value, allowed_types, type_code
from cases.random_graphs.bounds import BOOL, F32, is_float

SMOOTH = ("Abs", "Neg", "Relu", "Exp", "Erf", "Tanh", "Sigmoid", "Softplus", "Sin", "Cos")
JUMPING = ("Ceil", "Floor", "Round", "Sign", "IsNaN")
COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def unary(b: Builder) -> Value:
    op = b.pick((*SMOOTH, *JUMPING, "Abs", "Neg", "Relu", "Identity", "Reciprocal", "Sqrt", "Log"))
    x = b.take(op)
    return b.node(op, b.node("Abs", x) if op in ("Sqrt", "Log") and b.chance(0.7) else x)


def activation(b: Builder) -> Value:
    op = b.pick(("Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Swish", "IsInf"))
    return b.node(
        op,
        b.take(op),
        alpha=b.pick((None, 0.5, 1.0, 1.7, -0.3)),
        beta=b.maybe(0.25),
        approximate=b.pick((None, "none", "tanh")),
        detect_negative=b.flag(),
        detect_positive=b.flag(),
    )


def binary(b: Builder) -> Value:
    op = b.pick(("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Sub", "Div", "Div", "Mod"))
    x = b.take(op)
    fmod = 1 if is_float(x.dtype) and b.opset < 28 else b.flag()
    return b.node(op, *b.shuffled([x, b.partner(x)]), fmod=fmod)


def variadic(b: Builder) -> Value:
    op = b.pick(("Max", "Min", "Sum"))
    x = b.take(op)
    return b.node(op, *b.shuffled([x, *(b.partner(x) for _ in range(b.pick((0, 1, 1, 1, 2, 3))))]))


def power(b: Builder) -> Value:
    x = b.take("Pow")
    dtype = b.pick(allowed_types("Pow", b.opset, 1)) if b.chance(0.25) else x.dtype
    if b.chance(0.3):
        return b.node("Pow", b.node("Abs", x) if b.chance(0.7) else x, b.partner(x, dtype))
    exponents = (0, 1, 2, 2, 3, 4, *((0.5, -0.5, -1, -2, 1.5) if is_float(dtype) else ()))
    return b.node("Pow", x, b.constant(b.pick(exponents), dtype))


def compare(b: Builder, x: Value | None = None) -> Value:
    op = b.pick(COMPARISONS)
    x = x or b.take(op)
    return b.node(op, *b.shuffled([x, b.partner(x)]))


def logical(b: Builder) -> Value:
    op = b.pick(("And", "Or", "Xor", "Not"))
    x = compare(b) if b.chance(0.5) else b.take(op)
    return b.node(op, x) if op == "Not" else b.node(op, *b.shuffled([x, b.partner(x)]))


def where(b: Builder) -> Value:
    x = b.take()
    condition = compare(b, x) if b.chance(0.5) else b.partner(x, BOOL)
    return b.node("Where", condition, *b.shuffled([x, b.partner(x)]))


def clip(b: Builder) -> Value:
    x = b.take("Clip")
    if b.opset < 11:
        return b.node("Clip", x, min=b.pick((-1.0, 0.0, 0.3)), max=b.pick((0.5, 6.0)))
    low, high = (b.scalar(x.dtype) if b.chance(0.7) else b.operand((), x.dtype) for _ in range(2))
    return b.node("Clip", x, b.maybe(low, 0.8), b.maybe(high, 0.8))


def cast(b: Builder) -> Value:
    x = b.take()
    if b.chance(0.2):
        return b.node("CastLike", x, b.pick(b.values))
    result = b.node("Cast", x, to=type_code(b.pick(TYPES)))
    return b.cast(result, x.dtype) if b.chance(0.3) else result


def dropout(b: Builder) -> list[Value]:
    x = b.take("Dropout")
    ratio = b.constant(0.5, F32) if b.opset >= 12 else 0.5
    training = b.maybe(b.constant(np.False_))
    # Before opset 12, nothing says what the mask holds.
    results = b.pick((1, 2)) if b.opset >= 12 else 1
    return b.nodes("Dropout", results, x, ratio=b.maybe(ratio), training_mode=training)


def with_size(b: Builder) -> Value:
    """Computes with a size, as a mean that is spelled out does."""
    op = b.pick(("Add", "Mul", "Div", "Sub", "Max", "Less"))
    x = b.take(op)
    size = sizes.computed(b)
    return b.node(op, x, b.cast(sizes.as_scalar(b, size) if b.chance(0.5) else size, x.dtype))


STEPS: dict[Step, float] = {
    unary: 9,
    activation: 3,
    binary: 12,
    variadic: 3,
    power: 2,
    compare: 2,
    logical: 1.5,
    where: 3,
    clip: 1.5,
    cast: 4,
    dropout: 0.5,
    with_size: 1.5,
}
