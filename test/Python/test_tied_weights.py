"""An embedding table that is also a dense layer's weights is held once."""

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

# More rows than are compared at once, and no multiple of a panel.
TOKENS, DEPTH = 4203, 21


def language_model(form, dtype=np.float32):
    g = Graph(dtype=dtype)
    values = g.normal(TOKENS, DEPTH, scale=0.2)
    table, other = g.operand(values), values.copy()
    other[4200, 3] += form == "different"
    ids = g.input("ids", np.array([[0, 15, 16, 4202, -1, -4203, 4192]]), ["b", "n"])
    if form == "transposed table":
        weights = g.operand(values.T)
        table = g.Transpose(weights)
    elif form == "shared":
        weights = g.Transpose(table)
    else:
        weights = g.Transpose(other) if form == "equal" else other.T
    rows = g.Gather(table, ids)
    logits = g.MatMul(rows, weights)
    return g.returns(rows, logits, g.Gather(table, g.ArgMax(logits, axis=2)))


def count_tables(model, graph):
    return round(model.report()["weights_bytes"] / (TOKENS * DEPTH * graph.dtype.itemsize))


@pytest.mark.parametrize("form", ["shared", "equal", "transposed", "transposed table", "different"])
def test_a_table_is_held_once(form, tmp_path):
    g = language_model(form)
    model = fuse_mlir.compile(g.model() if form == "equal" else g.save(tmp_path), offload="none")
    outputs, expected = model.run(g.feeds), g.expected()
    assert_close(outputs, expected)
    np.testing.assert_array_equal(outputs[0], expected[0])
    assert count_tables(model, g) == (2 if form == "different" else 1)
    # The last panel has lanes beyond the last token.
    with pytest.raises(fuse_mlir.Error, match="out of range"):
        model.run({"ids": np.array([[TOKENS]])})


def test_branches_share_one_table():
    g = Graph()
    values = g.normal(TOKENS, DEPTH, scale=0.2)
    table, weights = g.operand(values), g.operand(values.T)
    ids, flag = g.input("ids", np.array([3, 4202]), ["n"]), g.input("flag", np.array(True))
    first = g.subgraph(lambda: [g.MatMul(g.Gather(table, ids), weights)])
    second = g.subgraph(lambda: [g.MatMul(g.Relu(g.Gather(table, ids)), weights)])
    g.returns(g.If(flag, then_branch=first, else_branch=second))
    model = fuse_mlir.compile(g.model(), offload="none")
    for taken in (True, False):
        g.feeds["flag"] = np.array(taken)
        assert_close(model.run(g.feeds), g.expected())
    assert count_tables(model, g) == 1


def test_halves_are_held_once():
    g = language_model("shared", np.float16)
    model = fuse_mlir.compile(g.model(), offload="none")
    np.testing.assert_array_equal(model.run(g.feeds)[0], g.expected()[0])
    assert count_tables(model, g) == 1


def in_branches(g, layer):
    both = [g.subgraph(lambda f=f: [f(layer())]) for f in (g.Relu, g.Neg)]
    g.returns(g.If(g.input("flag", np.array(True)), then_branch=both[0], else_branch=both[1]))
    model = fuse_mlir.compile(g.model(), offload="none")
    for flag in True, False:
        feeds = g.feeds | {"flag": np.array(flag)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))
    return model.report()["weights_bytes"]


@pytest.mark.parametrize(
    ("zero", "depth", "per_row"),
    [(np.uint8(131), 96, False), (np.int8(-3), 45, False), (np.uint8(9), 64, True)],
)
def test_branches_share_a_table_of_bytes(zero, depth, per_row):
    g, rows = Graph(), 1001
    values = np.random.default_rng(0).integers(0, 256, (rows, depth)).astype(zero.dtype)
    table, scale = g.operand(values), np.float32(0.002)
    ids = g.input("ids", np.array([[0, 15, 1000]]), ["b", "n"])
    own = (np.linspace(scale, 2 * scale, rows, dtype="f"), np.full(rows, zero))
    parameters = [*map(g.operand, own if per_row else (scale, zero))]

    def layer():
        x = g.DequantizeLinear(g.Gather(table, ids), scale, zero)
        return g.MatMul(x, g.DequantizeLinear(g.Transpose(table), *parameters))

    # A scale for each row leaves the layer's copy in f32.
    assert in_branches(g, layer) < (5.5 if per_row else 2.6) * values.nbytes


def test_branches_share_weights_in_blocks():
    g = Graph()
    values = np.random.default_rng(0).integers(0, 256, (256, 4, 16), np.uint8)
    x = g.microsoft("Gelu", g.input("x", g.normal(3, 128), ["n", 128]))
    operands = [*map(g.operand, (values, g.normal(256, 4, scale=0.02), values[:, :2, 0].copy()))]
    sizes = {"K": 128, "N": 256, "bits": 4, "block_size": 32}
    held = in_branches(g, lambda: g.microsoft("MatMulNBits", x, *operands, **sizes))
    assert held < 2 * values.nbytes
