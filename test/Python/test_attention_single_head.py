"""Attention without a batch loop, whose launches may be a single task, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from test_attention_decoding import Layer, check, leave_a_gap, poison

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph

CAUSAL = Layer(groups=1, members=1, depth=5, features=5, bias=True)
EVEN = replace(CAUSAL, depth=6)
STORED = replace(EVEN, probabilities=True)
# A layer, and its queries and keys.
CASES = {
    "bounds and squares": (CAUSAL, 19, 23),
    "one task": (CAUSAL, 2, 3),
    "one query": (CAUSAL, 1, 9),
    "one key": (CAUSAL, 9, 1),
    "no queries": (CAUSAL, 0, 9),
    "no keys": (CAUSAL, 9, 0),
    "one feature": (replace(CAUSAL, features=1), 9, 9),
    "no features": (replace(CAUSAL, features=0), 9, 9),
    "depth of one": (replace(CAUSAL, depth=1), 9, 9),
    "no depth": (replace(CAUSAL, depth=0), 9, 9),
    "all of one": (replace(CAUSAL, depth=1, features=1), 1, 1),
    "one span": (EVEN, 1, 9),
    "spans": (EVEN, 1, 300),
    "spans of few queries": (EVEN, 3, 300),
    "probabilities": (STORED, 9, 11),
    "probabilities of one query": (STORED, 1, 11),
    "probabilities of one key": (STORED, 9, 1),
    "probabilities of one feature": (replace(STORED, features=1), 9, 11),
}


@pytest.mark.parametrize("name", CASES)
def test_fixed_sizes(name):
    layer, queries, keys = CASES[name]
    sizes = (1, queries, keys)
    changes = [leave_a_gap]
    if layer.features > 1 and keys:
        changes.append(poison("v", -1, np.nan))
    check(layer, fuse_mlir.compile(layer.graph(sizes)), sizes, changes)


@pytest.mark.parametrize("name", ["one task", "one query", "all of one", "probabilities"])
def test_scalar_loops(name):
    layer, *lengths = CASES[name]
    sizes = (1, *lengths)
    check(layer, fuse_mlir.compile(layer.graph(sizes), vectorize=False), sizes)


@pytest.mark.parametrize("layer", [CAUSAL, EVEN, STORED], ids=["tiles", "variants", "stored"])
def test_dynamic_lengths(layer):
    model = layer.graph()
    for port in model.graph.input:
        first = port.type.tensor_type.shape.dim[0]
        if first.dim_param == "b":
            first.dim_value = 1
    compiled = fuse_mlir.compile(model)
    for queries, keys in ((0, 3), (3, 0), (1, 1), (1, 300), (5, 5), (37, 41)):
        check(layer, compiled, (1, queries, keys))


@pytest.mark.parametrize(("count", "causal"), [(1, 1), (1, 0), (3, 1), (19, 1), (19, 0)])
def test_group_query_attention(count, causal):
    g = Graph(opset=21)
    new = [g.input(name, g.normal(1, count, 8)) for name in "qkv"]
    past = [g.input(name, g.normal(1, 1, 70, 8)) for name in ("past_k", "past_v")]
    total = np.int32(70 + count)
    last = g.input("last", np.array([total - 1], np.int32))
    heads = {"num_heads": 1, "kv_num_heads": 1, "causal": causal}
    g.returns(*g.microsoft("GroupQueryAttention", *new, *past, last, total, results=3, **heads))
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())


def test_a_projected_head_with_padding_and_a_bias():
    g = Graph()
    x = g.input("x", g.normal(1, 19, 1), [1, "n", 1])
    real = g.input("real", np.tile(np.arange(19) != 7, (1, 19, 1)).astype(np.int32), [1, "n", "n"])
    bias = g.input("bias", g.normal(1, 1, 19, 19), [1, 1, "n", "n"])
    operands = x, g.normal(1, 15), g.normal(15), real, "", bias
    g.returns(g.microsoft("Attention", *operands, num_heads=1, unidirectional=1))
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())


def test_copied_keys():
    g = Graph()
    k, v = g.Split(g.input("kv", g.normal(769, 16)), [8, 8], axis=1, results=2)
    g.returns(g.MatMul(g.Softmax(g.MatMul(g.input("q", g.normal(67, 8)), g.Transpose(k))), v))
    assert "copy_keys" in fuse_mlir.compile(g.model(), stop_after="strategy").ir
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())


@pytest.mark.parametrize("absent", ["queries", "features", "depth"])
def test_an_absent_loop(absent):
    g = Graph()
    queries = () if absent == "queries" else (9,)
    features = () if absent == "features" else (6,)
    if absent == "depth":
        scores = g.input("scores", g.normal(9, 70))
    else:
        k = g.Transpose(g.input("k", g.normal(70, 6)))
        scores = g.MatMul(g.input("q", g.normal(*queries, 6)), k)
    last = g.input("last", np.arange(60, 69)[:, None] if queries else np.array([60]))
    is_future = g.Greater(g.input("position", np.arange(70)), last)
    weights = g.Softmax(g.Where(is_future, -np.inf, scores))
    g.returns(g.MatMul(weights, g.input("v", g.normal(70, *features))))
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())
