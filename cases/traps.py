"""Graphs that fusing compilers get wrong.

Dimensions are often equal on purpose, so that a wrong axis cannot hide behind a shape error.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from cases.graph import Catalog, Graph, run_onnxruntime

N = 48
TRAPS = Catalog()
trap = TRAPS.add


def normalize(g: Graph, x: str, power: float = 2.0, eps: object = 1e-5, **mean: object) -> str:
    mean.setdefault("axes", [-1])
    centred = g.Sub(x, g.ReduceMean(x, **mean))
    return str(g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, power), **mean), eps))))


def dense(g: Graph) -> str:
    return str(g.MatMul(g.input("x", g.normal(N, N)), g.normal(N, N, scale=0.2)))


def scores(g: Graph, seq: int, depth: int = 16) -> tuple[str, str]:
    q, k, v = (g.input(name, g.normal(2, 2, seq, depth)) for name in "qkv")
    return g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), v


def fake_quantize(g: Graph, x: str, scale: float, zero: np.generic) -> str:
    return str(g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero))


# The ops match, but an attribute or a constant does not.


@trap()
def norm_over_first_axis(g: Graph) -> Graph:
    return g.returns(g.Mul(normalize(g, g.input("x", g.normal(N, N)), axes=[0]), g.normal(N)))


@trap()
def norm_without_keepdims(g: Graph) -> Graph:
    return g.returns(g.Mul(normalize(g, g.input("x", g.normal(N, N)), keepdims=0), g.normal(N)))


@trap()
def norm_with_fourth_power(g: Graph) -> Graph:
    return g.returns(g.Mul(normalize(g, g.input("x", g.normal(N, N)), power=4.0), g.normal(N)))


@trap()
def norm_over_two_axes(g: Graph) -> Graph:
    x = g.input("x", g.normal(3, 20, 20))
    return g.returns(g.LayerNormalization(x, g.normal(20, 20), axis=1), kernels=["layer_norm"])


@trap()
def attention_softmax_over_queries(g: Graph) -> Graph:
    product, v = scores(g, seq=16)
    return g.returns(g.MatMul(g.Softmax(product, axis=2), v))


@trap()
def identity_transpose(g: Graph) -> Graph:
    x = g.Transpose(g.input("x", g.normal(N, N)), perm=[0, 1])
    return g.returns(g.Add(g.MatMul(x, g.normal(N, N)), g.normal(N)), kernels=["dense"])


@trap(opset=11)
def softmax_before_opset_13(g: Graph) -> Graph:
    return g.returns(g.Softmax(g.input("x", g.normal(2, 5, N))))


# A parameter is lost on the way into the fused op.


@trap()
def norm_epsilon_dominates(g: Graph) -> Graph:
    x = g.Add(g.input("x", g.normal(N, N, scale=1e-3)), g.input("skip", g.normal(N, N, scale=1e-3)))
    return g.returns(normalize(g, x, eps=1e-3), kernels=["layer_norm"])


@trap(opset=20)
def gelu_tanh_is_not_erf(g: Graph) -> Graph:
    return g.returns(g.Gelu(dense(g), approximate="tanh"), kernels=["dense"])


@trap()
def gemm_beta_zero_then_add(g: Graph) -> Graph:
    gemm = g.Gemm(g.input("x", g.normal(N, N)), g.normal(N, N), alpha=0.5, beta=0.0)
    return g.returns(g.Add(gemm, g.normal(N)), kernels=["dense"])


# A broadcast, a rank or an operand's role is assumed.


@trap()
def norm_of_vector_scale_first(g: Graph) -> Graph:
    normed = normalize(g, g.input("x", g.normal(N)))
    return g.returns(g.Mul(g.normal(N), normed), kernels=["layer_norm"])


@trap()
def norm_scale_widens_result(g: Graph) -> Graph:
    return g.returns(g.Mul(normalize(g, g.input("x", g.normal(1, N))), g.normal(3, N)))


@trap()
def dense_addend_per_row(g: Graph) -> Graph:
    return g.returns(g.Relu(g.Add(dense(g), g.normal(N, 1))), kernels=["dense"])


@trap()
def dense_reshape_splits_columns(g: Graph) -> Graph:
    heads = g.Reshape(dense(g), [N, 4, N // 4])
    return g.returns(g.Relu(g.Add(heads, g.normal(N // 4))), kernels=["dense"])


@trap()
def batched_weights(g: Graph) -> Graph:
    return g.returns(g.MatMul(g.input("x", g.normal(3, N, N)), g.normal(3, N, N)))


@trap()
def gelu_of_two_values(g: Graph) -> Graph:
    x, z = g.input("x", g.normal(N, N)), g.input("z", g.normal(N, N))
    return g.returns(g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Div(z, 2**0.5)), 1.0)))


# A value that is still needed is removed or overwritten.


@trap()
def norm_input_read_again(g: Graph) -> Graph:
    x = g.input("x", g.normal(N, N))
    return g.returns(g.Add(g.LayerNormalization(x, g.normal(N), g.normal(N)), x))


@trap()
def dense_intermediate_is_output(g: Graph) -> Graph:
    biased = g.Add(dense(g), g.normal(N))
    return g.returns(g.Relu(biased), biased, kernels=["dense"])


@trap()
def convs_share_weights(g: Graph) -> Graph:
    x, weights = g.input("x", g.normal(1, 8, 9, 9)), g.operand(g.normal(8, 8, 3, 3))
    variance = np.full(8, 2, np.float32)
    branches = [
        g.BatchNormalization(g.Conv(x, weights), g.normal(8), g.normal(8), g.normal(8), variance)
        for _ in range(2)
    ]
    return g.returns(*branches)


@trap()
def conv_residual_is_input(g: Graph) -> Graph:
    conv = g.Conv(g.input("x", g.normal(1, 16, 16, 16)), g.normal(16, 16, 1, 1))
    return g.returns(g.Relu(g.Add(conv, g.input("residual", g.normal(1, 16, 16, 16)))))


@trap()
def softmax_argmax_and_output(g: Graph) -> Graph:
    probabilities = g.Softmax(dense(g))
    return g.returns(g.ArgMax(probabilities, axis=-1), probabilities)


# Another spelling of the same thing must fuse too.


@trap(opset=18)
def rms_norm_by_negative_power(g: Graph) -> Graph:
    x = g.input("x", g.normal(N, N))
    inverse = g.Pow(g.Add(1e-6, g.ReduceMean(g.Pow(x, 2.0), [-1])), -0.5)
    return g.returns(g.Mul(g.normal(N), g.Mul(inverse, x)), kernels=["rms_norm"])


@trap()
def gelu_halved_last(g: Graph) -> Graph:
    x = g.Add(g.normal(N), dense(g))
    gated = g.Mul(g.Add(1.0, g.Erf(g.Div(x, 2**0.5))), x)
    return g.returns(g.Mul(0.5, gated), kernels=["dense"])


# The fused kernel is numerically weaker than the graph.


@trap()
def norm_of_large_mean(g: Graph) -> Graph:
    x = np.tile(np.arange(40000, 40004, dtype=np.float32), (3, 16))
    exact = (x.astype(np.float64) - 40001.5) / np.sqrt(1.25 + 1e-5)
    normed = g.LayerNormalization(g.input("x", x), np.ones(64, np.float32))
    return g.returns(normed, kernels=["layer_norm"], known=[exact.astype(np.float32)])


@trap()
def attention_sliding_window(g: Graph) -> Graph:
    product, v = scores(g, seq=1100)
    behind = np.subtract.outer(np.arange(1100), np.arange(1100))
    mask = np.where((behind >= 0) & (behind < 10), 0, -np.inf).astype(np.float32)
    return g.returns(g.MatMul(g.Softmax(g.Add(product, mask)), v), kernels=["attention"])


@trap()
def attention_guarded_empty_row(g: Graph) -> Graph:
    product, v = scores(g, seq=N)
    mask = np.zeros((N, N), np.float32)
    mask[5] = -np.inf
    weights = g.Softmax(g.Add(product, g.input("mask", mask)))
    return g.returns(g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), v), kernels=["attention"])


# Integer arithmetic and quantization conventions.


@trap()
def int8_unsigned_zero_points(g: Graph) -> Graph:
    x, weights = g.input("x", g.bytes(N, N, dtype=np.uint8)), g.bytes(N, N, dtype=np.uint8)
    return g.returns(g.MatMulInteger(x, weights, np.uint8(128), np.uint8(200)))


@trap()
def int8_extremes_do_not_saturate(g: Graph) -> Graph:
    x = g.input("x", np.full((N, 256), 255, np.uint8))
    product = g.MatMulInteger(x, np.full((256, N), 127, np.int8))
    return g.returns(product, known=[np.full((N, N), 255 * 127 * 256, np.int32)])


@trap()
def dynamic_quantize_of_zeros(g: Graph) -> Graph:
    x, scale, zero = g.DynamicQuantizeLinear(
        g.Relu(g.input("x", -np.abs(g.normal(N, N)))), results=3
    )
    product = g.MatMulInteger(x, g.bytes(N, N, dtype=np.int8), zero)
    return g.returns(g.Add(g.Mul(g.Cast(product, to=TensorProto.FLOAT), scale), g.normal(N)))


@trap()
def quantize_ties_to_even(g: Graph) -> Graph:
    halves = np.arange(-N, N, dtype=np.float32) + np.float32(0.5)
    return g.returns(g.QuantizeLinear(g.input("x", halves), 1.0, np.int8(1)))


@trap()
def qdq_bias_has_its_own_scale(g: Graph) -> Graph:
    x = fake_quantize(g, g.input("x", g.normal(N, N)), 0.05, np.uint8(128))
    weights = g.DequantizeLinear(g.bytes(N, N, dtype=np.int8), 0.01, np.int8(0))
    return g.returns(g.Gemm(x, weights, g.DequantizeLinear(np.arange(N, dtype=np.int32), 1.0)))


@trap()
def qdq_scale_along_reduction(g: Graph) -> Graph:
    x = fake_quantize(g, g.input("x", g.normal(N, N)), 0.05, np.uint8(128))
    scales, zeros = np.linspace(0.01, 0.1, N, dtype=np.float32), np.zeros(N, np.int8)
    weights = g.DequantizeLinear(g.bytes(N, N, dtype=np.int8), scales, zeros, axis=0)
    return g.returns(g.MatMul(x, weights))


def onnxruntime_saturates() -> bool:
    """Without VNNI, its products of bytes saturate at 16 bits."""
    trap = TRAPS["int8_extremes_do_not_saturate"]()
    return not np.array_equal(run_onnxruntime(trap.model(), trap.feeds)[0], trap.expected()[0])
