"""Compiling holds few of the weights' sources at a time."""

import numpy as np
import onnx
import pytest

import fuse_mlir
from bench.memory import measure
from cases.graph import Graph
from cases.programs import SANITIZED


def language_model(width, layers, words):
    """The last layer is the largest, and the embeddings are as large."""
    g = Graph()
    table = g.rng.random((words, width), np.float32) - 0.5
    x = g.Gather(table, g.input("ids", g.integers(5, low=0, high=words), ["length"]))
    for _ in range(layers):
        x = g.Tanh(g.MatMul(x, (g.rng.random((width, width), np.float32) - 0.5) / 8))
    return g.returns(g.MatMul(x, table.T / 8))


@pytest.mark.skipif(SANITIZED, reason="it measures memory")
@pytest.mark.parametrize("external", [False, True])
def test_peaks_near_the_weights(external, tmp_path):
    model = language_model(width=1024, layers=12, words=1 << 13).model()
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=external)
    weights, base, peak = measure(path)
    assert weights >= 112 << 20
    assert peak - base < 1.2 * weights


def test_sources_that_several_launches_read(tmp_path):
    """Other launches come between theirs, and `prepare` has intermediates."""
    g = Graph()
    x = g.input("x", g.normal(7, 48))
    a, b, c = (g.operand(g.normal(*shape, scale=0.2)) for shape in ((48, 96), (48, 48), (48, 48)))
    halves = g.Split(a, axis=1, results=2)
    for weights in b, halves[0], g.Add(b, c), g.Softmax(c), halves[1], g.Mul(halves[0], b):
        x = g.Tanh(g.MatMul(x, weights))
    path = g.returns(x).save(tmp_path)
    stored = fuse_mlir.compile(path, stop_after="bufferize").ir
    for source in path, stored.encode():
        (result,) = fuse_mlir.compile(source).run(g.feeds)
        np.testing.assert_allclose(result, g.expected()[0], atol=1e-5)
