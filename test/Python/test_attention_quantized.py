"""Attention between quantize and dequantize pairs is one kernel, and rounds at each pair."""

import numpy as np
import onnx
import pytest
from lowerings import assert_same, every_lowering, run_as
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

import fuse_mlir
from cases.check import check
from cases.graph import Graph, run_onnxruntime


def quantized(queries, keys, rounds_probabilities=True):
    """Scales are powers of two, so that all but the softmax is exact in any order."""
    g = Graph()

    def pair(value, array, scale, zero):
        parameters = np.float32(scale), np.uint8(zero)
        steps = np.clip(np.rint(array / scale) + zero, 0, 255)
        rounded = g.DequantizeLinear(g.QuantizeLinear(value, *parameters), *parameters)
        return rounded, (steps - zero) * scale

    def factor(name, *shape):
        array = g.normal(*shape)
        return pair(g.input(name, array), array.astype(np.float64), 2**-5, 120)

    (q, qs), (k, ks) = factor("q", 2, queries, 10), factor("k", 2, 10, keys)
    v, vs = factor("v", 2, keys, 7)
    scores, exact = pair(g.MatMul(q, k), qs @ ks, 2**-4, 130)
    mask = np.where(g.rng.random((2, 1, keys)) < 0.2, -np.inf, 0).astype(np.float32)
    mask[..., :1] = 0
    weights = g.Softmax(g.Add(scores, g.input("mask", mask)), axis=-1)
    powers = np.exp(exact + mask)
    probabilities = powers / powers.sum(-1, keepdims=True)
    if not rounds_probabilities:
        return g.returns(g.MatMul(weights, v), known=[np.float32(probabilities @ vs)])
    steps = probabilities * 2**8
    assert np.all(abs(steps % 1 - 0.5) > 2e-6 * steps), "the data are too close to a tie"
    weights, probabilities = pair(weights, probabilities, 2**-8, 0)
    result, exact = pair(g.MatMul(weights, v), probabilities @ vs, 2**-6, 128)
    return g.returns(result, known=[np.float32(exact)])


@every_lowering
@pytest.mark.parametrize(("queries", "keys"), [(19, 23), (1, 601)])
def test_every_pair_rounds(lowering, queries, keys, tmp_path):
    g = quantized(queries, keys)
    assert_same(run_as(lowering, g, g.known, tmp_path), g.known)


def test_any_number_of_keys():
    g = quantized(3, 5)
    g.declared = {"q": [2, "q", 10], "k": [2, 10, "k"], "v": [2, "k", 7], "mask": [2, 1, "k"]}
    model = fuse_mlir.compile(g.model())
    assert [kernel["kind"] for kernel in model.report()["kernels"]].count("attention") == 1
    assert model.report()["missed"] == []
    for sizes in [(0, 3), (3, 0), (1, 1), (33, 530)]:
        other = quantized(*sizes)
        assert_same(model.run(other.feeds), other.known)


def test_without_a_pair_on_the_probabilities():
    report = check(quantized(19, 23, rounds_probabilities=False), offload="none").report()
    assert report["kernels"][-1]["kind"] == "attention" and report["missed"] == []


def test_rows_of_nan_reach_the_function():
    g = Graph()
    scores = g.normal(2, 5, 9)
    scores[0, 1], scores[0, 2, 3], scores[1, 4, 0] = -np.inf, np.nan, np.inf
    weights = g.Softmax(g.input("scores", scores), axis=-1)
    weights = g.Where(g.IsNaN(weights), 0.25, g.Sqrt(weights))
    check(g.returns(g.MatMul(weights, g.input("v", g.normal(2, 9, 3))), kernels=["attention"]))


def test_what_the_static_quantizer_writes(tmp_path):
    g = Graph()
    q, k, v = (g.input(name, g.normal(2, 19, 3, 8), ["b", "n", 3, 8]) for name in "qkv")
    scores = g.MatMul(g.Transpose(q, perm=[0, 2, 1, 3]), g.Transpose(k, perm=[0, 2, 3, 1]))
    mask = g.input("mask", g.normal(2, 1, 1, 19), ["b", 1, 1, "n"])
    weights = g.Softmax(g.Add(g.Div(scores, 2.83), mask), axis=-1)
    g.returns(g.MatMul(weights, g.Transpose(v, perm=[0, 2, 1, 3])))

    class Reader(CalibrationDataReader):
        batches = iter([g.feeds])

        def get_next(self):
            return next(self.batches, None)

    path = tmp_path / "quantized.onnx"
    onnx.save(g.model(), tmp_path / "float.onnx")
    quantize_static(tmp_path / "float.onnx", path, Reader(), quant_format=QuantFormat.QDQ)
    model = fuse_mlir.compile(path)
    kinds = [kernel["kind"] for kernel in model.report()["kernels"]]
    assert [kind for kind in kinds if kind != "elementwise"] == ["attention"]
    # The order of a sum may decide a tie, and so change a few results by a step.
    (got,), (want,) = model.run(g.feeds), run_onnxruntime(path, g.feeds)
    assert np.mean(got != want) < 0.01
    np.testing.assert_allclose(got, want, atol=2 * np.ptp(want) / 255)


def attention_of_bytes(queries, keys, depth, probabilities):
    """Both products are of bytes, and the probabilities have a zero point."""
    g = Graph()
    q = g.input("q", g.bytes(2, queries, depth, dtype=np.uint8), [2, "q", depth])
    k = g.input("k", g.bytes(2, depth, keys, dtype=np.int8), [2, depth, "k"])
    v = g.input("v", g.bytes(2, keys, 7, dtype=np.uint8), [2, "k", 7])
    zero, step = np.uint8(3), 2.0**-4
    scores = g.QLinearMatMul(q, 2.0**-7, np.uint8(120), k, 2.0**-7, np.int8(-5), step, np.uint8(99))
    if probabilities == "bytes":
        weights = g.microsoft("QLinearSoftmax", scores, step, zero, 2.0**-7, zero, opset=13)
    else:
        reals = g.Softmax(g.DequantizeLinear(scores, step, zero), axis=-1)
        weights = g.QuantizeLinear(reals, 2.0**-7, zero)

    centred = {name: x.astype(np.int64) for name, x in g.feeds.items()}
    sums = (centred["q"] - 120) @ (centred["k"] + 5)
    powers = np.exp(np.clip(np.rint(sums / 2**10) + 99, 0, 255) * step)
    steps = powers / powers.sum(-1, keepdims=True) * 2**7
    assert np.all(abs(steps % 1 - 0.5) > 2e-6 * steps), "the data are too close to a tie"
    sums = g.Cast(g.MatMulInteger(weights, v, zero, np.uint8(9)), to=onnx.TensorProto.FLOAT)
    return g.returns(sums, known=[np.float32(np.rint(steps) @ (centred["v"] - 9))])


@pytest.mark.parametrize(("depth", "probabilities"), [(10, "bytes"), (64, "dequantized")])
def test_products_of_bytes_stay_exact(depth, probabilities):
    model = fuse_mlir.compile(attention_of_bytes(3, 5, depth, probabilities).model())
    kinds = [kernel["kind"] for kernel in model.report()["kernels"]]
    assert [kind for kind in kinds if kind != "elementwise"] == ["attention"]
    for sizes in [(0, 3), (3, 0), (1, 1), (19, 23), (2, 530)]:
        g = attention_of_bytes(*sizes, depth, probabilities)
        np.testing.assert_array_equal(model.run(g.feeds)[0], g.known[0])
