"""Code and memory grow no faster than the graph, and the results stay the graph's."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime
from cases.growth import FAMILIES

LOWEST = float(np.finfo(np.float32).min)
SHAPES = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])


def megabytes(model):
    report = model.report()
    return (report["weights_bytes"] + report["workspace_bytes"]) / 2**20


def lower(graph, stage):
    return fuse_mlir.compile(graph.model(), stop_after=stage)


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
def test_a_large_graph_is_right(family, dynamic):
    check(FAMILIES[family](37, dynamic))


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
def test_code_grows_as_the_graph_does(family, dynamic):
    small, large = (
        lower(FAMILIES[family](size, dynamic), "fuse").ir.count("\n") for size in (20, 200)
    )
    assert large < 12 * small


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        ("sum_of_branches", "tensors, and the limit is 24"),
        ("diamonds", "operations, and the limit is 64"),
        ("transposed_diamonds", "times, which costs more than storing"),
    ],
)
def test_a_limit_is_reported(family, reason):
    assert lower(FAMILIES[family](3, False), "linalg").report()["missed"] == []
    missed = lower(FAMILIES[family](60, False), "linalg").report()["missed"]
    assert any(reason in miss["reason"] for miss in missed)


def test_a_distant_reader_of_a_shared_value_is_reported():
    g = Graph()
    x = g.input("x", g.normal(4, 8))
    shared = g.Softmax(g.input("y", g.normal(4, 8)))
    for _ in range(300):
        x = g.Softmax(x)
    (miss,) = check(g.returns(x, shared, g.Neg(shared))).report()["missed"]
    assert "more than 256 kernels lie between" in miss["reason"]


def test_a_long_entry_stops_at_a_failure():
    """Its launches are spread over several functions."""
    g = Graph()
    x = g.input("x", g.normal(4, 8), ["rows", 8])
    for name in ("early", "middle", "late"):
        x = g.Gather(x, g.input(name, [3, 0, 1, 2]))
        for _ in range(0 if name == "late" else 300):
            x = g.LayerNormalization(x, g.normal(8))
    model = check(g.returns(x))
    for name, node in (("early", 0), ("middle", 301), ("late", 602)):
        with pytest.raises(fuse_mlir.Error, match=f"gather{node}: an index is out of range"):
            model.run(g.feeds | {name: np.array([0, 1, 2, 4])})


@pytest.mark.parametrize("family", ["concat_of_slices", "recurrence"])
def test_repeated_steps_share_their_functions(family):
    few, many = (
        len(re.findall("func.func", lower(FAMILIES[family](size, True), "linalg").ir))
        for size in (80, 240)
    )
    assert few == many


@pytest.mark.parametrize("is_constant", [True, False])
def test_each_of_many_slices_is_its_own_factor(is_constant):
    g = Graph()
    x, stacked = g.input("x", g.normal(3, 32), ["rows", 32]), g.normal(40 * 32, 32, scale=0.2)
    stacked = g.operand(stacked) if is_constant else g.input("stacked", stacked)
    for start in range(0, 40 * 32, 32):
        x = g.Tanh(g.MatMul(x, g.Slice(stacked, [start], [start + 32], [0])))
    check(g.returns(x), offload="none")


@pytest.mark.parametrize("options", [{}, {"vectorize": False}, {"offload": "all"}], ids=str)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_concat_of_many_parts(axis, options):
    """Some are empty, some are constant, and one comes twice."""
    g = Graph()

    def part(length):
        return g.normal(*[length if i == axis else 3 for i in range(3)])

    constants = g.Concat(*[part(400 * (i % 3)) for i in range(11)], axis=axis)
    parts = [g.input(f"x{i}", part(0 if 8 <= i < 16 else i % 4)) for i in range(19)]
    check(g.returns(g.Neg(g.Concat(*parts, constants, parts[1], axis=axis))), **options)


# Masks.


def attention_inputs(g, queries, keys, dynamic):
    return [
        g.input(name, g.normal(1, 1, size, 8), [1, 1, length, 8] if dynamic else None)
        for name, size, length in (("q", queries, "n"), ("k", keys, "m"), ("v", keys, "m"))
    ]


def attend(feeds, is_allowed):
    q, k, v = (feeds[name].astype(np.float64) for name in "qkv")
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(8)
    queries, keys = np.indices(scores.shape[-2:])
    weights = np.where(is_allowed(queries, keys), np.exp(scores), 0)
    return (weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)).astype(np.float32)


@SHAPES
@pytest.mark.parametrize("padded", [False, True])
def test_a_causal_mask_takes_no_memory(padded, dynamic):
    g = Graph(opset=23)
    inputs = attention_inputs(g, 1031, 1031, dynamic)
    first = 200 if padded else 0
    if padded:
        is_token = np.arange(1031).reshape(1, 1, 1, -1) >= first
        inputs.append(g.input("mask", is_token, [1, 1, 1, "m"] if dynamic else None))
    known = attend(g.feeds, lambda query, key: (first <= key) & (key <= query))
    assert megabytes(check(g.returns(g.Attention(*inputs, is_causal=1), known=[known]))) < 0.5


@pytest.mark.parametrize("spelling", ["compared", "triangle"])
def test_a_mask_of_two_layers_takes_no_memory(spelling):
    g = Graph()
    x = g.input("x", g.normal(2, 1031, 8), ["batch", "length", 8])
    length = g.Gather(g.Shape(x), [1])
    if spelling == "compared":
        positions = g.Range(np.int64(0), g.Squeeze(length, [0]), np.int64(1))
        mask = g.Where(g.Greater(positions, g.Unsqueeze(positions, [1])), LOWEST, 0.0)
    else:
        mask = g.Trilu(g.Expand(LOWEST, g.Concat(length, length, axis=0)), np.int64(1))
    for _ in range(2):
        x = g.MatMul(g.Softmax(g.Add(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), mask)), x)
    model = check(g.returns(x))
    assert megabytes(model) < 0.5
    for length in (0, 1, 37):
        feeds = {"x": g.normal(1, length, 8)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


# Parts of computed constants.

ROWS, COLUMNS = 1500, 256


def dequantized(g, scales, **attributes):
    scale = np.abs(g.normal(*scales)) + np.float32(0.1)
    zero = g.bytes(*scales, dtype=np.int8)
    return g.DequantizeLinear(g.bytes(ROWS, COLUMNS, dtype=np.int8), scale, zero, **attributes)


TABLES = {
    "one_scale": lambda g: dequantized(g, []),
    "row_scales": lambda g: dequantized(g, [ROWS], axis=0),
    "column_scales": lambda g: dequantized(g, [COLUMNS], axis=1),
    "blocks_of_columns": lambda g: dequantized(g, [ROWS, COLUMNS // 32], axis=1, block_size=32),
    "blocks_of_rows": lambda g: dequantized(g, [ROWS // 50, COLUMNS], axis=0, block_size=50),
    "halves": lambda g: g.Transpose(
        g.Cast(g.normal(COLUMNS, ROWS).astype(np.float16), to=TensorProto.FLOAT)
    ),
    "triangle": lambda g: g.Trilu(g.Expand(g.normal(COLUMNS), [ROWS, COLUMNS]), np.int64(-3)),
    "filled": lambda g: g.Expand(2.5, [ROWS, COLUMNS]),
}


@pytest.mark.parametrize("table", TABLES)
def test_parts_of_a_computed_table_need_no_table(table):
    g = Graph(opset=21)
    values = TABLES[table](g)
    ids = g.input("ids", [[3, -1, 7], [0, 255, -256]], ["batch", "length"])
    length = g.Gather(g.Shape(ids), [1])
    stacked = g.Unsqueeze(values, [0])
    parts = [
        g.Gather(values, ids),
        g.Gather(stacked, ids, axis=2),
        g.Slice(stacked, g.Concat(length, [1], axis=0), [9, 200], [1, 2], [2, 3]),
        g.GatherND(values, g.Unsqueeze(ids, [2])),
        g.Slice(g.Slice(values, [-2], g.Neg(g.Mul(length, [400])), [0], [-3]), [3], [1], [1], [-1]),
        g.Slice(g.Neg(g.Slice(values, [7], [ROWS], [0])), length, [9], [0]),
    ]
    model = check(g.returns(*parts))
    assert megabytes(model) < 0.65 * ROWS * COLUMNS * 4 / 2**20
    with pytest.raises(fuse_mlir.Error, match="out of range"):
        model.run({"ids": np.array([[COLUMNS]])})


def test_a_slice_of_a_long_range_needs_no_range():
    g = Graph()
    ids = g.input("ids", [1, 2, 3], ["length"])
    everything = g.Range(np.int64(0), np.int64(1 << 22), np.int64(1))
    part = g.Slice(everything, g.Shape(ids), [20], [0], [4])
    assert megabytes(check(g.returns(part))) < 0.1


# Einsum.


@SHAPES
@pytest.mark.parametrize(
    "equation",
    [
        "ij,kl,jk->il",
        "ij,jk,k->i",
        "bi,bj,ijz,b->bz",
        "aa,bc,ab,cd->",
        "ab,cd,ef,gh,ij,kl,bc,de,fg,hi,jk->al",
    ],
)
def test_einsum_makes_no_term_larger_than_its_operands(equation, dynamic):
    g = Graph()
    terms = equation.split("->")[0].split(",")
    for number, term in enumerate(terms):
        g.input(f"x{number}", g.normal(*[41] * len(term), scale=0.2), [*term] if dynamic else None)
    exact = np.einsum(equation, *[x.astype(np.float64) for x in g.feeds.values()], optimize=True)
    g.returns(g.Einsum(*g.feeds, equation=equation), known=[np.asarray(exact, np.float32)])
    # Scratch grows with the threads and with the width of their tiles.
    model = check(g, cpu="x86-64-v3", threads=2)
    largest = max(x.nbytes for x in g.feeds.values())
    scratch = 1 << 19
    assert model.report()["workspace_bytes"] < len(terms) * largest + scratch
