"""Every fast path against NumPy in float64, on sizes that divide no tile."""

import math
import re
import subprocess

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph
from cases.programs import BIN

# Vector bytes, registers and L2 bytes. LLVM splits what is too wide for this machine, so the
# tiles of every target run everywhere.
TARGETS = {"avx512": (64, 32, 1 << 20), "avx2": (32, 16, 1 << 19), "neon": (16, 32, 1 << 19)}
TARGETS["small-cache"] = (16, 16, 1 << 13)


@pytest.fixture(params=[*TARGETS, "scalar"])
def run(request):
    def run_graph(graph, *expected, kernels, feeds=None):
        if request.param == "scalar":
            model = fuse_mlir.compile(graph.model(), vectorize=False, offload="none")
        else:
            model = fuse_mlir.compile(describe_target(graph, *TARGETS[request.param]))
        assert [kernel["kind"] for kernel in model.report()["kernels"]] == kernels
        assert_close(model.run(feeds or graph.feeds), [e.astype(np.float32) for e in expected])
        return model

    return run_graph


def describe_target(graph, vector_bytes, registers, l2_bytes):
    def pipe(tool, flag, data):
        return subprocess.run(
            [BIN / tool, flag], input=data, capture_output=True, check=True
        ).stdout

    text = pipe("fuse-translate", "--import-onnx", graph.model().SerializeToString())
    text = pipe("fuse-opt", "--fuse-transformer-pipeline=stop-after=partition offload=none", text)
    fields = {"vector_bytes": vector_bytes, "vector_registers": registers, "l2_bytes": l2_bytes}
    for name, value in fields.items():
        text, count = re.subn(rf"{name} = \d+".encode(), f"{name} = {value}".encode(), text)
        assert count == 1
    return text


def wide(graph, *names):
    return (graph.feeds[name].astype(np.float64) for name in names)


def softmax(x):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 53, 10),
        (29, 1, 71),
        (7, 1031, 48),
        (271, 37, 1),
        (1, 263, 1109),
        (2, 41, 523),
        (67, 1303, 71),
        (381, 37, 71),
    ],
)
@pytest.mark.parametrize("weights", ["constant", "argument", "transposed argument"])
def test_dense(run, rows, depth, columns, weights):
    g = Graph()
    x = g.input("x", g.normal(rows, depth))
    w, bias = g.normal(depth, columns), g.normal(columns)
    if weights == "constant":
        product = g.MatMul(x, w)
    elif weights == "argument":
        product = g.MatMul(x, g.input("w", w))
    else:
        product = g.Gemm(x, g.input("w", w.T.copy()), transB=1)
    [x] = wide(g, "x")
    run(g.returns(g.Relu(g.Add(product, bias))), np.maximum(x @ w + bias, 0), kernels=["dense"])


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("rows", [17, 67])
@pytest.mark.parametrize("depth", [4096, 4099])
def test_deep_sums_round_less_than_one_chain(target, rows, depth):
    g = Graph()
    x, w = g.normal(rows, depth), g.normal(depth, 71)
    g.returns(g.MatMul(g.input("x", x), w))
    [y] = fuse_mlir.compile(describe_target(g, *target)).run(g.feeds)
    chain = np.cumsum(x[:, :, None] * w, axis=1, dtype=np.float32)[:, -1]
    exact = x.astype(np.float64) @ w
    assert np.linalg.norm(y - exact) < np.linalg.norm(chain - exact) / 3


def test_dense_with_any_number_of_rows(run):
    g = Graph()
    w, bias = g.normal(19, 70), g.normal(70)
    g.returns(g.Add(g.MatMul(g.input("x", g.normal(5, 19), ["rows", 19]), w), bias))
    model = run(g, next(wide(g, "x")) @ w + bias, kernels=["dense"])
    for rows in [*range(15), 95, 97, 257, 259, 531]:
        x = g.normal(rows, 19)
        assert_close(model.run({"x": x}), [(x.astype(np.float64) @ w + bias).astype(np.float32)])


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("depth", [23, 541])
def test_gate_and_up_run_as_one(run, split, depth):
    g = Graph()
    x, bias = g.input("x", g.normal(2, 13, depth)), g.normal(74)
    w = g.normal(depth, 74, scale=(23 / depth) ** 0.5)
    if split:
        gate, up = g.Split(g.Add(g.MatMul(x, w), bias), [37, 37], axis=-1, results=2)
    else:
        gate, up = (g.Add(g.MatMul(x, w[:, s]), bias[s]) for s in (slice(37), slice(37, 74)))
    a, b = np.split(next(wide(g, "x")) @ w + bias, 2, -1)
    g.returns(g.Mul(g.Mul(gate, g.Sigmoid(gate)), up))
    run(g, a / (1 + np.exp(-a)) * b, kernels=["dense"])


