"""Each graph has one flaw. The report names just that, and without it the graph fuses."""

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.graph import Graph

F32, F64, I32 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32


def report(g, *outputs, **options):
    model = g.returns(*outputs).model()
    return fuse_mlir.compile(model, stop_after="linalg", offload="none", **options).report()


def check(build, flaw, family, reason):
    (miss,) = build(flaw)["missed"]
    assert miss["rule"] == family and reason in miss["reason"], miss
    mended = build(None)
    assert mended["missed"] == []
    assert family in [kernel["kind"] for kernel in mended["kernels"]]


def tensor(g, name, *shape):
    return g.input(name, g.normal(*shape))


def reshape(g, x, *shape):
    return g.Reshape(x, np.array(shape))


def attention(flaw, **options):
    g = Graph()
    q, k, v = (tensor(g, name, 2, 6, 6) for name in "qkv")
    extra = []
    match flaw:
        case "constant keys":
            scores = g.MatMul(q, g.normal(6, 6))
        case "integer scores":
            scores = g.Cast(g.MatMul(g.Cast(q, to=I32), g.Cast(k, to=I32)), to=F32)
        case "wide scores":
            scores = g.Cast(g.MatMul(g.Cast(q, to=F64), g.Cast(k, to=F64)), to=F32)
        case "outer product":
            scores = g.MatMul(tensor(g, "column", 2, 6, 1), tensor(g, "row", 2, 1, 6))
        case "reshaped scores":
            scores = reshape(g, g.MatMul(tensor(g, "a", 2, 9, 6), tensor(g, "b", 2, 6, 4)), 2, 6, 6)
        case "repeated scores":
            scores = g.Add(g.MatMul(tensor(g, "one", 2, 1, 6), k), tensor(g, "bias", 2, 6, 6))
            scores = g.Concat(g.Slice(scores, [1], [6], [2]), tensor(g, "sink", 2, 6, 1), axis=2)
        case _:
            scores = g.MatMul(q, k)
    scaled = g.Mul(scores, 0.3)
    weights = g.Softmax(scaled, axis=1 if flaw == "axis" else 2)
    match flaw:
        case "returned after dropout":
            extra = [weights := g.Mul(weights, tensor(g, "keep", 2, 6, 6))]
        case "values from probabilities":
            v = g.MatMul(v, g.ReduceMean(weights, axes=[0]))
        case "returned scores":
            extra = [scaled]
        case "returned product":
            extra = [scores]
        case "dropout":
            weights = g.Mul(weights, tensor(g, "keep", 2, 6, 6))
        case "slice":
            weights = g.Slice(weights, [0], [4], [1])
        case "joined":
            weights = g.Concat(weights, q, axis=1)
        case "reshaped probabilities":
            weights, v = reshape(g, weights, 2, 9, 4), tensor(g, "short", 2, 4, 6)
        case "constant values":
            v = g.normal(6, 6)
        case "wide values":
            weights, v = g.Cast(weights, to=F64), g.Cast(v, to=F64)
        case "integer values":
            weights, v = g.Cast(g.Mul(weights, 99.0), to=I32), g.Cast(v, to=I32)
    return report(g, g.MatMul(weights, v), *extra, **options)


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("axis", "the product does not sum along the axis of the softmax"),
        ("returned after dropout", "a second use, after a guard or work with another tensor"),
        ("values from probabilities", "a second use, which the product may have to wait for"),
        ("returned scores", "the scores are also returned"),
        ("returned product", "the kernel of the scores also stores"),
        ("dropout", "the probabilities go through mul"),
        ("slice", "only a slice of the probabilities is used"),
        ("joined", "the probabilities go through concat"),
        ("reshaped probabilities", "the probabilities are reshaped to sizes that do not factor"),
        ("reshaped scores", "the scores are reshaped to sizes that do not factor"),
        ("repeated scores", "the scores are stored for"),
        ("constant values", "reads the probabilities has constant weights"),
        ("constant keys", "makes the scores has constant weights"),
        ("integer values", "reads the probabilities is of integers"),
        ("integer scores", "makes the scores is of integers"),
        ("wide values", "the product after it is in f64"),
        ("wide scores", "the product before it is in f64"),
        ("outer product", "each score is a single product"),
    ],
)
def test_attention(flaw, reason):
    check(attention, flaw, "attention", reason)


def test_a_family_that_is_off_has_no_misses():
    assert attention("axis", disable=["attention"])["missed"] == []


def test_a_classifier_and_a_router_are_no_attention():
    g = Graph()
    x = tensor(g, "x", 5, 8)
    classes = g.Softmax(g.MatMul(x, g.normal(8, 3)))
    gates = g.Softmax(g.MatMul(x, g.normal(8, 4)))
    assert report(g, classes, g.Mul(g.MatMul(x, g.normal(8, 4)), gates))["missed"] == []


