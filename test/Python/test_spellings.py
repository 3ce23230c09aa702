"""Each spelling of a formula is recognised, and computes what the mathematics says."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from cases.check import check
from cases.graph import Graph

SHAPE = (3, 5, 37)
EPSILON = 0.125
every_type = pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])


def spellings(table):
    return pytest.mark.parametrize("spell", table.values(), ids=table.keys())


def mean(g, x):
    return g.ReduceMean(x, axes=[-1])


def widen(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


def narrow(g, x):
    return g.Cast(x, to=helper.np_dtype_to_tensor_dtype(g.dtype))


def variance(g, d):
    return g.Add(mean(g, g.Mul(d, d)), EPSILON)


def run(g, result, exact, kind):
    """The names of the rules that made the one kernel."""
    model = check(g.returns(result, kernels=[kind], known=[exact.astype(g.dtype)]))
    assert model.report()["missed"] == []
    return " ".join(model.report()["kernels"][0]["rules"])


def exact_norm(d, scale):
    return d / np.sqrt((d * d).mean(-1, keepdims=True) + EPSILON) * scale.astype(np.float64)


def deviation_in_f32(g, d, scale):
    wide = g.Add(mean(g, g.Pow(widen(g, d), np.float32(2))), np.float32(EPSILON))
    return g.Div(g.Mul(scale, d), narrow(g, g.Sqrt(wide)))


NORMS = {
    "division": lambda g, d, s: g.Mul(g.Div(d, g.Sqrt(variance(g, d))), s),
    "reciprocal": lambda g, d, s: g.Mul(s, g.Mul(g.Reciprocal(g.Sqrt(variance(g, d))), d)),
    "power": lambda g, d, s: g.Mul(g.Mul(d, s), g.Pow(variance(g, d), -0.5)),
    "scale_over_deviation": lambda g, d, s: g.Mul(d, g.Div(s, g.Sqrt(variance(g, d)))),
    "deviation_in_f32": deviation_in_f32,
}


@every_type
@spellings(NORMS)
def test_rms_norm(spell, dtype):
    g = Graph(dtype=dtype)
    x, scale = g.normal(*SHAPE), g.normal(SHAPE[-1])
    result = spell(g, g.input("x", x), scale)
    run(g, result, exact_norm(x.astype(np.float64), scale), "rms_norm")


def centred_then(norm):
    return lambda g, x, scale, shift: g.Add(shift, norm(g, g.Sub(x, mean(g, x)), scale))


def keras(g, x, scale, shift):
    factor = g.Mul(g.Reciprocal(g.Sqrt(variance(g, g.Sub(x, mean(g, x))))), scale)
    return g.Add(g.Mul(x, factor), g.Sub(shift, g.Mul(mean(g, x), factor)))


def moments(g, x, scale, shift):
    spread = g.Sub(mean(g, g.Mul(x, x)), g.Mul(mean(g, x), mean(g, x)))
    factor = g.Mul(g.Pow(g.Add(g.Max(spread, 0.0), EPSILON), -0.5), scale)
    return g.Add(g.Mul(g.Sub(x, mean(g, x)), factor), shift)


@every_type
@spellings({k: centred_then(v) for k, v in NORMS.items()} | {"keras": keras, "moments": moments})
def test_layer_norm(spell, dtype):
    g = Graph(dtype=dtype)
    x = (g.normal(*SHAPE) + 20).astype(dtype)
    scale, shift = g.normal(SHAPE[-1]), g.normal(SHAPE[-1])
    result = spell(g, g.input("x", x, ["batch", "length", SHAPE[-1]]), scale, shift)
    wide = x.astype(np.float64)
    exact = exact_norm(wide - wide.mean(-1, keepdims=True), scale) + shift.astype(np.float64)
    run(g, result, exact, "layer_norm")


def erf(g, x):
    return g.Erf(g.Div(x, 2**0.5))


def tanh(g, x):
    cubic = g.Add(x, g.Mul(0.044715, g.Pow(x, 3.0)))
    return g.Tanh(g.Mul(math.sqrt(2 / math.pi), cubic))


EXACT_GATES = {
    erf: np.vectorize(lambda x: math.erf(x / 2**0.5)),
    tanh: lambda x: np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
}
# Each is gelu(x) * up, where f is the erf or tanh of x.
GELUS = {
    "halved_last": lambda g, x, f, up: g.Mul(g.Mul(g.Mul(x, g.Add(f, 1.0)), 0.5), up),
    "halved_gate": lambda g, x, f, up: g.Mul(g.Mul(up, x), g.Add(0.5, g.Mul(f, 0.5))),
    "gate_first": lambda g, x, f, up: g.Div(g.Mul(g.Mul(g.Add(1.0, f), up), x), 2.0),
    "multiplied_out": lambda g, x, f, up: g.Mul(up, g.Mul(0.5, g.Add(x, g.Mul(f, x)))),
}


@every_type
@pytest.mark.parametrize("gate", EXACT_GATES)
@spellings(GELUS)
def test_gelu(spell, gate, dtype):
    g = Graph(dtype=dtype)
    x, up = g.normal(*SHAPE, scale=2), g.normal(SHAPE[-1])
    result = spell(g, g.input("x", x), gate(g, "x"), up)
    wide = x.astype(np.float64)
    exact = wide / 2 * (1 + EXACT_GATES[gate](wide)) * up.astype(np.float64)
    assert "Gelu" in run(g, result, exact, "elementwise")


SILUS = {
    "product": lambda g, x, up: g.Mul(g.Mul(g.Sigmoid(x), x), up),
    "gate_first": lambda g, x, up: g.Mul(x, g.Mul(up, g.Sigmoid(x))),
    "division": lambda g, x, up: g.Div(g.Mul(x, up), g.Add(1.0, g.Exp(g.Neg(x)))),
}


@spellings(SILUS)
def test_silu(spell):
    g = Graph()
    x, up = g.normal(*SHAPE, scale=3), g.normal(SHAPE[-1])
    exact = x / (1 + np.exp(-x.astype(np.float64))) * up
    assert "Silu" in run(g, spell(g, g.input("x", x), up), exact, "elementwise")


@pytest.mark.parametrize("axis", range(len(SHAPE)))
@spellings(
    {"division": lambda g, e, s: g.Div(e, s), "product": lambda g, e, s: g.Mul(g.Reciprocal(s), e)}
)
def test_softmax(spell, axis):
    g = Graph()
    x = g.normal(*SHAPE, scale=40)
    e = g.Exp(g.Sub(g.input("x", x), g.ReduceMax("x", axes=[axis])))
    exact = np.exp(x.astype(np.float64))
    run(g, spell(g, e, g.ReduceSum(e, [axis])), exact / exact.sum(axis, keepdims=True), "softmax")


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_keras_norm_with_a_scale_that_is_not_finite(value):
    g = Graph()
    # A scale this long is not folded.
    x, scale = g.normal(6, 1100) + np.float32(0.3), g.normal(1100)
    scale[::7] = value
    check(g.returns(keras(g, g.input("x", x), g.operand(scale), g.normal(1100))))


@pytest.mark.parametrize(("channels", "variance"), [(8, 0), (1100, 0), (1100, 1)])
def test_batch_norm_is_folded_only_if_its_scale_is_finite(channels, variance):
    g = Graph()
    x, weights = g.normal(1, 3, 2, 2), g.normal(channels, 3, 1, 1)
    scale, shift, variances = g.normal(channels), g.normal(channels), np.ones(channels, np.float32)
    variances[5] = variance
    conv = g.Conv(g.input("x", x), weights)
    y = g.BatchNormalization(conv, scale, shift, 0 * shift, variances, epsilon=0.0)
    with np.errstate(divide="ignore"):
        exact = np.einsum("nchw,oc->nhwo", x, weights[..., 0, 0]) * (scale / variances) + shift
    model = check(g.returns(y, known=[exact.transpose(0, 3, 1, 2)]), offload="none")
    assert ("ScaleWeights" in model.report()["kernels"][0]["rules"]) == (variance > 0)


def first(order, count):
    return np.argsort(order, axis=-1, kind="stable")[:, :count]


@pytest.mark.parametrize(
    ("spell", "exact", "is_removed"),
    [
        (lambda g, p: g.ArgMax(p, axis=-1), lambda p: first(-p, 1), True),
        (lambda g, p: g.ArgMax(p, axis=-1, keepdims=0), lambda p: p.argmax(-1), True),
        (lambda g, p: g.TopK(p, [1], results=2)[1], lambda p: first(-p, 1), True),
        (lambda g, p: g.TopK(p, [3], results=2)[1], lambda p: first(-p, 3), False),
        (lambda g, p: g.TopK(p, [1], largest=0, results=2)[1], lambda p: first(p, 1), False),
        (lambda g, p: g.ArgMin(p, axis=-1), lambda p: first(p, 1), False),
    ],
)
@pytest.mark.parametrize("dims", [None, ["rows", "classes"]])
def test_order_of_probabilities(spell, exact, is_removed, dims):
    g = Graph()
    rows = [[-200, -400, 0, -300], [1, 3, 2, 3], [1, np.inf, 2, 0], [1, 2, np.nan, 0]]
    x = np.float32([*rows, [-np.inf] * 4, [-np.inf, -5, -np.inf, -1]])
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(-1, keepdims=True))
    known = [exact(powers / powers.sum(-1, keepdims=True))]
    model = check(g.returns(spell(g, g.Softmax(g.input("x", x, dims))), known=known))
    assert ("softmax" not in [kernel["kind"] for kernel in model.report()["kernels"]]) == is_removed
