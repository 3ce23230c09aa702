"""Factors that are slices or empty, whose addressing has dimensions of size 1 and 0."""

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph

every_lowering = pytest.mark.parametrize(
    "options", [{"offload": "none"}, {"offload": "all"}, {"vectorize": False}], ids=str
)


def sliced(g, name, shape, dims, axis):
    return g.Slice(g.input(name, g.normal(*shape), dims), [1], [2], [axis])


@every_lowering
def test_one_row_as_the_left_factor(options):
    g = Graph()
    row = sliced(g, "a", (3, 4, 7), ["batch", 4, "depth"], 1)
    right = g.input("b", g.normal(3, 7, 19), ["batch", "depth", 19])
    check(g.returns(g.MatMul(row, right)), **options)


@every_lowering
def test_one_matrix_of_each_factor(options):
    g = Graph()
    row = sliced(g, "a", (3, 4, 1, 7), ["batch", 4, 1, "depth"], 1)
    column = sliced(g, "b", (3, 2, 7, 1), ["batch", 2, "depth", 1], 1)
    check(g.returns(g.MatMul(row, column)), **options)


@every_lowering
def test_attention_of_one_sliced_query(options):
    g = Graph()
    q = sliced(g, "q", (3, 4, 7), ["batch", 4, "depth"], 1)
    k = g.input("k", g.normal(3, 7, 5), ["batch", "depth", "keys"])
    v = g.input("v", g.normal(3, 5, 9), ["batch", "keys", "features"])
    check(g.returns(g.MatMul(g.Softmax(g.MatMul(q, k)), v)), **options)


EMPTY = [(0, 8, 5), (3, 0, 5), (3, 8, 0), (0, 0, 0)]


def quantized_product(form, m, k, n, dims):
    """With its exact result: no term or no element, so only zeros."""
    g = Graph(opset=21)
    x = g.input("x", g.normal(2, m, k), ["batch", "m", "k"] if dims else None)
    a, scale, zero = g.DynamicQuantizeLinear(x, results=3)
    if form == "activations":
        y = g.input("y", g.normal(2, k, n), ["batch", "k", "n"] if dims else None)
        b, _, b_zero = g.DynamicQuantizeLinear(g.Relu(y), results=3)
        return g.returns(g.MatMulInteger(a, b, zero, b_zero), known=[np.zeros((2, m, n), np.int32)])
    weights, scales, zeros = g.bytes(k, n, dtype=np.int8), g.normal(n), g.bytes(n, dtype=np.int8)
    if form == "integer":
        product, dtype = g.MatMulInteger(a, weights, zero, zeros), np.int32
    elif form == "linear":
        product = g.QLinearMatMul(a, scale, zero, weights, scales, zeros, 0.5, np.uint8(0))
        dtype = np.uint8
    else:
        real = g.DequantizeLinear(a, scale, zero), g.DequantizeLinear(weights, scales, zeros)
        product, dtype = g.MatMul(*real), np.float32
    return g.returns(product, known=[np.zeros((2, m, n), dtype)])


@pytest.mark.parametrize("form", ["activations", "integer", "linear", "dequantized"])
@pytest.mark.parametrize("sizes", EMPTY, ids=str)
def test_quantized_product_with_an_empty_dimension(form, sizes):
    check(quantized_product(form, *sizes, dims=False), offload="all")


@pytest.mark.parametrize(("form", "empties"), [("activations", EMPTY), ("integer", EMPTY[:1])])
def test_quantized_product_that_is_empty_in_this_call(form, empties):
    graphs = [quantized_product(form, *sizes, dims=True) for sizes in empties]
    model = fuse_mlir.compile(graphs[0].model())
    for graph in graphs:
        assert_close(model.run(graph.feeds), graph.expected())


@every_lowering
def test_a_widened_factor_meets_no_columns(options):
    g = Graph(dtype=np.float16)
    x, y = g.input("x", g.normal(48, 48)), g.input("y", g.normal(48, 0))
    check(g.returns(g.MatMul(x, y), known=[np.zeros((48, 0), np.float16)]), **options)


@every_lowering
def test_no_rows_meet_several_panels_of_weights(options):
    g = Graph()
    x, image = g.input("x", g.normal(0, 8)), g.input("image", g.normal(0, 8, 5))
    steps = g.input("steps", g.bytes(0, 8, dtype=np.uint8))
    products = (
        g.MatMul(x, g.normal(8, 65)),
        g.Conv(image, g.normal(65, 8, 3)),
        g.MatMulInteger(steps, g.bytes(8, 65, dtype=np.int8)),
        g.MatMulInteger(steps, g.input("other", g.bytes(8, 65, dtype=np.int8))),
    )
    check(g.returns(*products), **options)


@pytest.mark.parametrize("dims", [None, ["batch", "length", 48]], ids=["fixed", "dynamic"])
def test_quantized_scores_of_sibling_projections(dims):
    g = Graph()
    x, scale, zero = g.DynamicQuantizeLinear(g.input("x", g.normal(2, 9, 48), dims), results=3)
    factors = []
    for order in ([0, 2, 1, 3], [0, 2, 3, 1]):
        sums = g.MatMulInteger(x, g.bytes(48, 48, dtype=np.uint8), zero, np.uint8(128))
        projected = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, 0.01))
        heads = g.Transpose(g.Reshape(projected, [0, 0, 3, 16]), perm=order)
        factors.append(g.DynamicQuantizeLinear(heads, results=3))
    (q, _, q_zero), (k, _, k_zero) = factors
    model = check(g.returns(g.MatMulInteger(q, k, q_zero, k_zero)))
    if dims:
        assert_close(model.run({"x": g.normal(2, 0, 48)}), [np.zeros((2, 3, 0, 0), np.int32)])


def test_zero_points_of_rows_with_dynamic_sizes():
    g = Graph()
    a, zeros, b = (g.bytes(*shape, dtype=np.uint8) for shape in ((2, 3, 4), (2, 3, 1), (4, 5)))
    x, zero = g.input("a", a, [None] * 3), g.input("zeros", zeros, [None] * 3)
    exact = (a.astype(np.int32) - zeros) @ b.astype(np.int32)
    model = check(g.returns(g.MatMulInteger(x, b, zero), known=[exact]))
    with pytest.raises(fuse_mlir.Error, match="matmulinteger0"):
        model.run({"a": a, "zeros": a})


@pytest.mark.parametrize("cpu", ["x86-64-v3", "native"])
@pytest.mark.parametrize("depth, columns", [(64, 192), (203, 500)])
def test_few_rows_stream_their_weights(depth, columns, cpu):
    g = Graph()
    weights, bias = g.normal(depth, columns), g.normal(columns)
    x, fixed = g.input("x", g.normal(1, depth), ["rows", depth]), g.normal(7, depth)
    shared = g.operand(weights)
    layers = [g.Add(g.MatMul(each, shared), bias) for each in (x, g.input("fixed", fixed))]
    model = check(g.returns(*layers), offload="none", cpu=cpu)
    assert model.report()["weights_bytes"] < 1.1 * weights.nbytes
    for rows in range(19):
        x = g.normal(rows, depth)
        assert_close(model.run({"x": x, "fixed": fixed})[:1], [x @ weights + bias])