def softmax(flaw):
    g = Graph()
    x = tensor(g, "x", 6, 6)
    largest = g.ReduceMax(tensor(g, "y", 6, 6) if flaw == "other maximum" else x, axes=[1])
    if flaw == "floor":
        largest = g.Max(largest, -5.0)
    shifted = x if flaw == "no maximum" else g.Sub(x, largest)
    powers = g.Exp(g.Mul(shifted, 0.3) if flaw == "temperature" else shifted)
    if flaw == "mask":
        powers = g.Mul(powers, tensor(g, "mask", 6))
    total = g.ReduceSum(powers, [1])
    match flaw:
        case "epsilon":
            total = g.Add(total, 1e-6)
        case "transposed sum":
            total = g.Transpose(total)
        case "transposed terms":
            powers = g.Transpose(powers)
        case "factor":
            powers = g.Mul(powers, 3.0)
        case "late":
            powers = g.MatMul(powers, tensor(g, "v", 6, 4))
    return report(g, g.Div(powers, total))


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("no maximum", "the input's maximum is not subtracted first"),
        ("other maximum", "the maximum is taken of another tensor"),
        ("floor", "the maximum goes through max before it is subtracted"),
        ("temperature", "exp is applied to the result of mul"),
        ("mask", "the exponentials go through mul before they are summed"),
        ("epsilon", "the sum goes through add before it divides"),
        ("transposed sum", "before it divides"),
        ("transposed terms", "the exponentials go through transpose before they are divided"),
        ("factor", "another factor is multiplied in"),
        ("late", "the sum divides the product of the exponentials with the values"),
    ],
)
def test_softmax(flaw, reason):
    check(softmax, flaw, "softmax", reason)


def norm(flaw, centred=False):
    g = Graph()
    x = raw = tensor(g, "x", 6, 6)
    if centred:
        x = g.Sub(x, g.ReduceMean(x, axes=[1]))
    squares, extra = g.Mul(x, x), []
    if flaw == "transposed squares":
        squares = g.Transpose(squares)
    if flaw in ("unbiased", "shared sum"):
        total = g.ReduceSum(squares, [1])
        variance = g.Div(total, 5.0 if flaw == "unbiased" else 6.0)
        extra = [total] * (flaw == "shared sum")
    else:
        variance = g.ReduceMean(squares, axes=[1])
    if flaw == "loss":
        return report(g, variance)
    if flaw == "quantized":
        variance = g.DequantizeLinear(g.QuantizeLinear(variance, 0.1), 0.1)
    variance = g.Max(variance, 1e-5) if flaw == "clamp" else g.Add(variance, 1e-5)
    root = variance if flaw == "no root" else g.Sqrt(variance)
    match flaw:
        case "deviation":
            return report(g, root)
        case "clamped root":
            root = g.Max(root, 0.1)
        case "other tensor":
            x = raw if centred else tensor(g, "y", 6, 6)
        case "transposed input":
            x = g.Transpose(x)
        case "product":
            return report(g, g.Mul(x, root))
        case "shared factor":
            factor = g.Div(g.normal(6), root)
            return report(g, g.Mul(x, factor), factor)
        case "returned variance":
            extra = [variance]
    return report(g, g.Div(x, root), *extra)


@pytest.mark.parametrize("family", ["rms_norm", "layer_norm"])
@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("loss", "the mean of squares is only returned, as a loss is"),
        ("deviation", "the root of the mean of squares is only returned"),
        ("clamp", "the mean of squares goes to max, where a norm would take its root"),
        ("quantized", "the mean of squares is quantized, where a norm would take its root"),
        ("no root", "goes to div, where a norm would take its root"),
        ("clamped root", "goes to max, where a norm would divide its input by it"),
        ("unbiased", "not divided by exactly the number of its terms"),
        ("shared sum", "the sum of squares has a use besides their mean"),
        ("transposed squares", "the squares go through transpose before their mean"),
        ("transposed input", "the input is reshaped or rounded differently"),
        ("other tensor", "the root divides another tensor"),
        ("product", "the root of the mean of squares multiplies"),
        ("shared factor", "that product is shared"),
    ],
)
def test_norm(family, flaw, reason):
    check(lambda flaw: norm(flaw, family == "layer_norm"), flaw, family, reason)


@pytest.mark.parametrize("centred", [False, True])
def test_a_variance_that_stays_beside_its_norm_is_no_miss(centred):
    assert norm("returned variance", centred)["missed"] == []
