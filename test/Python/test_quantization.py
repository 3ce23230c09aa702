"""Products of bytes are exact, and 16-bit floats are widened, in every layout."""

import itertools
import platform

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph
from cases.retarget import compile_as
from cases.traps import TRAPS
from cases.workloads import workload

BYTES = (np.int8, np.uint8)
PAIRS = list(itertools.product(BYTES, BYTES))
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")


def centred(array, zero):
    return array.astype(np.int32) - np.asarray(zero, np.int32)


def integer_product(lhs, rhs, m, k, n, rows=None, constant=True):
    g = Graph()
    x, weights = g.bytes(m, k, dtype=lhs), g.bytes(k, n, dtype=rhs)
    # The pairs of products that would saturate 16 bits.
    x[0], x[-1], weights[:, 0], weights[:, -1] = (
        limit for dtype in (lhs, rhs) for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    x_zero, zeros = g.bytes(dtype=lhs), g.bytes(n, dtype=rhs)
    product = g.MatMulInteger(
        g.input("x", x, (rows or m, k)),
        weights if constant else g.input("weights", weights),
        g.input("zero", x_zero),
        zeros,
    )
    return g.returns(product, known=[centred(x, x_zero) @ centred(weights, zeros)])


@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
@pytest.mark.parametrize("shape", [(13, 67, 70), (1, 512, 5)])
def test_signedness(lhs, rhs, shape):
    check(integer_product(lhs, rhs, *shape))


@pytest.mark.parametrize(
    "arguments",
    [
        {"m": 17, "k": 130, "n": 33, "rows": "rows"},
        {"m": 7, "k": 66, "n": 35, "constant": False},
        {"m": 7, "k": 65, "n": 35, "constant": False},
        {"m": 9, "k": 3, "n": 400},
        {"m": 9, "k": 5, "n": 400},
        {"m": 7, "k": 20001, "n": 17},
    ],
    ids=str,
)
def test_shapes(arguments):
    check(integer_product(np.uint8, np.int8, **arguments))


@x86
@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
@pytest.mark.parametrize(("cpu", "depth"), [("cascadelake", 67), ("alderlake", 5), ("znver4", 128)])
def test_layout_of_vnni(lhs, rhs, cpu, depth, tmp_path):
    graph = integer_product(lhs, rhs, 13, depth, 270)
    model, tiled = compile_as(cpu, graph.save(tmp_path))
    assert 'micro_kernel = <"vpdpbusd"' in tiled
    assert_close(model.run(graph.feeds), graph.expected())


@x86
@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v4"])
def test_layout_of_pairs(cpu, tmp_path):
    graph = integer_product(np.int8, np.uint8, 13, 67, 70)
    model, tiled = compile_as(cpu, graph.save(tmp_path))
    assert 'micro_kernel = <"vpmaddwd"' in tiled
    assert_close(model.run(graph.feeds), graph.expected())


@pytest.mark.parametrize("second", BYTES)
def test_siblings_share_a_kernel(second):
    g = Graph()
    x = g.bytes(11, 50, dtype=np.uint8)
    weights = [g.bytes(50, 37, dtype=dtype) for dtype in (np.int8, second)]
    products = [g.MatMulInteger(g.input("x", x), each) for each in weights]
    known = [centred(x, 0) @ centred(each, 0) for each in weights]
    check(g.returns(*products, kernels=["dense"], known=known))


def test_zero_points_of_rows_and_batches():
    g = Graph()
    a, b = g.bytes(2, 7, 19, dtype=np.uint8), g.bytes(2, 19, 7, dtype=np.int8)
    rows, columns = g.bytes(2, 7, 1, dtype=np.uint8), g.bytes(2, 1, 7, dtype=np.int8)
    stacked = g.MatMulInteger(g.input("a", a), g.input("b", b), rows, columns)
    single = g.MatMulInteger(g.input("a0", a[0]), b[0], rows[0, :, 0], columns[0, 0])
    exact = centred(a, rows) @ centred(b, columns)
    check(g.returns(stacked, single, known=[exact, exact[0]]))


def test_one_zero_point_of_a_dynamic_size():
    g = Graph()
    x, weights = g.bytes(6, dtype=np.uint8), g.bytes(6, 4, dtype=np.uint8)
    zero = g.input("zero", np.uint8([77]), ["count"])
    steps = centred(x, 77)
    outputs = {
        g.MatMulInteger(g.input("x", x), weights, zero): steps @ centred(weights, 0),
        g.DequantizeLinear("x", np.float32([0.5]), zero): (steps / 2).astype(np.float32),
        g.ConvInteger(x[None, None], np.uint8([[[2]]]), zero): 2 * steps[None, None],
    }
    model = check(g.returns(*outputs, known=list(outputs.values())))
    with pytest.raises(fuse_mlir.Error, match="zero"):
        model.run({"x": x, "zero": np.uint8([1, 2])})


@pytest.mark.parametrize("dtype", [*BYTES, np.int16, np.uint16])
@pytest.mark.parametrize("axis", [0, -2, 2])
def test_quantize_along_an_axis(dtype, axis):
    g = Graph(opset=21)
    x = g.normal(7, 7, 7, scale=np.iinfo(dtype).max / 8)
    x.flat[:2] = np.inf, -np.inf
    grid = np.linspace(0.05, 0.3, 7, dtype=np.float32), g.bytes(7, dtype=dtype)
    steps = g.QuantizeLinear(g.input("x", x), *grid, axis=axis)
    check(g.returns(steps, g.DequantizeLinear(steps, *grid, axis=axis)))


@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_dynamic_range_includes_zero(offset):
    g = Graph()
    x = g.input("x", g.normal(3, 5, 67) + np.float32(offset), ("batch", "length", 67))
    check(g.returns(*g.DynamicQuantizeLinear(x, results=3)))


@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
def test_qlinear_matmul_is_one_kernel(lhs, rhs):
    g = Graph()
    x = g.input("x", g.bytes(13, 64, dtype=lhs))
    # With powers of two for scales, the reference's float64 rounds alike.
    scales = 2.0 ** g.integers(37, low=-9, high=-5, dtype=np.float32)
    weights = g.bytes(64, 37, dtype=rhs), scales, np.zeros(37, rhs)
    g.returns(g.QLinearMatMul(x, 0.25, lhs(7), *weights, 4.0, lhs(20)), kernels=["dense"])
    g.known = ReferenceEvaluator(g.model()).run(None, g.feeds)
    check(g)


def test_qdq_layer_is_one_kernel():
    g = Graph()
    x = g.DequantizeLinear(g.input("x", g.bytes(13, 67, dtype=np.uint8)), 0.02, np.uint8(120))
    # Zero points this many are not folded, but stay in the file.
    scales, zeros = np.abs(g.normal(1100, scale=0.01)), np.zeros(1100, np.int8)
    weights = g.DequantizeLinear(g.bytes(1100, 67, dtype=np.int8), scales, zeros, axis=0)
    model = check(
        g.returns(g.Relu(g.Gemm(x, weights, g.normal(1100), transB=1)), kernels=["dense"])
    )
    assert "ScaleAfterProduct" in model.report()["kernels"][0]["rules"]


def test_weights_that_spell_out_their_location(tmp_path):
    """ONNX Runtime's quantizer writes them so."""
    graph = integer_product(np.uint8, np.int8, 3, 128, 128)
    for tensor in graph.initializers:
        tensor.data_location = TensorProto.DEFAULT
    assert_close(fuse_mlir.compile(graph.save(tmp_path)).run(graph.feeds), graph.expected())


def test_scale_along_the_sum_is_explained():
    missed = check(TRAPS["qdq_scale_along_reduction"]()).report()["missed"]
    assert any(m["rule"] == "quantization" and "summed" in m["reason"] for m in missed), missed


def test_softmax_int8_value_is_two_kernels():
    model = check(workload("softmax_int8_value", small=True), offload="none")
    kinds = [kernel["kind"] for kernel in model.report()["kernels"]]
    assert kinds == ["dense", "attention"]


@pytest.mark.parametrize("axis", [0, -1])
def test_quantization_in_blocks(axis):
    g = Graph(opset=21)
    x = g.input("x", g.normal(7, 11, scale=20))
    blocks = (2, 11) if axis == 0 else (7, 3)
    parameters = np.abs(g.normal(*blocks)) + 0.1, g.bytes(*blocks, dtype=np.int8)
    quantized = g.QuantizeLinear(x, *parameters, axis=axis, block_size=4)
    check(g.returns(quantized, g.DequantizeLinear(quantized, *parameters, axis=axis, block_size=4)))


def test_precision_of_the_division():
    g = Graph(opset=23)
    x = g.input("x", g.normal(300, scale=3000))
    steps = g.feeds["x"].astype(np.float16) / np.float16(0.7)
    quantized = g.QuantizeLinear(x, 0.7, np.int16(0), precision=TensorProto.FLOAT16)
    check(g.returns(quantized, known=[np.rint(steps).astype(np.int16)]))


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize("channels", [6, 130])
def test_integer_convolution(left, right, channels):
    g = Graph()
    x, w = g.bytes(2, channels, 7, 9, dtype=left), g.bytes(10, channels // 2, 3, 3, dtype=right)
    # Extremes make sums that f32 would round.
    x[0], w[0] = np.iinfo(left).max, np.iinfo(right).max
    x_zero, w_zero = left(np.iinfo(left).min), g.bytes(10, dtype=right)
    w_zero[0] = np.iinfo(right).min
    padded = np.pad(centred(x, x_zero), [(0, 0), (0, 0), (1, 0), (2, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2]
    filters = centred(w, w_zero[:, None, None, None]).reshape(2, 5, -1, 3, 3)
    sums = np.einsum("ngcyxij,gocij->ngoyx", windows.reshape(2, 2, -1, 3, 10, 3, 3), filters)
    image = g.input("x", x, ["batch", channels, "height", 9])
    y = g.ConvInteger(image, w, x_zero, w_zero, group=2, pads=[1, 2, 0, 1], strides=[2, 1])
    check(g.returns(y, known=[sums.reshape(2, 10, 3, 10)]))


def test_integer_convolution_wraps():
    g = Graph()
    ones = np.full((1, 40000, 1), 255, np.uint8)
    wrapped = np.full((1, 1, 1), 40000 * 255 * 255).astype(np.int32)
    check(g.returns(g.ConvInteger(g.input("x", ones), ones), known=[wrapped]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x, q: g.QuantizeLinear(x, g.normal(5)), r"\[5\] does not broadcast to \[6\]"),
        (lambda g, x, q: g.QuantizeLinear(x, g.normal(6), axis=2), "does not fit axis 2"),
        (lambda g, x, q: g.QuantizeLinear(x, g.normal(4, 2), block_size=2), "differ: 3 and 2"),
        (lambda g, x, q: g.QuantizeLinear(x, g.normal(2), block_size=3), "not fit blocks of 3"),
        (lambda g, x, q: g.ConvInteger(q, q, np.int8([1, 2])), "must have one zero point"),
        (lambda g, x, q: g.DequantizeLinear(q, 1.0, np.uint8(1)), "a zero point is ui8"),
        (lambda g, x, q: g.MatMulInteger(x, g.bytes(6, 2, dtype=np.int8)), "8-bit integers"),
        (lambda g, x, q: g.DynamicQuantizeLinear(q, results=3)[0], "must be f32"),
    ],
)
def test_bad_quantization_is_refused(build, message):
    g = Graph(opset=21)
    x, q = g.input("x", g.normal(4, 6)), g.input("q", g.bytes(4, 6, dtype=np.int8))
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(g.returns(build(g, x, q)).model())


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("cpu", ["native", pytest.param("x86-64-v2", marks=x86)])
def test_narrow_floats_are_summed_in_f32(dtype, cpu):
    g = Graph(dtype=dtype)
    x, weights = g.normal(13, 1001), g.normal(1001, 70)
    factors = (g.Cast(each, to=TensorProto.FLOAT) for each in (g.input("x", x), weights))
    exact = (x.astype(np.float64) @ weights.astype(np.float64)).astype(np.float32)
    check(g.returns(g.MatMul(*factors), kernels=["dense"], known=[exact]), cpu=cpu)


def float_product(depth):
    g = Graph()
    x, weights, bias = g.normal(13, depth), g.normal(depth, 70), g.normal(70)
    g.returns(g.Add(g.MatMul(g.input("x", x, ("rows", depth)), weights), bias))
    rounded = [each.astype(ml_dtypes.bfloat16).astype(np.float64) for each in (x, weights)]
    return g, (rounded[0] @ rounded[1] + bias).astype(np.float32)


@x86
def test_precision_bf16_rounds_only_the_factors(tmp_path):
    graph, rounded = float_product(130)
    model, _ = compile_as("znver4", graph.save(tmp_path), "precision=bf16")
    assert_close(model.run(graph.feeds), [rounded])


@x86
@pytest.mark.parametrize(
    ("cpu", "depth"), [("x86-64-v3", 130), ("sapphirerapids", 130), ("znver4", 131)]
)
def test_precision_bf16_stays_f32_unless_faster(cpu, depth, tmp_path):
    graph, _ = float_product(depth)
    model, _ = compile_as(cpu, graph.save(tmp_path), "precision=bf16")
    assert_close(model.run(graph.feeds), graph.expected())
