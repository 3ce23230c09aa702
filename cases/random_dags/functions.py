"""Steps that add the rarer elementwise operators, and random ones."""

from __future__ import annotations

import onnx

from cases.random_dags.builder import FLOATS, Builder, Step, Value, type_code
from cases.random_graphs.bounds import INT64

UNBOUNDED = ("Asinh", "Atan", "Cosh", "Expm1", "Sinh", "Tan")
BOUNDED = ("Acos", "Asin", "Atanh", "Log1p")
ACTIVATIONS = ("Celu", "Elu", "Mish", "Selu", "Shrink", "Softsign", "ThresholdedRelu")


def available(b: Builder, *ops: str) -> str:
    """Those that few opsets have are likelier there."""
    present = [op for op in ops if onnx.defs.has(op, b.opset)] or [ops[0]]
    return b.pick([*present, *(op for op in present * 3 if not onnx.defs.has(op, 27))])


def function(b: Builder) -> Value:
    op = available(b, *UNBOUNDED, *BOUNDED, "Acosh")
    x = b.take(op)
    if op not in UNBOUNDED and b.chance(0.7):
        x = b.node("Cosh" if op == "Acosh" else "Softsign", x)
    return b.node(op, x)


def activation(b: Builder) -> Value:
    op = available(b, *ACTIVATIONS, "GeGLU", "Mean", "PRelu", "SwiGLU")
    x = b.take(op)
    others = []
    if op.endswith("GLU"):
        others = [b.operand(x.dims, x.dtype)]
    elif op not in ACTIVATIONS:
        others = [b.partner(x, may_grow=op == "Mean")]
    numbers = {name: b.pick((None, 0.5, 2.0)) for name in ("alpha", "bias", "gamma", "lambd")}
    return b.node(op, x, *others, approximate=b.maybe("tanh"), **numbers)


def bits(b: Builder) -> Value:
    op = available(b, "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor")
    x = b.take(op)
    others = [] if op == "BitwiseNot" else [b.partner(x)]
    return b.node(op, x, *others, direction=b.pick(("LEFT", "RIGHT")))


def noise(b: Builder) -> Value:
    op = b.pick(("RandomNormal", "RandomUniform")) + b.pick(("", "Like"))
    op = b.pick((op, op, op, op, "Bernoulli", "Multinomial"))
    seed = b.maybe(float(b.between(0, 9)))
    if op == "Multinomial":
        dtype = b.maybe(type_code(INT64))
        return b.node(op, b.take(op, [2]), sample_size=b.maybe(3), seed=seed, dtype=dtype)
    operands = [] if op in ("RandomNormal", "RandomUniform") else [b.take(op)]
    if op == "Bernoulli":
        operands = [b.node("Sigmoid", *operands)]
    shape = [b.between(1, 9) for _ in range(b.between(1, 3))]
    numbers = {"low": 1.0, "high": 1.001, "mean": 2.0, "scale": 1e-4}
    return b.node(op, *operands, shape=shape, seed=seed, dtype=type_code(b.pick(FLOATS)), **numbers)


STEPS: dict[Step, float] = {function: 3, activation: 3, bits: 1.5, noise: 1}
