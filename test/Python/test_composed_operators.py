"""The operators that are formulas of a few primitives, against ONNX Runtime."""

import numpy as np
import pytest
from forms import check_forms, kinds, run_reference
from onnx import TensorProto

from cases.check import check
from cases.graph import Graph

TOKENS, SIZES = ["batch", "length", 6], [(3, 19), (1, 1)]
IMAGE, IMAGE_SIZES = ["batch", 8, "height", "width"], [(2, 6, 20), (1, 2, 2)]
ACTIVATIONS = ["Celu", "Elu", "Mish", "Selu", "Shrink", "Softsign", "ThresholdedRelu"]


def test_activations():
    def build(g, x):
        results = [getattr(g, op)(x) for op in ACTIVATIONS]
        results += [getattr(g, op)(x, alpha=0.5) for op in ("Celu", "Elu", "ThresholdedRelu")]
        return [*results, g.PRelu(x, g.normal(6)), g.Mean(x, g.normal(6), 1.0)]

    check_forms(build, TOKENS, SIZES)


def test_gates():
    def build(g, x):
        return [g.SwiGLU(x, g.Neg(x), alpha=1.5), g.GeGLU(x, x, approximate="tanh")]

    check_forms(build, TOKENS, SIZES, opset=29, oracle=run_reference)


def test_activations_join_an_epilogue():
    g = Graph(opset=21)
    y = g.input("x", g.normal(5, 8))
    for op in [*ACTIVATIONS, "Asinh"]:
        y = getattr(g, op)(g.MatMul(y, g.normal(8, 8)))
    check(g.returns(y, kernels=["dense"] * (len(ACTIVATIONS) + 1)), offload="none")


@pytest.mark.parametrize("options", [{}, {"vectorize": False}], ids=str)
def test_bits(options):
    """As inputs, and as constants that fold."""
    g = Graph(opset=28)
    results = []
    for dtype in (np.int8, np.uint16, np.int32, np.uint64):
        width = np.iinfo(dtype).bits
        values = g.rng.integers(0, 256, 7 * width // 8, np.uint8).view(dtype)[:, None]
        counts = np.int64([0, 1, 5, width - 1, width, 100, -1]).astype(dtype)
        for x in (g.input(f"x{len(results)}", values), values):
            results += [g.BitShift(x, counts, direction=to) for to in ("LEFT", "RIGHT")]
        results += [g.BitwiseNot(g.BitwiseOr(g.BitwiseXor(results[-3], counts), values))]
        results += [g.BitwiseAnd(results[-1], counts)]
    g.returns(*results)
    check(g.returns(*results, known=run_reference(g.model(), g.feeds)), **options)


@pytest.mark.parametrize("options", [{}, {"vectorize": False}], ids=str)
def test_reductions(options):
    def build(g, x):
        near_one, whole = g.Cos(g.Mul(x, 0.1)), g.Cast(g.Sign(x), to=TensorProto.INT32)
        return [
            *(g.ReduceProd(near_one, axes, keepdims=0) for axes in ([1], [-1], [0, 1, 2])),
            g.ReduceProd(whole, [1]),
            g.Reshape(x, g.ReduceProd(g.Shape(x))),
            g.ReduceL1(x, [1]),
            g.ReduceSumSquare(whole, [0, 2]),
            g.ReduceLogSum(g.Abs(x), [2]),
            g.ReduceLogSumExp(g.Mul(x, 100.0), [1], keepdims=0),
            g.Hardmax(g.Round(x), axis=1),
        ]

    check_forms(build, TOKENS, [(3, 70), (1, 1)], **options)


def test_log_sum_exp_of_infinities():
    g = Graph(opset=18)
    x = np.float32([[-np.inf, -np.inf], [np.inf, 1], [np.nan, np.inf], [-np.inf, 2]])
    known = [np.float32([[-np.inf], [np.inf], [np.nan], [2]])]
    check(g.returns(g.ReduceLogSumExp(g.input("x", x), [1]), known=known))


def test_losses():
    def build(g, x):
        labels, weights = g.input("labels", g.integers(3, 6, low=0, high=5)), np.abs(g.normal(5))
        return [
            g.NegativeLogLikelihoodLoss(x, labels, reduction="none"),
            g.NegativeLogLikelihoodLoss(x, labels, weights, ignore_index=2),
            *g.SoftmaxCrossEntropyLoss(x, labels, weights, reduction="sum", results=2),
        ]

    check_forms(build, ["batch", 5, 6], [(3,)])


@pytest.mark.parametrize(
    ("build", "kind"),
    [
        (lambda g, x: g.InstanceNormalization(x, g.normal(8), g.normal(8)), "layer_norm"),
        (
            lambda g, x: g.GroupNormalization(x, g.normal(8), g.normal(8), num_groups=2),
            "layer_norm",
        ),
        (lambda g, x: g.LpNormalization(x, axis=1), "rms_norm"),
    ],
)
def test_a_norm_is_one_kernel_with_its_activation(build, kind):
    model = check_forms(lambda g, x: [g.Relu(build(g, x))], IMAGE, IMAGE_SIZES, offload="none")
    assert kinds(model) == [kind]


def test_vectors_of_zeros_stay():
    g = Graph()
    x = g.input("x", np.float32([[0, 0], [3, -4], [3e-12, 4e-12]]))
    check(g.returns(g.LpNormalization(x), g.LpNormalization(x, p=1)))


def test_images():
    def build(g, x):
        return [
            g.GlobalMaxPool(x),
            g.GlobalLpPool(x, p=3),
            g.LpPool(x, kernel_shape=[2, 3], strides=[2, 1], pads=[0, 1, 1, 1]),
            g.LRN(x, size=3, alpha=0.5),
            g.MeanVarianceNormalization(x),
            g.SpaceToDepth(x, blocksize=2),
            *(g.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
            g.CenterCropPad(x, [3, 7], axes=[2, 3]),
        ]

    check_forms(build, IMAGE, IMAGE_SIZES)


def test_positions():
    def build(g, x):
        length = g.Gather(g.Shape(x), 1)
        lengths = g.Mod(g.ArgMax(g.ReduceSum(x, [1], keepdims=0), axis=1, keepdims=0), length)
        return [
            g.OneHot(g.Cast(x, to=TensorProto.INT64), length, np.float32([2, 5]), axis=1),
            g.EyeLike(g.Flatten(x), k=1),
            g.ReverseSequence(x, g.Add(lengths, 1), batch_axis=0, time_axis=1),
            g.HannWindow(g.Add(length, 3), periodic=0),
            g.HammingWindow(length),
            g.BlackmanWindow(g.Add(length, 3)),
        ]

    check_forms(build, TOKENS, SIZES)
