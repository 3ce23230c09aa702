"""The operators that ONNX Runtime's optimizer and quantizer write, against ONNX Runtime."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime

U8, I8, I32 = np.uint8, np.int8, np.int32


def tensor(g, *shape, dims=None):
    return g.input(f"x{len(g.feeds)}", g.normal(*shape), dims)


def steps(g, *shape, dtype=U8):
    """Bytes with their scale and zero point."""
    return g.input(f"x{len(g.feeds)}", g.bytes(*shape, dtype=dtype)), *grid(g, dtype)


def grid(g, dtype=U8, step=0.03):
    return float(step * g.rng.uniform(0.8, 1.2)), dtype(np.iinfo(dtype).min + 121)


def weights(g, *shape):
    """Seven bits, since ONNX Runtime's products saturate without VNNI."""
    return g.integers(*shape, low=-64, high=64, dtype=I8)


def scales(g, count):
    return np.abs(g.normal(count, scale=0.002)) + np.float32(0.001)


def check_steps(g):
    """ONNX Runtime orders the scales otherwise, which decides a rare tie the other way."""
    outputs = fuse_mlir.compile(g.model()).run(g.feeds)
    for name, got, want in zip(g.outputs, outputs, g.expected(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        assert len(np.unique(want)) > 4, f"{name} saturates"
        distance = np.abs(got.astype(int) - want)
        assert distance.max() <= 1 and np.mean(distance) < 0.01, name


def test_gelus():
    g = Graph()
    x, bias = tensor(g, 3, 5, 19), g.normal(19)
    outputs = [g.microsoft(op, x) for op in ("Gelu", "FastGelu", "QuickGelu")]
    outputs += [g.microsoft(op, x, bias) for op in ("BiasGelu", "FastGelu")]
    check(g.returns(*outputs, g.microsoft("QuickGelu", x, alpha=1.0)))


def test_fused_matmul():
    g = Graph()

    def product(left, right, **given):
        return g.microsoft("FusedMatMul", tensor(g, *left), tensor(g, *right), **given)

    batches = {"transBatchA": 1, "transBatchB": 1}
    g.returns(
        product((2, 7, 5), (4, 7), transA=1, transB=1, alpha=0.3),
        product((7,), (7, 4), transA=1),
        product((5, 2, 3, 7), (7, 2, 3, 4), **batches),
        product((7, 2, 3, 5), (4, 2, 3, 7), transA=1, transB=1, **batches),
    )
    check(g)


def test_activations_of_products():
    g = Graph()
    x, image, outputs = tensor(g, 5, 7), tensor(g, 2, 4, 6, 5), []
    for name, numbers in {"Tanh": [], "LeakyRelu": [0.3], "HardSigmoid": [0.3, 0.4]}.items():
        own = dict(zip(("activation_alpha", "activation_beta"), numbers, strict=False))
        given = {"activation": name, "alpha": 0.5, "beta": 2.0, "transB": 1, **own}
        outputs.append(g.microsoft("FusedGemm", x, g.normal(3, 7), g.normal(3), **given))
    for name, numbers in {"HardSwish": None, "Clip": [0.0, 6.0], "HardSigmoid": [0.3, 0.4]}.items():
        operands = image, g.normal(6, 2, 3, 3), g.normal(6), tensor(g, 2, 6, 6, 5)
        given = {"activation": name, "activation_params": numbers, "group": 2, "pads": [1] * 4}
        outputs.append(g.microsoft("FusedConv", *operands, **given))
    check(g.returns(*outputs))


def test_norms():
    g = Graph(opset=11)
    # Values this small tell the default epsilons apart.
    x = g.input("x", g.normal(2, 5, 19, scale=1e-3), ["b", "n", 19])
    skip = g.input("skip", g.normal(5, 19, scale=1e-3), ["n", 19])
    gamma, beta, bias = g.normal(19), g.normal(19), g.normal(19, scale=1e-3)
    g.returns(
        *g.microsoft("SkipLayerNormalization", x, skip, gamma, beta, bias, results=4),
        g.microsoft("SkipLayerNormalization", x, x, gamma, epsilon=1e-6),
        *g.microsoft("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, results=4),
        *g.SimplifiedLayerNormalization(x, gamma, results=2),
        g.SimplifiedLayerNormalization(x, g.normal(5, 19), axis=1),
        g.LayerNormalization(x, gamma, beta),
    )
    check(g)


def test_embedding_norms():
    g = Graph()

    def ids(name, high, batch=3):
        return g.input(name, g.integers(batch, 5, low=0, high=high, dtype=I32))

    words, kinds, mask, op = ids("words", 11), ids("kinds", 2), ids("mask", 3), "LayerNormalization"
    shapes = [(11, 19), (7, 19), (2, 19), (19,), (19,)]
    reals, table = [g.normal(*s) for s in shapes], [g.bytes(*s, dtype=U8) for s in shapes]
    grids = [x for part in zip(*(grid(g) for _ in shapes), strict=True) for x in part]
    alone = (words, "", *reals[:2], "", *reals[3:], "", ids("places", 7, batch=1))
    g.returns(
        *g.microsoft(f"Embed{op}", words, kinds, *reals, mask, results=3),
        *g.microsoft(f"Embed{op}", *alone, results=2),
        *g.microsoft(f"QEmbed{op}", words, kinds, *table, mask, *grids, results=2),
    )
    check(g)


def test_attention():
    """The second row of each mask hides all keys, or all that causality leaves some queries."""
    g = Graph()
    x = tensor(g, 2, 5, 7, dims=["b", "n", 7])

    def attend(mask=None, *others, columns=36, **given):
        mask = "" if mask is None else g.input(f"m{len(g.feeds)}", I32(mask))
        parameters = g.normal(7, columns, scale=0.3), g.normal(columns)
        return g.microsoft("Attention", x, *parameters, mask, *others, num_heads=3, **given)

    left = [[1, 1, 2, -1, 0], [0, 0, 1, 1, 1]]
    lowest = float(np.finfo(np.float32).min)
    past = tensor(g, 2, 2, 3, 4, 4, dims=[2, "b", 3, "past", 4])
    g.returns(
        attend([3, 0], mask_filter_value=-8.0, scale=0.3),
        attend([4, 5, 1, 2], "", tensor(g, 1, 3, 5, 5)),
        attend([[1], [0]], mask_filter_value=lowest, columns=39, qkv_hidden_sizes=[12, 12, 15]),
        attend(left, unidirectional=1, mask_filter_value=lowest),
        attend(g.integers(2, 5, 5, low=0, high=2) | np.eye(5, dtype=int)),
        *attend(None, past, unidirectional=1, results=2),
    )
    check(g)


def test_multi_head_attention():
    g = Graph()
    query, key, value = tensor(g, 2, 3, 8), tensor(g, 2, 5, 8), tensor(g, 2, 5, 8)
    cached = tensor(g, 2, 2, 4, 4), tensor(g, 2, 2, 4, 4)
    mask = g.input("mask", I32([[1] * 9, [0, 0, 1, 1, 1, 1, 1, 0, 1]]))

    def attend(*operands, **given):
        return g.microsoft("MultiHeadAttention", query, *operands, num_heads=2, **given)

    g.returns(
        attend(key, tensor(g, 2, 5, 6), g.normal(22), I32([4, 2, 0, 0, 0, 0, 0, 0])),
        attend(*cached, g.normal(24), "", tensor(g, 2, 1, 3, 4)),
        *attend(key, value, g.normal(24), mask, "", *cached, unidirectional=1, results=3),
        *attend(key, value, "", I32([4, 2]), mask_filter_value=-3.0, results=4),
    )
    model = g.model()
    model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    assert_close(fuse_mlir.compile(model).run(g.feeds), run_onnxruntime(model, g.feeds))


def test_packed_weights_are_three_dense_layers():
    g = Graph()
    x, packed = tensor(g, 2, 9, 256, dims=["b", "n", 256]), g.normal(256, 768, scale=0.05)
    g.returns(g.microsoft("Attention", x, packed, g.normal(768), num_heads=4))
    g.kernels = ["dense", "attention"]
    assert check(g, offload="none").report()["weights_bytes"] < 1.02 * packed.nbytes


def test_rotary_embedding():
    g = Graph()
    merged, heads = tensor(g, 2, 5, 24, dims=["b", "n", 24]), tensor(g, 2, 3, 5, 8)
    positions = g.input("positions", g.integers(2, 5, low=0, high=9), ["b", "n"])
    start = g.input("start", np.array([3]))

    def rotate(x, at, pairs, **given):
        tables = g.normal(9, pairs), g.normal(9, pairs)
        return g.microsoft("RotaryEmbedding", x, at, *tables, **given)

    g.returns(
        rotate(merged, positions, 4),
        rotate(merged, start, 2, num_heads=2, rotary_embedding_dim=4, interleaved=1),
        rotate(heads, start, 4),
        rotate(heads, positions, 3, num_heads=3, rotary_embedding_dim=6),
    )
    check(g)


def test_products_of_bytes():
    g = Graph()
    (x, scale, zero), rows = steps(g, 2, 5, 19), steps(g, 19, 5)
    real, matrix, bias = tensor(g, 2, 5, 19), weights(g, 19, 24), g.normal(24)
    columns, zeros = scales(g, 24), g.integers(24, low=-3, high=4, dtype=I8)
    addend = g.integers(24, low=-999, high=999, dtype=I32)
    packed = (x, matrix, bias, scale, columns, I32([5, 3]), zero, zeros, tensor(g, 2, 2, 2, 3, 4))
    g.returns(
        g.microsoft("DynamicQuantizeMatMul", real, matrix, columns, zeros, bias),
        g.microsoft("DynamicQuantizeMatMul", real, matrix, 0.01),
        g.microsoft("MatMulIntegerToFloat", x, matrix, scale, columns, zero, zeros, bias),
        g.microsoft("MatMulIntegerToFloat", x, matrix, columns, scale),
        g.microsoft(
            "QGemm", *rows, matrix.T, columns, zeros, addend, transA=1, transB=1, alpha=2.0
        ),
        *g.microsoft("QAttention", *packed, num_heads=2, unidirectional=1, results=2),
    )
    check(g)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_qlinear_operators(dtype):
    g = Graph()
    x, row = steps(g, 3, 5, 19, dtype=dtype), steps(g, 19, dtype=dtype)
    out, condition = grid(g, dtype, 0.05), g.input("condition", g.normal(5, 1) > 0)
    fine = 1 / 200.7, dtype(np.iinfo(dtype).min)
    per_row = scales(g, 5) * 9, g.bytes(5, dtype=dtype)
    reals = g.microsoft("DequantizeLinear", x[0], *per_row)
    g.returns(
        g.microsoft("QLinearAdd", *x, *row, *out),
        g.microsoft("QLinearAdd", *x, *row, out[0]),
        g.microsoft("QLinearMul", *row, *x, *out),
        g.microsoft("QLinearSigmoid", *x, *fine),
        g.microsoft("QLinearLeakyRelu", *x, *out, alpha=0.2),
        g.microsoft("QLinearWhere", condition, *x, *row, *out),
        g.microsoft("QLinearConcat", *out, *x, *steps(g, 3, 2, 19, dtype=dtype), axis=-2),
        *(g.microsoft("QLinearSoftmax", *x, *fine, axis=1, opset=n) for n in (11, 13)),
        g.microsoft("QuantizeLinear", reals, scales(g, 3) * 9, g.bytes(3, dtype=dtype), axis=0),
    )
    check_steps(g)


def test_qlinear_windows_and_gemm():
    g = Graph()
    image, out = steps(g, 2, 6, 9, 6), grid(g, step=0.02)
    filters = weights(g, 8, 3, 3, 3), scales(g, 8), np.zeros(8, I8)
    bias, window = g.integers(8, low=-999, high=999, dtype=I32), {"kernel_shape": [3, 3]}
    window |= {"pads": [1, 0, 1, 1], "strides": [1, 2]}
    matrix = weights(g, 19, 8), *filters[1:]
    g.returns(
        g.QLinearConv(*image, *filters, *out, bias, group=2, **window),
        g.microsoft("QLinearConv", *image, *filters, *out, group=2, channels_last=1),
        g.microsoft("QLinearAveragePool", *image, *out, count_include_pad=1, **window),
        g.microsoft("QLinearAveragePool", *image, *out, channels_last=1, ceil_mode=1, **window),
        *(g.microsoft("QLinearGlobalAveragePool", *image, *out, channels_last=n) for n in (0, 1)),
        g.microsoft("NhwcMaxPool", image[0], **window),
        g.microsoft("QGemm", *steps(g, 13, 19), *matrix, bias, *out),
    )
    check_steps(g)


X, PACKED, TABLE = (2, 5, 8), (8, 24), (9, 4)


@pytest.mark.parametrize(
    ("op", "operands", "given", "message"),
    [
        ("Attention", [X, PACKED], {"do_rotary": 1}, "'do_rotary' is not supported"),
        ("Attention", [X, PACKED], {"past_present_share_buffer": 1}, "'past_present_share_buffer'"),
        ("Attention", [X, PACKED, *[""] * 4, I32(1)], {}, "'past_sequence_length' is not"),
        ("Attention", [X, PACKED, "", np.ones((2, 1, 5, 5), I32)], {}, "the mask has rank 4"),
        ("Attention", [X, PACKED, "", np.ones(3, I32)], {}, "a mask of rank 1 must have"),
        ("Attention", [X, PACKED, (23,)], {}, "packed parameter and of Q, K and V together differ"),
        ("Attention", [X, (8, 25)], {}, "Q, K and V together and of the weights differ"),
        ("Attention", [X, PACKED], {"qkv_hidden_sizes": [8, 16]}, "must be 3 numbers"),
        ("MultiHeadAttention", [(2, 5, 2, 3, 4)], {}, "packed queries, keys and values"),
        ("MultiHeadAttention", [X, X, X, *[""] * 6, I32(1)], {}, "'cache_indirection' is not"),
        ("MultiHeadAttention", [X, X, X, "", "", "", *[(2, 2, 1, 4)] * 2], {}, "present_key"),
        ("RotaryEmbedding", [X, [0], TABLE, TABLE], {"scale": 2.0}, "'scale' is not supported"),
        ("RotaryEmbedding", [X, [0], TABLE, TABLE], {"is_packed_batching": 1}, "is_packed_batch"),
        ("RotaryEmbedding", [X, [0], TABLE, TABLE], {"num_heads": 2}, "to be rotated differ"),
        ("RotaryEmbedding", [X, [0, 1], TABLE, TABLE], {}, "input 1 must be one number, not [2]"),
        ("BiasGelu", [X, (5, 8)], {}, "the bias [5, 8] is no row of the input"),
        ("SkipLayerNormalization", [X, X, (7,)], {}, "the widths of gamma and the input differ"),
        ("FusedMatMul", [TABLE, TABLE], {"transBatchA": 1}, "needs a rank of at least 3"),
        ("FusedGemm", [TABLE, (4, 4)], {"activation": "Exp"}, "the activation 'Exp' is not"),
        ("FusedGemm", [TABLE, (4, 4)], {"activation": "Relu", "activation_beta": 1.0}, "beta'"),
        ("FusedConv", [X, (1, 5, 1)], {"activation": "Clip"}, "takes 2 activation_params, not 0"),
        ("QLinearSigmoid", [U8([1]), (2,), U8(0), 1.0], {}, "input 1 must be one number"),
        ("QLinearSigmoid", [U8([1]), 1.0, U8(0), 1.0], {"axis": 0}, "'axis' is not supported"),
        ("QLinearConcat", [1.0, U8(0), U8([1]), 1.0], {"axis": 0}, "each part needs a tensor"),
    ],
)
def test_refusals(op, operands, given, message):
    g = Graph()
    operands = [tensor(g, *x) if isinstance(x, tuple) else x for x in operands]
    g.returns(g.microsoft(op, *operands, **given, **{"num_heads": 2} if "Att" in op else {}))
    with pytest.raises(fuse_mlir.Error, match=rf"\(com.microsoft.{op}\): .*{re.escape(message)}"):
        fuse_mlir.compile(g.model())