def test_transposed_operand_and_result(run):
    g = Graph()
    x, w = g.input("x", g.normal(3, 5, 11, 7)), g.normal(35, 38)
    merged = g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]), [3, 11, 35])
    g.returns(g.Transpose(g.Reshape(g.MatMul(merged, w), [3, 11, 2, 19]), perm=[0, 2, 3, 1]))
    product = next(wide(g, "x")).transpose(0, 2, 1, 3).reshape(3, 11, 35) @ w
    run(g, product.reshape(3, 11, 2, 19).transpose(0, 2, 3, 1), kernels=["dense"])


@pytest.mark.parametrize("dynamic", [False, True])
def test_batched_product(run, dynamic):
    g = Graph()
    a = g.input("a", g.normal(2, 3, 13, 21), ["b", 3, "m", "k"] if dynamic else None)
    b = g.input("b", g.normal(1, 3, 83, 21), [1, 3, "n", "k"] if dynamic else None)
    g.returns(g.MatMul(g.Mul(a, 0.3), g.Transpose(b, perm=[0, 1, 3, 2])))
    a, b = wide(g, "a", "b")
    run(g, a * 0.3 @ b.swapaxes(2, 3), kernels=["matmul"])


@pytest.mark.parametrize("length", [1, 19, 131])
def test_norm_stores_its_residual(run, length):
    g = Graph()
    total = g.Add(g.input("x", g.normal(67, length)), g.input("skip", g.normal(67, length)))
    scale, shift = g.normal(length), g.normal(length)
    g.returns(g.LayerNormalization(total, scale, shift), total)
    x = sum(wide(g, "x", "skip"))
    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    run(g, normed * scale + shift, x, kernels=["layer_norm"])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("axis", [1, 2])
def test_softmax(run, axis, dynamic):
    g = Graph()
    x = g.input("x", g.normal(3, 75, 141, scale=5), ["a", "b", "c"] if dynamic else None)
    expected = softmax(next(wide(g, "x")).swapaxes(axis, 2)).swapaxes(axis, 2)
    run(g.returns(g.Softmax(x, axis=axis)), expected, kernels=["softmax"])


@pytest.mark.parametrize("dynamic", [False, True])
def test_transpose(run, dynamic):
    g = Graph()
    x = g.input("x", g.normal(2, 27, 43), ["a", "b", "c"] if dynamic else None)
    g.returns(g.Transpose(x, perm=[0, 2, 1]))
    run(g, g.feeds["x"].swapaxes(1, 2), kernels=["copy"])


@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (37, 401), (64, 192)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_of_grouped_heads_in_place(run, queries, keys, dynamic):
    g = Graph()

    def declare(name, value, *dims):
        return g.input(name, value, dims if dynamic else None)

    q = declare("q", g.normal(2, queries, 2, 3, 10), "b", "q", 2, 3, 10)
    k = declare("k", g.normal(2, keys, 2, 1, 10), "b", "k", 2, 1, 10)
    v = declare("v", g.normal(2, keys, 2, 1, 13), "b", "k", 2, 1, 13)
    # The first block of keys is masked whole for some queries.
    keeps = g.rng.random((queries, keys)) < 0.7
    keeps[::2, :-1], keeps[:, -1] = False, True
    bias = g.normal(2, 3, 1, 1)
    heads = [0, 2, 3, 1, 4]
    scores = g.MatMul(g.Transpose(q, perm=heads), g.Mul(g.Transpose(k, perm=[0, 2, 3, 4, 1]), 0.3))
    scores = g.Where(declare("keeps", keeps, "q", "k"), g.Mul(scores, bias), -math.inf)
    context = g.MatMul(g.Softmax(scores, axis=-1), g.Transpose(v, perm=heads))
    g.returns(g.Transpose(context, perm=[0, 3, 1, 2, 4]))

    q, k, v = (x.transpose(heads) for x in wide(g, "q", "k", "v"))
    expected = softmax(np.where(keeps, q @ k.swapaxes(3, 4) * 0.3 * bias, -np.inf)) @ v
    run(g, expected.transpose(0, 3, 1, 2, 4), kernels=["attention"])


