"""Sums so long that one chain of f32 additions would be off by percents, against float64.

The terms are all but equal, so that their roundings go the same way.
"""

import numpy as np
import pytest
from lowerings import assert_same, every_lowering, run_as

import fuse_mlir
from cases.graph import Graph

LONG = 1_500_007
BOUND = 1e-5


def terms(g, *shape):
    return 0.1 + g.rng.random(shape, np.float32) * 1e-6


def check(lowering, graph, expected, folder, bound=BOUND):
    like = [np.asarray(value, np.float32) for value in expected]
    outputs = run_as(lowering, graph, like, folder)
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        np.testing.assert_allclose(got, want, rtol=bound, err_msg=f"output {index}")


@pytest.mark.parametrize("lowering", ["fixed", "scalar", "c"])
def test_the_mean_of_many_ones_is_one(lowering, tmp_path):
    g = Graph()
    ones = g.Cast(g.input("x", np.ones(1 << 25, np.uint8)), to=1)
    check(lowering, g.returns(g.ReduceMean(ones)), [[1]], tmp_path, bound=0)


@every_lowering
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, LONG), (1,)), ((LONG, 3), (0,)), ((200_003, 19), (0,)), ((50_021, 2, 37), (0, 2))],
)
def test_reductions(lowering, shape, axes, tmp_path):
    g = Graph(opset=18)
    x = g.input("x", terms(g, *shape))
    g.returns(g.ReduceSum(x, axes, keepdims=0), g.ReduceL2(x, axes, keepdims=0))
    x = g.feeds["x"].astype(np.float64)
    check(lowering, g, [x.sum(axes), np.sqrt((x * x).sum(axes))], tmp_path)


@every_lowering
def test_infinities_and_nan_stay_what_they_are(lowering, tmp_path):
    g = Graph()
    x = np.ones((6, 40_000), np.float32)
    x[0, 5], x[1, 5], x[2, 5], x[3, [5, -1]], x[4] = (
        np.inf,
        -np.inf,
        np.nan,
        [np.inf, -np.inf],
        1e35,
    )
    rows, columns = g.input("rows", x), g.input("columns", x.T.copy())
    g.returns(g.ReduceSum(rows, [1], keepdims=0), g.ReduceSum(columns, [0], keepdims=0))
    expected = [np.float32([np.inf, -np.inf, np.nan, np.nan, np.inf, 40_000])] * 2
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@pytest.mark.parametrize("vectorize", [True, False])
def test_every_length_around_a_block(vectorize):
    g = Graph()
    x, y = g.input("x", g.normal(3, 5), [3, "n"]), g.input("y", g.normal(5, 21), ["n", 21])
    g.returns(g.ReduceSum(x, [1], keepdims=0), g.ReduceSum(y, [0], keepdims=0), g.MatMul(x, y))
    model = fuse_mlir.compile(g.model(), offload="none", vectorize=vectorize)
    for n in [0, 1, 127, 128, 129, 255, 256, 257, 2047, 2048, 2049, 8191, 8192, 8193, 16_385]:
        # Small integers have exact sums.
        x, y = (g.integers(*s, low=-9, high=9, dtype=np.float32) for s in ((3, n), (n, 21)))
        assert_same(model.run({"x": x, "y": y}), [x.sum(1), y.sum(0), x @ y])


@every_lowering
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (7, 3)])
def test_product(lowering, rows, columns, tmp_path):
    g = Graph()
    a, b = terms(g, rows, LONG), terms(g, LONG, columns)
    g.returns(g.MatMul(g.input("a", a), g.input("b", b)))
    check(lowering, g, [a.astype(np.float64) @ b], tmp_path)


@pytest.mark.parametrize("lowering", ["fixed", "avx512", "scalar"])
def test_product_with_packed_weights(lowering, tmp_path):
    g = Graph()
    x, w = terms(g, 9, 100_003), terms(g, 100_003, 19)
    g.returns(g.MatMul(g.input("x", x), w))
    check(lowering, g, [x.astype(np.float64) @ w], tmp_path)


@every_lowering
def test_norms_and_softmax(lowering, tmp_path):
    g = Graph(opset=23)
    x = terms(g, 2, LONG)
    x[:, ::2] += 1
    name = g.input("x", x)
    g.returns(
        g.LayerNormalization(name, np.ones(1, np.float32)),
        g.RMSNormalization(name, np.ones(1, np.float32)),
        g.Softmax(name),
        g.LogSoftmax(name),
    )
    x = x.astype(np.float64)
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    normed = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    scaled = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    check(lowering, g, [normed, scaled, softmax, np.log(softmax)], tmp_path)


@every_lowering
@pytest.mark.parametrize("queries", [1, 3])
def test_attention(lowering, queries, tmp_path):
    g = Graph()
    scores, values = terms(g, queries, 100_003), terms(g, 100_003, 5)
    scores[:, 0] = 1
    g.returns(g.MatMul(g.Softmax(g.input("scores", scores)), g.input("values", values)))
    powers = np.exp(scores.astype(np.float64))
    check(lowering, g, [powers / powers.sum(1, keepdims=True) @ values], tmp_path, 2 * BOUND)


@every_lowering
def test_running_sums(lowering, tmp_path):
    g = Graph()
    along, across = terms(g, 2, LONG), terms(g, 200_003, 3)
    g.returns(g.CumSum(g.input("along", along), 1), g.CumSum(g.input("across", across), 0))
    expected = [along.cumsum(1, np.float64), across.cumsum(0, np.float64)]
    check(lowering, g, expected, tmp_path, bound=1e-7)


@pytest.mark.parametrize("lowering", ["fixed", "scalar", "c"])
@pytest.mark.parametrize("channels", [1, 3])
def test_wide_windows(lowering, channels, tmp_path):
    g = Graph()
    x, w = terms(g, 1, channels, 502, 501), terms(g, 2, channels, 501, 501)
    name = g.input("x", x)
    g.returns(g.AveragePool(name, kernel_shape=[501, 501]), g.Conv(name, g.input("w", w)))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (501, 501), (2, 3))
    check(lowering, g, [windows.mean((4, 5)), np.einsum("ncyxij,ocij->noyx", windows, w)], tmp_path)
