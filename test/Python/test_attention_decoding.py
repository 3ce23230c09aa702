"""Attention for few queries, and behind masks of positions, against NumPy in float64."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Layer:
    """As decoders are exported: repeated heads, and a mask of positions and padding."""

    groups: int = 2
    members: int = 3
    depth: int = 16
    features: int = 16
    masked: float | None = LOWEST
    window: int | None = None
    guard: bool = False
    bias: bool = False
    heads_inside: bool = False
    probabilities: bool = False
    cache: type = np.float32

    def feeds(self, batch, queries, keys):
        rng = np.random.default_rng(keys)
        heads = self.groups * self.members

        def cached(width):
            x = rng.normal(size=(batch, self.groups, keys, width)).astype(self.cache)
            return np.ascontiguousarray(x.swapaxes(1, 2)) if self.heads_inside else x

        feeds = {
            "q": rng.normal(size=(batch, heads, queries, self.depth)).astype(np.float32),
            "k": cached(self.depth),
            "v": cached(self.features),
        }
        if self.masked:
            # Each row of the batch is one position behind the last.
            feeds["start"] = np.maximum(keys - queries - np.arange(batch), 0).reshape(-1, 1, 1, 1)
            feeds["real"] = np.ones((batch, 1, 1, keys), bool)
        if self.bias:
            feeds["bias"] = rng.normal(size=(heads, queries, keys)).astype(np.float32)
        return feeds

    def graph(self, sizes=None, layers=1):
        g = Graph()
        heads = self.groups * self.members
        cached = ["b", "k", self.groups] if self.heads_inside else ["b", self.groups, "k"]
        dims = {
            "q": ["b", heads, "q", self.depth],
            "k": [*cached, self.depth],
            "v": [*cached, self.features],
            "start": ["b", 1, 1, 1],
            "real": ["b", 1, 1, "k"],
            "bias": [heads, "q", "k"],
        }
        for name, value in self.feeds(*(sizes or (2, 3, 4))).items():
            g.input(name, value, None if sizes else dims[name])

        def repeat(x, width):
            x = g.Cast(x, to=TensorProto.FLOAT)
            x = g.Transpose(x, perm=[0, 2, 1, 3]) if self.heads_inside else x
            shape = g.Concat(
                g.Shape(x, end=1), [heads], g.Shape(x, start=2, end=3), [width], axis=0
            )
            x = g.Expand(g.Unsqueeze(x, [2]), [1, 1, self.members, 1, 1])
            return g.Reshape(x, shape, allowzero=1)

        def count(x):
            return g.Range(0, g.Gather(g.Shape(x), 2), 1)

        y, k, v = "q", repeat("k", self.depth), repeat("v", self.features)
        if self.masked:
            key, query = count(k), g.Add(g.Unsqueeze(count("q"), [1]), "start")
            visible = g.And(g.LessOrEqual(key, query), "real")
            if self.window:
                visible = g.And(visible, g.Greater(key, g.Sub(query, self.window)))
            mask = g.Where(visible, 0.0, self.masked)
        for _ in range(layers):
            scores = g.Mul(g.MatMul(y, g.Transpose(k, perm=[0, 1, 3, 2])), 0.25)
            scores = g.Add(scores, "bias") if self.bias else scores
            weights = g.Softmax(g.Add(scores, mask) if self.masked else scores)
            weights = g.Where(g.IsNaN(weights), 0.0, weights) if self.guard else weights
            y = g.MatMul(weights, v)
        return g.returns(y, *[weights] * self.probabilities).model()

    def expect(self, feeds):
        def repeat(x):
            x = x.swapaxes(1, 2) if self.heads_inside else x
            return np.repeat(x, self.members, axis=1).astype(np.float64)

        with np.errstate(invalid="ignore", over="ignore"):
            scores = feeds["q"] @ repeat(feeds["k"]).swapaxes(2, 3) * 0.25 + feeds.get("bias", 0)
            if self.masked:
                key = np.arange(scores.shape[3])
                query = np.arange(scores.shape[2])[:, None] + feeds["start"]
                visible = (key <= query) & feeds["real"] & (key > query - (self.window or np.inf))
                scores = scores + np.where(visible, 0, self.masked)
            powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
            weights = powers / powers.sum(-1, keepdims=True)
            weights = np.where(np.isnan(weights), 0, weights) if self.guard else weights
            results = [weights @ repeat(feeds["v"]), *[weights] * self.probabilities]
        return [result.astype(np.float32) for result in results]


LAYERS = {
    "llama": Layer(guard=True, depth=64, features=64),
    "window": Layer(members=4, masked=-np.inf, window=37, depth=10, features=43),
    "guarded window": Layer(members=7, masked=-np.inf, window=5, guard=True, heads_inside=True),
    "t5": Layer(members=1, masked=None, bias=True, depth=24, features=80),
    "half cache": Layer(members=8, groups=1, cache=np.float16, bias=True),
    "whisper": Layer(members=1, masked=None, probabilities=True, heads_inside=True),
    "encoder": Layer(members=1, masked=None, heads_inside=True),
    "guarded probabilities": Layer(masked=-np.inf, guard=True, probabilities=True),
}
# Batch, queries and keys, on both sides of each variant and of each number of spans.
SIZES = [
    *((2, 1, keys) for keys in (0, 1, 3, 63, 64, 65, 257, 1031, 4099)),
    *((0, 1, 5), (1, 0, 5), (1, 8, 70), (2, 9, 9), (1, 17, 0), (2, 37, 601), (1, 211, 211)),
]


def pad_on_the_left(layer, feeds):
    if layer.masked:
        feeds["real"][0, ..., :-20] = False


def mask_all(layer, feeds):
    if layer.masked:
        feeds["real"][-1] = False


def poison(name, key, value):
    def change(layer, feeds):
        pad_on_the_left(layer, feeds)
        x = feeds[name].swapaxes(1, 2) if layer.heads_inside and name != "q" else feeds[name]
        x[:, 0, key, 1] = value

    return change


def leave_a_gap(layer, feeds):
    if layer.masked:
        feeds["real"][0, ..., 7:9] = False


CHANGES = [
    pad_on_the_left,
    leave_a_gap,
    mask_all,
    poison("q", 0, np.nan),
    *(poison(name, key, np.nan) for name in "kv" for key in (2, -1)),
    poison("k", 2, np.inf),
    poison("v", 2, -np.inf),
]


def check(layer, model, sizes, changes=()):
    for change in (None, *changes):
        feeds = layer.feeds(*sizes)
        if change:
            change(layer, feeds)
        assert_close(model.run(feeds), layer.expect(feeds))


@pytest.mark.parametrize("name", LAYERS)
def test_one_compilation_serves_any_sizes(name):
    layer = LAYERS[name]
    model = fuse_mlir.compile(layer.graph())
    assert [kernel["kind"] for kernel in model.report()["kernels"]].count("attention") == 1
    for sizes in SIZES:
        check(layer, model, sizes)
    for sizes in ((2, 1, 300), (2, 3, 40), (2, 45, 230)):
        check(layer, model, sizes, CHANGES)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("llama", (1, 1, 301)),
        ("window", (2, 5, 33)),
        ("window", (1, 259, 263)),
        ("t5", (1, 1, 1500)),
        ("whisper", (1, 1, 1501)),
        ("whisper", (1, 19, 403)),
        ("encoder", (2, 67, 769)),
    ],
)
def test_fixed_sizes(name, sizes):
    layer = LAYERS[name]
    check(layer, fuse_mlir.compile(layer.graph(sizes)), sizes, CHANGES)


def test_results_do_not_depend_on_the_threads():
    layer = replace(LAYERS["llama"], masked=None)
    sizes = (1, 1, 2051)
    one, three = (fuse_mlir.compile(layer.graph(sizes), threads=n) for n in (1, 3))
    feeds = layer.feeds(*sizes)
    assert np.array_equal(one.run(feeds)[0], three.run(feeds)[0])


def test_layers_share_the_bounds_of_a_mask():
    ir = fuse_mlir.compile(Layer().graph(layers=3), stop_after="linalg").ir
    assert ir.count("call @attention_bounds") == 1
    assert ir.count("call @attention_squares") == ir.count("call @attention_spans") == 3


def test_a_mask_may_leave_keys_unread(tmp_path):
    layer = Layer(masked=-np.inf, window=50)
    ir = fuse_mlir.compile(layer.graph(), stop_after="normalize").ir
    marked, count = re.subn(r"(fgraph.select [^:]*) :", r"\1 {ftensor.unread} :", ir)
    assert count == 1
    path = tmp_path / "marked.mlir"
    path.write_text(marked)
    model = fuse_mlir.compile(path)
    for queries in (1, 3, 40):
        feeds = layer.feeds(2, queries, 1100)
        expected = layer.expect(feeds)
        feeds["k"][:, :, :1000] = feeds["v"][:, :, :1000] = np.nan
        assert_close(model.run(feeds), expected)


def test_a_capped_score_behind_is_causal():
    g = Graph(opset=23)
    sizes = {"q": (6, 3), "k": (2, 4), "v": (2, 4)}
    q, k, v = (
        g.input(name, g.normal(1, heads, length, 8), [1, heads, f"n{length}", 8])
        for name, (heads, length) in sizes.items()
    )
    proto = g.returns(g.Attention(q, k, v, is_causal=1, softcap=3.0)).model()
    assert "bound_keys" in fuse_mlir.compile(proto, stop_after="strategy").ir
    model = fuse_mlir.compile(proto)
    for queries, keys in ((1, 70), (53, 53), (230, 233)):
        feeds = {"q": g.normal(1, 6, queries, 8)} | {x: g.normal(1, 2, keys, 8) for x in "kv"}
        assert_close(model.run(feeds), run_onnxruntime(proto, feeds))


@pytest.mark.parametrize(
    "strategy",
    [
        "keys = 6, split_from = [3, 9], tile_rows = 1, tile_keys = 2, depth_vector = 1, "
        "tile_features = 4, feature_vector = 1, value_block = 4, vector = 1, streams = 3",
        "keys = 16, tile_rows = 6, tile_keys = 16, depth_vector = 16, tile_features = 32, "
        "feature_vector = 16, value_block = 16, vector = 4, sum_block = 1",
    ],
)
def test_an_edited_strategy_serves_any_queries(strategy, tmp_path):
    layer = Layer(members=6, features=5, guard=True)
    ir = fuse_mlir.compile(layer.graph(), stop_after="strategy").ir
    edited, count = re.subn(
        r"#ftensor.variants<[^>]*>", f"#ftensor.decoding_strategy<{strategy}>", ir
    )
    assert count == 1
    path = tmp_path / "edited.mlir"
    path.write_text(edited)
    model = fuse_mlir.compile(path)
    for sizes in ((1, 1, 0), (1, 1, 2), (2, 11, 10), (2, 3, 71)):
        check(layer, model, sizes)


@pytest.mark.parametrize("hidden", [0.0, -1e4, -np.inf])
def test_a_comparison_may_replace_scores_by_anything(hidden):
    g = Graph()
    q, k, v = (g.input(name, g.normal(2, 45, 8), [2, "n", 8]) for name in "qkv")
    position = g.input("position", np.arange(45), ["n"])
    is_future = g.Greater(position, g.Unsqueeze(position, [1]))
    scores = g.Where(is_future, hidden, g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])))
    g.returns(g.MatMul(g.Softmax(scores), v))
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())
