"""The operators that search, sort or walk the lines along an axis, against NumPy."""

import numpy as np
import pytest
from lowerings import assert_same, every_lowering, run_as

import fuse_mlir
from cases.check import check
from cases.graph import Graph

SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45]


def awkward(g, *shape):
    """Along axis 1: random, tied, sorted both ways, constant, periodic and special numbers."""
    x = g.normal(8, *shape)
    x[1] = x[1].round()
    x[2], x[3], x[4] = np.sort(x[2], 0), -np.sort(x[3], 0), -np.inf
    x[5, ::2] -= 100
    x[6] = np.where(g.rng.random(shape) < 0.2, g.rng.choice(SPECIAL, shape), x[6])
    x[7, 1:] = np.nan
    return x


def top_k(x, k, largest):
    """NaN is the largest number, and of equal ones the first comes first."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :k]
    return [np.take_along_axis(x, order, 1), order]


@pytest.mark.parametrize("lowering", ["fixed", "dynamic", "c"])
@pytest.mark.parametrize(
    ("shape", "counts"),
    [((1,), [0, 1]), ((9,), [2, 9]), ((3001,), [1, 50, 3001]), ((301, 19), [5])],
)
def test_top_k(lowering, shape, counts, tmp_path):
    g = Graph()
    x = awkward(g, *shape)
    name, outputs, expected = g.input("x", x), [], []
    for k in counts:
        for largest in (0, 1):
            outputs += g.TopK(name, [k], axis=1, largest=largest, results=2)
            expected += top_k(x, k, largest)
    got = run_as(lowering, g.returns(*outputs), expected, tmp_path)
    assert_same(got, expected)
    assert_same(map(np.signbit, got), map(np.signbit, expected))


def test_top_k_of_any_length():
    g = Graph()
    g.returns(*g.TopK(g.input("x", g.normal(8, 9), ["rows", "n"]), [3], results=2))
    model = fuse_mlir.compile(g.model())
    for n in (3, 4, 17, 18, 19, 64, 65, 1000):
        x = awkward(g, n)
        assert_same(model.run({"x": x}), top_k(x, 3, largest=True))
    assert [y.shape for y in model.run({"x": g.normal(0, 5)})] == [(0, 3), (0, 3)]
    with pytest.raises(fuse_mlir.Error):
        model.run({"x": g.normal(1, 2)})


@pytest.mark.parametrize(
    ("dtype", "lowering"),
    [
        *((dtype, "fixed") for dtype in ("f2", "f8", "i1", "u4", "u8")),
        ("f4", "scalar"),
        *((dtype, "c") for dtype in ("u1", "i8")),
    ],
)
def test_every_type_keeps_its_order(dtype, lowering, tmp_path):
    g = Graph(dtype=dtype)
    if dtype[0] == "f":
        x = awkward(g, 301)
    else:
        limits = np.iinfo(dtype)
        x = g.rng.integers(limits.min, limits.max, (4, 301), dtype, endpoint=True)
        x[0], x[1], x[2, [7, 9]] = limits.min, limits.max, [limits.min, limits.max]
    name = g.input("x", x)
    g.returns(
        *g.TopK(name, [4], results=2),
        *g.TopK(name, [200], largest=0, results=2),
        g.ArgMax(name, axis=1, keepdims=0),
        g.ArgMin(name, axis=1, keepdims=0),
    )
    expected = [*top_k(x, 4, True), *top_k(x, 200, False), x.argmax(1), x.argmin(1)]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@every_lowering
@pytest.mark.parametrize("shape", [(1,), (3,), (1031,), (37, 43), (5, 0)])
def test_extremes_and_their_positions(lowering, shape, tmp_path):
    g = Graph()
    x = awkward(g, *shape)
    name, last = g.input("x", x), shape[0] - 1
    g.returns(
        g.ArgMax(name, axis=1, keepdims=0),
        g.ArgMin(name, axis=1, keepdims=0, select_last_index=1),
        g.ReduceMax(name, axes=[1], keepdims=0),
        g.ReduceMin(name, axes=[1], keepdims=0),
    )
    expected = [x.argmax(1), last - x[:, ::-1].argmin(1), x.max(1), x.min(1)]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@every_lowering
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 0, 5), np.float32),
        ((1, 1, 1), np.float32),
        ((1031, 9, 1), np.int64),
        ((67, 5, 3), np.int32),
        ((2, 601, 275), np.float32),
    ],
)
def test_running_sums(lowering, shape, dtype, tmp_path):
    g = Graph()
    x = g.integers(*shape, low=-99, high=99, dtype=dtype)
    if dtype == np.float32 and x.size > 1:
        x[0, 7, 1], x[1, 9, 2] = np.inf, np.nan
    name = g.input("x", x)
    g.returns(g.CumSum(name, 1), g.CumSum(name, 1, exclusive=1, reverse=1))
    shifted = np.concatenate([x[:, 1:], np.zeros_like(x[:, :1])], 1)
    expected = [x.cumsum(1, dtype), shifted[:, ::-1].cumsum(1, dtype)[:, ::-1]]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@pytest.mark.parametrize("lowering", ["fixed", "dynamic", "avx512"])
@pytest.mark.parametrize("width", [1, 37])
def test_gathered_rows(lowering, width, tmp_path):
    g = Graph()
    table, bias = g.normal(5, 11, width), g.normal(width)
    ids, pairs = g.integers(2, 7, low=-11, high=11), g.integers(9, 2, low=-5, high=5)
    name = g.input("table", table)
    rows = g.Add(g.Gather(name, g.input("ids", ids), axis=1), g.input("bias", bias))
    g.returns(rows, g.GatherND(name, pairs))
    expected = [table[:, ids] + bias, table[pairs[:, 0], pairs[:, 1]]]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@pytest.mark.parametrize("index", [5, -6, 1 << 40])
@pytest.mark.parametrize("width", [8, 37])
def test_a_row_is_checked_before_it_is_read(index, width):
    g = Graph()
    row = g.Gather(g.input("table", g.normal(5, width)), g.input("id", np.int64([index])))
    g.returns(g.Add(row, g.input("x", g.normal(300, width))))
    with pytest.raises(fuse_mlir.Error, match="out of range"):
        fuse_mlir.compile(g.model()).run(g.feeds)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("lowering", "shape"), [("fixed", (37, 21)), ("dynamic", (1, 2)), ("c", (3, 4))]
)
def test_padding(lowering, mode, shape, tmp_path):
    g = Graph(opset=19)
    x = g.normal(3, *shape)
    g.returns(g.Pad(g.input("x", x), [0, 2, 0, 0, 5, 7], mode=mode))
    expected = [np.pad(x, [(0, 0), (2, 5), (0, 7)], mode)]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


@pytest.mark.parametrize("lowering", ["fixed", "avx512", "any size"])
@pytest.mark.parametrize(
    ("stride", "dilation", "pads", "dtype"),
    [(1, 1, (1, 1), "f4"), (2, 1, (2, 0), "f4"), (2, 3, (0, 0), "f4"), (1, 2, (0, 2), "f2")],
)
def test_windows_along_rows(lowering, stride, dilation, pads, dtype, tmp_path):
    g = Graph(opset=19, dtype=dtype)
    dims = [2, 3, "height", "width"] if lowering == "any size" else None
    x, w = g.input("x", g.normal(2, 3, 5, 53), dims), g.integers(3, 1, 2, 3, low=-3, high=3)
    shared = {"strides": [1, stride], "dilations": [1, dilation], "pads": [1, pads[0], 1, pads[1]]}
    g.returns(
        g.MaxPool(x, kernel_shape=[2, 3], **shared), g.Conv(x, w.astype(dtype), group=3, **shared)
    )

    def windows(padding):
        padded = np.pad(g.feeds["x"], [(0, 0), (0, 0), (1, 1), pads], constant_values=padding)
        every = np.lib.stride_tricks.sliding_window_view(padded, (2, 2 * dilation + 1), (2, 3))
        return every[:, :, :, ::stride, :, ::dilation]

    model = dims and fuse_mlir.compile(g.model())
    for width in (7, 16, 33, 53) if model else (53,):
        g.feeds["x"] = g.integers(2, 3, 5, width, low=-20, high=9, dtype=dtype)
        g.feeds["x"][0, 1, 2, 0], g.feeds["x"][1, 2, 3, -1] = np.nan, np.nan
        sums = (windows(0) * w[:, None]).sum((4, 5)).astype(dtype)
        expected = [windows(-np.inf).max((4, 5)), sums]
        got = model.run(g.feeds) if model else run_as(lowering, g, expected, tmp_path)
        assert_same(got, expected)


def log_softmax(x, axis):
    with np.errstate(invalid="ignore"):
        shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
        others = np.delete(np.sort(np.exp(shifted), axis), -1, axis)
        log = np.log1p(others.sum(axis, keepdims=True))
        return np.where(np.isnan(shifted).any(axis, keepdims=True), np.nan, shifted - log)


@every_lowering
@pytest.mark.parametrize("shape", [(1,), (131,), (5, 19)])
def test_log_softmax_keeps_its_digits(lowering, shape, tmp_path):
    g = Graph()
    x = awkward(g, *shape)
    x[0, -1] += 40
    g.returns(g.LogSoftmax(g.input("x", x), axis=1))
    [got] = run_as(lowering, g, [x], tmp_path)
    np.testing.assert_allclose(got, log_softmax(x, 1), rtol=1e-5)


@pytest.mark.parametrize("offload", ["none", "all"])
@pytest.mark.parametrize("form", ["whole", "shared", "swapped", "other axis", "other shift"])
def test_log_softmax_in_pieces(form, offload):
    g = Graph()
    x = g.input("x", g.normal(9, 9))
    shifted = g.Sub(x, g.ReduceMax(g.Abs(x) if form == "other shift" else x, axes=[1]))
    total = g.ReduceSum(g.Exp(shifted), [0 if form == "other axis" else 1])
    log = g.Log(total)
    y = g.Sub(log, shifted) if form == "swapped" else g.Sub(shifted, log)
    # It must not be taken for the softmax of attention.
    product = g.MatMul(y, g.input("v", g.normal(9, 5)))
    others = [shifted, total] if form == "shared" else []
    g.returns(product, *others, kernels=["softmax", "dense"] if form == "whole" else None)
    check(g, offload=offload)


@pytest.mark.parametrize("lowering", ["fixed", "dynamic", "c"])
@pytest.mark.parametrize(("axis", "width"), [(0, 3), (0, 2053), (1, 3), (1, 601)])
def test_concatenation(lowering, axis, width, tmp_path):
    g = Graph()
    parts = [np.moveaxis(g.normal(size, 37, width), 0, axis).copy() for size in (1, 0, 3, *[2] * 7)]
    g.returns(g.Concat(*(g.input(f"x{i}", part) for i, part in enumerate(parts)), axis=axis))
    expected = [np.concatenate(parts, axis)]
    assert_same(run_as(lowering, g, expected, tmp_path), expected)
