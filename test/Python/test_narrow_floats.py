"""What jumps sees the value that f16 or bf16 holds. NumPy rounds after each op."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import fuse_mlir
from cases.graph import Graph

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def run(g, *outputs, **options):
    return fuse_mlir.compile(g.returns(*outputs).model(), **options).run(g.feeds)


def assert_same(got, want, what=""):
    assert got.dtype == want.dtype, what
    np.testing.assert_array_equal(got.astype(np.float64), want.astype(np.float64), what)


def extremes(g):
    """Ordinary values, and those whose squares overflow and underflow."""
    limits = ml_dtypes.finfo(g.dtype)
    x = g.normal(9, 203, scale=4)
    x[0] *= g.dtype.type(np.sqrt(float(limits.max)) / 4)
    x[1] *= g.dtype.type(np.sqrt(float(limits.smallest_subnormal)) / 4)
    return x


JUMPS = {
    "equal": (lambda g, y: g.Equal(y, 3.0), lambda y: y == 3),
    "greater": (lambda g, y: g.Greater(y, 3.0), lambda y: y > 3),
    "is_inf": (lambda g, y: g.IsInf(y), np.isinf),
    "is_nan": (lambda g, y: g.IsNaN(g.Mul(y, 0.0)), lambda y: np.isnan(y * y.dtype.type(0))),
    "widen": (lambda g, y: g.Cast(y, to=TensorProto.FLOAT), lambda y: y.astype(np.float32)),
    "to_bool": (lambda g, y: g.Cast(y, to=TensorProto.BOOL), lambda y: y != 0),
    "to_integer": (
        lambda g, y: g.Cast(g.Min(y, 99.0), to=TensorProto.INT32),
        lambda y: np.minimum(y, 99).astype(np.int32),
    ),
    "floor": (lambda g, y: g.Floor(y), np.floor),
    "ceil": (lambda g, y: g.Ceil(y), np.ceil),
    "round": (lambda g, y: g.Round(y), np.rint),
    "sign": (lambda g, y: g.Sign(y), np.sign),
    "remainder": (lambda g, y: g.Mod(y, 1.0, fmod=1), lambda y: np.fmod(y, y.dtype.type(1))),
    "exponent": (lambda g, y: g.Pow(-1.0, y), lambda y: np.power(y.dtype.type(-1), y)),
    "arg_min": (lambda g, y: g.ArgMin(y, axis=0, keepdims=0), lambda y: y.argmin(0)),
    "top_k": (
        lambda g, y: g.TopK(y, [150], results=2)[1],
        lambda y: np.argsort(-y.astype(np.float32), kind="stable")[:, :150],
    ),
}


@pytest.mark.parametrize("vectorize", [True, False])
def test_jump_after_steps(dtype, vectorize):
    """Each jump has a chain of its own, so that nothing else makes a kernel store it."""
    g = Graph(opset=20, dtype=dtype)
    outputs, expected = [], []
    for name, (spell, exact) in JUMPS.items():
        x = extremes(g)
        offset = np.where(np.abs(x) > 1, np.abs(g.normal(*x.shape)), 0).astype(dtype)
        third = g.Div(g.Mul(g.input(name, x), name), 3.0)
        outputs.append(spell(g, g.Add(g.Mul(third, 0.75), offset)))
        expected.append(exact(x * x / dtype(3) * dtype(0.75) + offset))
    for name, got, want in zip(JUMPS, run(g, *outputs, vectorize=vectorize), expected, strict=True):
        assert_same(got, want, name)


ANCHORS = {
    "dense": lambda g, x: g.MatMul(x, g.normal(24, 24)),
    "matmul": lambda g, x: g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])),
    "conv": lambda g, x: g.Conv(x, g.normal(8, 19, 3)),
    "mean": lambda g, x: g.ReduceMean(x, [-1]),
    "maximum": lambda g, x: g.ReduceMax(g.Mul(x, 0.3), [-1]),
    "norm": lambda g, x: g.LayerNormalization(x, g.normal(24), g.normal(24)),
    "softmax": lambda g, x: g.Softmax(x),
    "attention": lambda g, x: g.MatMul(g.Softmax(ANCHORS["matmul"](g, x)), x),
}


@pytest.mark.parametrize("anchor", ANCHORS)
def test_cast_of_a_kernels_result(anchor, dtype):
    g = Graph(opset=20, dtype=dtype)
    y = ANCHORS[anchor](g, g.input("x", g.normal(3, 19, 24), ["batch", 19, 24]))
    (wide,) = run(g, g.Cast(y, to=TensorProto.FLOAT), offload="all")
    assert np.unique(wide).size > 20
    assert_same(wide, wide.astype(dtype).astype(np.float32))


def test_every_user_sees_one_value(dtype):
    g = Graph(opset=20, dtype=dtype)
    x = g.input("x", extremes(g))
    square = g.Mul(x, x)
    y, half, centred = run(g, square, g.Mul(square, 0.5), g.Sub(square, g.ReduceMax(square, [1])))
    assert np.isinf(y).any()
    assert_same(half, y * dtype(0.5))
    assert_same(centred, y - y.max(1, keepdims=True))


def test_norm_sees_the_sum_that_it_stores(dtype):
    g = Graph(opset=20, dtype=dtype)
    x = g.normal(3, 40)
    total = g.Add(g.input("x", x), 200.0)
    normed, y = run(g, g.LayerNormalization(total, np.ones(40, dtype)), total)
    centred = y.astype(np.float64) - y.astype(np.float64).mean(1, keepdims=True)
    exact = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(normed.astype(np.float64), exact, float(ml_dtypes.finfo(dtype).eps))


def test_guarded_attention_stays_one_kernel(dtype):
    g = Graph(opset=20, dtype=dtype)
    q, k, v = (g.input(name, g.normal(2, 16, 16)) for name in "qkv")
    weights = g.Softmax(g.MatMul(q, k))
    g.returns(g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), v))
    assert [each["kind"] for each in fuse_mlir.compile(g.model()).report()["kernels"]] == [
        "attention"
    ]


def test_arg_max_of_tied_probabilities(dtype):
    g = Graph(dtype=dtype)
    (best,) = run(g, g.ArgMax(g.Softmax(g.input("x", np.array([0, 1e-4], dtype)))))
    assert best == 0


def test_f64_is_rounded_once(dtype):
    g = Graph()
    step = float(ml_dtypes.finfo(dtype).eps)
    ties = 1 + step * np.array([0.5, 1.5])
    x = np.concatenate([ties - 1e-12, ties, ties + 1e-12, [0, 1e-300, 1e300, np.inf, np.nan]])
    exact = np.concatenate(
        [1 + step * np.array([0, 1, 0, 2, 1, 2]), [0, 0, np.inf, np.inf, np.nan]]
    )
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    (got,) = run(g, g.Cast(g.input("x", np.stack([x, -x])), to=to))
    assert_same(got, np.stack([exact, -exact]).astype(dtype))


@pytest.mark.parametrize("precision", [None, TensorProto.FLOAT])
def test_quantizer_divides_in_the_type_of_its_scale(precision, dtype):
    g = Graph(opset=23, dtype=dtype)
    x, scale = g.normal(999, scale=40), dtype(0.1)
    (got,) = run(g, g.QuantizeLinear(g.input("x", x), scale, np.int16(0), precision=precision))
    steps = x.astype(np.float32) / np.float32(scale) if precision else x / scale
    assert_same(got, np.rint(steps).astype(np.int16))


def test_a_deviation_that_makes_no_norm_divides(dtype):
    g = Graph(dtype=dtype)
    x = g.input("x", g.integers(8, 300, low=-5, high=6, dtype=dtype))
    root = g.Sqrt(g.ReduceMean(g.Mul(x, x), axes=[0]))
    (got,) = fuse_mlir.compile(g.returns(g.Div(x, root)).model()).run(g.feeds)
    # The means are exact, so only the roots and the quotients round.
    wide = g.feeds["x"].astype(np.float32)
    deviation = np.sqrt((wide * wide).mean(0)).astype(dtype)
    np.testing.assert_array_equal(got, g.feeds["x"] / deviation)
