"""Rotary embeddings run in the epilogue of the dense layers that make queries and keys."""

import pytest
from lowerings import run_as
from test_blocked_weights import Layer

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime

WIDTH = 70


def split_heads(g, y, heads, depth):
    return g.Transpose(g.Reshape(y, [0, 0, heads, depth]), perm=[0, 2, 1, 3])


def rotate_half(g, x, depth, cos, sin, cut=None):
    cut = cut or depth // 2
    low, high = g.Slice(x, [0], [cut], [3]), g.Slice(x, [cut], [depth], [3])
    return g.Add(g.Mul(sin, g.Concat(g.Neg(high), low, axis=3)), g.Mul(x, cos))


def start(dynamic, depth, opset=17):
    g = Graph(opset=opset)
    x = g.input("x", g.normal(3, 7, WIDTH), ["b", "n", WIDTH] if dynamic else None)
    tables = (g.input(name, g.normal(7, depth), ["n", depth] if dynamic else None) for name in "cs")
    return g, x, *tables


def project(g, x, columns):
    return g.Add(g.MatMul(x, g.normal(WIDTH, columns, scale=0.1)), g.normal(columns))


def attend(g, q, k, v, heads, groups):
    def repeat(y):
        wide = g.Expand(g.Unsqueeze(y, [2]), [1, 1, heads // groups, 1, 1])
        return g.Reshape(wide, g.Shape(q))

    scores = g.MatMul(g.Mul(q, 0.2), g.Transpose(repeat(k), perm=[0, 1, 3, 2]))
    return g.MatMul(g.Softmax(scores), repeat(v))


def main_kernels(model):
    """Without the copies that repeat a table for each text."""
    return [kernel["kind"] for kernel in model.report()["kernels"] if kernel["kind"] != "copy"]


@pytest.mark.parametrize(
    "heads, groups, depth, dynamic, layers",
    [(6, 2, 38, True, 2), (4, 1, 64, False, 2), (2, 2, 10, False, 1)],
)
def test_rotate_half(heads, groups, depth, dynamic, layers):
    g, x, cos, sin = start(dynamic, depth)
    q, k, v = (split_heads(g, project(g, x, n * depth), n, depth) for n in (heads, groups, groups))
    q, k = (rotate_half(g, y, depth, cos, sin) for y in (q, k))
    model = check(g.returns(attend(g, q, k, v, heads, groups)), offload="none")
    assert main_kernels(model) == ["dense"] * layers + ["attention"]
    for b, n in [(1, 1), (8, 1), (2, 301)] if dynamic else []:
        feeds = {"x": g.normal(b, n, WIDTH), "c": g.normal(n, depth), "s": g.normal(n, depth)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


def test_the_rows_of_all_texts_stay_one_loop():
    g, x, cos, sin = start(True, 8)
    y = rotate_half(g, split_heads(g, project(g, x, 24), 3, 8), 8, cos, sin)
    g.returns(g.Transpose(y, perm=[0, 2, 1, 3]))
    ir = fuse_mlir.compile(g.model(), stop_after="fuse").ir
    loops = ir.split("ftensor.kernel dense loops [")[1].split("]")[0]
    assert loops.split(", ")[1:] == ["3", "2", "4", str(WIDTH)]
    model = fuse_mlir.compile(g.model(), vectorize=False)
    empty = {"x": g.normal(2, 0, WIDTH), "c": g.normal(0, 8), "s": g.normal(0, 8)}
    assert model.run(empty)[0].shape == (2, 0, 3, 8)


def packed_projections(interleaved, heads_first, dynamic=False):
    """One product and a split, as GroupQueryAttention has it."""
    g = Graph(opset=23)
    x = g.input("x", g.normal(3, 7, WIDTH), ["b", "n", WIDTH] if dynamic else None)
    positions = g.input("p", g.integers(3, 7, low=0, high=9), ["b", "n"] if dynamic else None)
    tables = [g.operand(g.normal(9, 18)) for _ in range(2)]
    q, k, v = g.Split(project(g, x, 8 * 36), [4 * 36, 2 * 36, 2 * 36], axis=2, results=3)

    def rotate(y, heads):
        y = split_heads(g, y, heads, 36) if heads_first else y
        y = g.RotaryEmbedding(y, *tables, positions, interleaved=interleaved, num_heads=heads)
        return g.Transpose(y, perm=[0, 2, 1, 3]) if heads_first else y

    return g.returns(rotate(q, 4), rotate(k, 2), v)


@pytest.mark.parametrize("interleaved, heads_first", [(0, False), (0, True), (1, False), (1, True)])
def test_the_operator_after_a_packed_product(interleaved, heads_first):
    model = check(packed_projections(interleaved, heads_first, heads_first), offload="none")
    kernels = model.report()["kernels"]
    assert ["SwapPairs" in k["rules"] for k in kernels if k["kind"] == "dense"] == [True, True]
    # Only work on the tables comes before, and nothing reads a product.
    assert all(kernels[p]["kind"] != "dense" for k in kernels for p in k["producers"])


@pytest.mark.parametrize("lowering", ["avx512", "scalar", "c", "library", "unfused"])
def test_other_lowerings(lowering, tmp_path):
    g = packed_projections(0, False)
    options = {"library": {"offload": "all"}, "unfused": {"disable": ["epilogue"]}}
    if lowering in options:
        check(g, **options[lowering])
    else:
        assert_close(run_as(lowering, g, g.expected(), tmp_path), g.expected())


@pytest.mark.parametrize("interleaved", [0, 1])
def test_weights_of_four_bits_stay_narrow(interleaved):
    g = Graph(opset=23)
    x = g.input("x", g.normal(2, 5, 256, scale=0.1), ["b", "n", 256])
    tables = [g.input(name, g.normal(2, 5, 32), ["b", "n", 32]) for name in "cs"]
    q, k, v = g.Split(Layer(g, 256, 512).product(x), [256, 128, 128], axis=2, results=3)
    q, k = (
        g.RotaryEmbedding(y, *tables, interleaved=interleaved, num_heads=heads)
        for y, heads in ((q, 4), (k, 2))
    )
    report = check(g.returns(q, k, v)).report()
    assert sum("SwapPairs" in kernel["rules"] for kernel in report["kernels"]) == 2
    assert report["weights_bytes"] < 256 * 512


def test_near_misses_and_shared_values():
    g, x, cos, sin = start(False, 8)
    y = split_heads(g, project(g, x, 24), 3, 8)
    uneven = rotate_half(g, split_heads(g, project(g, x, 16), 2, 8), 8, cos, sin, cut=3)
    twice = rotate_half(g, rotate_half(g, y, 8, cos, sin), 8, sin, cos)
    low, high = g.Split(y, [4, 4], axis=3, results=2)
    shared = g.Neg(high)
    rows = g.Slice(project(g, g.Slice(x, [0], [2], [0]), 5), [1], [-3], [0], [-1])
    check(g.returns(y, uneven, twice, shared, g.Concat(shared, low, axis=3), rows), vectorize=False)