@pytest.mark.parametrize(
    "scale",
    [
        lambda g, s: g.Mul(0.7, g.Div(s, 3.3)),
        lambda g, s: g.Mul(s, -2.5),
        lambda g, s: g.Mul(s, 0.0),
        lambda g, s: g.Div(0.01, s),
        lambda g, s: g.Add(g.Mul(s, 0.3), g.Tanh(s)),
    ],
    ids=["shrinks", "grows", "zero", "swapped", "shared"],
)
def test_attention_with_scaled_scores(scale):
    g = Graph()
    q, k, v = (g.input(name, np.abs(g.normal(2, 19, 7))) for name in "qkv")
    weights = g.Softmax(scale(g, g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), axis=-1)
    check(g.returns(g.MatMul(weights, v), kernels=["attention"]))


@pytest.mark.parametrize("guarded", [False, True])
def test_rows_with_no_softmax_give_what_the_graph_gives(run, guarded):
    g = Graph()
    scores = g.normal(3, 21, 203)
    scores[0, 3], scores[1, 4, 200], scores[2, 20, 0] = -np.inf, np.nan, np.inf
    weights = g.Softmax(g.input("scores", scores))
    expected = softmax(scores.astype(np.float64))
    if guarded:
        weights, expected = g.Where(g.IsNaN(weights), 0.0, weights), np.nan_to_num(expected)
    values = g.normal(3, 203, 7)
    values[:, 9, 2] = np.nan
    g.returns(g.MatMul(weights, g.input("v", values)))
    run(g, expected @ values, kernels=["attention"])


@pytest.mark.parametrize(
    ("op", "exact", "limit", "bound"),
    [("Exp", math.exp, 86, 3e-7), ("Erf", math.erf, 6, 4e-7), ("Tanh", math.tanh, 12, 5e-7)],
)
def test_approximation_keeps_its_stated_bound(op, exact, limit, bound):
    small = np.geomspace(1e-30, 1, 2000)
    x = np.concatenate([np.linspace(-limit, limit, 200_000), small, -small]).astype(np.float32)
    special = np.float32([0, np.inf, -np.inf, np.nan, 1e30, -1e30])
    g = Graph()
    g.returns(getattr(g, op)(g.input("x", np.concatenate([x, special]))))
    [got] = fuse_mlir.compile(g.model()).run(g.feeds)
    np.testing.assert_allclose(got[: x.size], [exact(value) for value in x.tolist()], rtol=bound)
    low, zero, high = (0, 1, np.inf) if op == "Exp" else (-1, 0, 1)
    np.testing.assert_allclose(got[x.size :], [zero, high, low, np.nan, high, low], rtol=1e-7)


def test_exp_underflows_gradually():
    g = Graph()
    x = np.linspace(-140, -60, 4001, dtype=np.float32)
    [got] = fuse_mlir.compile(g.returns(g.Exp(g.input("x", x))).model()).run(g.feeds)
    np.testing.assert_allclose(got, np.exp(x.astype(np.float64)), rtol=3e-7, atol=2.0**-150)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_of_a_power_of_two_is_exact_to_rounding(dtype):
    g = Graph(dtype=dtype)
    x = g.input("x", g.normal(64, scale=1.5))
    (got,) = fuse_mlir.compile(g.returns(g.Pow(2.0**24, x)).model()).run(g.feeds)
    want = np.longdouble(2**24) ** g.feeds["x"].astype(np.longdouble)
    np.testing.assert_allclose(got, want, rtol=2 * np.finfo(dtype).eps)
