"""The reference workloads, each as a front end hands it over: decomposed, with reshapes and casts.

The small ones keep the structure, and have sizes that divide no vector width.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from cases.graph import Graph


def layer_norm(name: str, *shape: int) -> Graph:
    g = Graph(name, opset=14)
    x = g.input("x", g.normal(*shape))
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(g.Cast(centred, to=TensorProto.FLOAT), 2.0), axes=[-1])
    normed = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    affine = g.Add(g.Mul(normed, g.normal(shape[-1])), g.normal(shape[-1]))
    return g.returns(affine, kernels=["layer_norm"])


def dense_gelu(name: str, batch: int, seq: int, k: int, n: int, dtype: type) -> Graph:
    """A 2-D dense cut off from its bias and GELU by a reshape; erf runs in f32."""
    g = Graph(name, dtype=dtype)
    x = g.input("x", g.normal(batch * seq, k))
    dense = g.Gemm(x, g.normal(n, k, scale=k**-0.5), transB=1)
    biased = g.Add(g.Reshape(dense, [batch, seq, n]), g.normal(n))
    erf = g.Erf(g.Cast(g.Mul(biased, 0.5**0.5), to=TensorProto.FLOAT))
    gate = g.Add(np.float32(0.5), g.Mul(erf, np.float32(0.5)))
    flat = g.Reshape(g.Mul(g.Cast(biased, to=TensorProto.FLOAT), gate), [-1, n])
    to = TensorProto.FLOAT16 if dtype is np.float16 else TensorProto.FLOAT
    return g.returns(g.Cast(flat, to=to), kernels=["dense"])


def softmax_int8_value(name: str, batch: int, seq: int, heads: int, depth: int) -> Graph:
    """Quantized BERT: an int8 value projection with zero-point terms, times a softmax."""
    g, hidden = Graph(name), heads * depth
    scores = g.input("scores", g.normal(batch, heads, seq, seq))
    x = g.input("x", g.bytes(batch * seq, hidden, dtype=np.int8))
    row_term = g.input("row_term", g.bytes(batch * seq, 1, dtype=np.int8).astype(np.int32))
    zero_point = g.input("zero_point", np.int32(3))
    offset = g.input("offset", np.int32(-77))
    scale = g.input("scale", np.float32(0.004))
    weights = g.bytes(hidden, hidden, dtype=np.int8)
    column_term = g.Sub(offset, g.Mul(zero_point, weights.sum(0, dtype=np.int32)))
    exact = g.Add(g.Sub(g.MatMulInteger(x, weights), row_term), g.Unsqueeze(column_term, [0]))
    value = g.Mul(g.Cast(exact, to=TensorProto.FLOAT), g.Mul(scale, 0.00167))
    value = g.Add(g.Reshape(value, [batch, seq, hidden]), g.normal(hidden))
    value = g.Transpose(g.Reshape(value, [batch, seq, heads, depth]), perm=[0, 2, 3, 1])
    value = g.Transpose(g.Reshape(value, [-1, depth, seq]), perm=[0, 2, 1])
    return g.returns(g.MatMul(g.Reshape(g.Softmax(scores, axis=-1), [-1, seq, seq]), value))


def attention(name: str, batch: int, seq: int, heads: int, depth: int) -> Graph:
    """PyTorch's export of scaled_dot_product_attention: split scale, mask, NaN guard."""
    g = Graph(name)
    q, k, v = (g.input(n, g.normal(batch, heads, seq, depth)) for n in "qkv")
    mask = np.zeros((batch, 1, 1, seq), np.float32)
    mask[..., seq - seq // 8 :] = -np.inf
    keys = g.Mul(g.Transpose(k, perm=[0, 1, 3, 2]), depth**-0.25)
    scores = g.Add(g.MatMul(g.Mul(q, depth**-0.25), keys), g.input("mask", mask))
    weights = g.Softmax(scores, axis=-1)
    return g.returns(g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), v), kernels=["attention"])


def mlp(name: str, inputs: int, hidden: int) -> Graph:
    g = Graph(name)
    x = g.input("x", g.normal(1, inputs))
    first = g.Gemm(x, g.normal(hidden, inputs, scale=inputs**-0.5), transB=1)
    second = g.Gemm(g.Relu(g.Add(first, g.normal(hidden))), g.normal(10, hidden), transB=1)
    return g.returns(g.Add(second, g.normal(10)), kernels=["dense", "dense"])


def conv_bn_relu(name: str, channels: int, size: int) -> Graph:
    g = Graph(name)
    x = g.input("x", g.normal(1, channels, size, size))
    weights = g.normal(channels, channels, 3, 3, scale=(9 * channels) ** -0.5)
    scale, shift, mean = (g.normal(channels) for _ in range(3))
    variance = np.abs(g.normal(channels)) + np.float32(0.5)
    conv = g.Conv(x, weights, pads=[1, 1, 1, 1])
    normed = g.BatchNormalization(conv, scale, shift, mean, variance)
    return g.returns(g.Relu(normed), kernels=["conv"])


def multiply_add(name: str) -> Graph:
    g = Graph(name)
    x, y = g.input("x", g.normal(3, 4)), g.input("y", g.normal(3, 4))
    return g.returns(g.Add(g.Mul(x, y), y), kernels=["elementwise"])


# The builder, and its arguments at full size and small.
WORKLOADS: dict[str, tuple[Callable[..., Graph], tuple[Any, ...], tuple[Any, ...]]] = {
    "layer_norm_3136x64": (layer_norm, (1, 3136, 64), (1, 37, 19)),
    "layer_norm_784x128": (layer_norm, (1, 784, 128), (2, 5, 131)),
    "dense_gelu_f16": (dense_gelu, (8, 128, 1024, 4096, np.float16), (3, 7, 33, 70, np.float16)),
    "dense_gelu_f32": (dense_gelu, (8, 128, 1024, 4096, np.float32), (3, 7, 33, 70, np.float32)),
    "softmax_int8_value": (softmax_int8_value, (128, 128, 12, 64), (2, 19, 3, 10)),
    "attention_8x128": (attention, (8, 128, 12, 64), (2, 19, 3, 10)),
    "attention_1x2048": (attention, (1, 2048, 12, 64), (1, 301, 2, 20)),
    "conv_bn_relu": (conv_bn_relu, (64, 56), (5, 11)),
    "mlp": (mlp, (784, 128), (53, 21)),
    "multiply_add": (multiply_add, (), ()),
}


def workload(name: str, small: bool = False) -> Graph:
    build, full, tiny = WORKLOADS[name]
    return build(name, *(tiny if small else full))


def workloads(small: bool = False) -> list[Graph]:
    return [workload(name, small) for name in WORKLOADS]
