"""One node for each operator, and for each form of it that runs other code.

A row's name is its operator, then its form after a slash.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto, numpy_helper, parser

from cases.graph import Array, Graph

# BERT-base's activations and scores at 8x128, a batch of logits, and ResNet-50's first stage.
TOKENS, SCORES, LOGITS, IMAGE = (8, 128, 768), (8, 12, 128, 128), (8, 32000), (1, 64, 112, 112)
MATRIX, SHORT_ROWS = (1024, 768), (200_000, 4)
OPSET = 21


@dataclass(frozen=True)
class Random:
    """An operand that is drawn only when its row runs. It is fed, unless it is a weight."""

    shape: tuple[int, ...]
    draw: Callable[[Graph, tuple[int, ...]], Array]
    is_weight: bool = False


def normal(*shape: int, dtype: DTypeLike = np.float32, scale: float = 1) -> Random:
    return Random(shape, lambda g, s: (g.rng.standard_normal(s, np.float32) * scale).astype(dtype))


def positive(*shape: int) -> Random:
    return Random(shape, lambda g, s: g.rng.random(s, np.float32) * 4 + 0.01)


def uniform(*shape: int, low: float, high: float) -> Random:
    return Random(shape, lambda g, s: g.rng.uniform(low, high, s).astype(np.float32))


def integers(*shape: int, low: int = 0, high: int, dtype: DTypeLike = np.int64) -> Random:
    return Random(shape, lambda g, s: g.integers(*s, low=low, high=high, dtype=dtype))


def booleans(*shape: int) -> Random:
    return integers(*shape, high=2, dtype=np.bool_)


def ascending(*shape: int) -> Random:
    return Random(shape, lambda g, s: np.sort(g.normal(*s)))


def weight(operand: Random) -> Random:
    return Random(operand.shape, operand.draw, is_weight=True)


def weights(*shape: int) -> Random:
    return weight(normal(*shape, scale=0.05))


@dataclass(frozen=True)
class Row:
    operator: str
    operands: tuple[Any, ...]
    attributes: dict[str, Any]
    opset: int
    # What ONNX Runtime runs instead, if it lacks the operator.
    formula: Callable[..., str] | None = None
    # Further inputs, which only subgraphs read.
    captures: tuple[Random, ...] = ()

    def graph(self, dynamic: bool = False, for_onnxruntime: bool = False) -> Graph:
        """With `dynamic`, the first axis of each input is a run-time size, unless it is 1."""
        formula = self.formula if for_onnxruntime else None
        g = Graph(opset=OPSET if formula else self.opset)

        def declare(operand: Any) -> Any:
            if not isinstance(operand, Random):
                return operand
            value = operand.draw(g, operand.shape)
            if operand.is_weight:
                return value
            dims: list[int | str] = list(operand.shape)
            if dynamic and dims[0] != 1:
                dims[0] = f"n{dims[0]}"
            return g.input(f"x{len(g.feeds)}", value, dims)

        if formula:
            return g.returns(formula(g, *map(declare, self.operands)))
        results = getattr(g, self.operator)(*map(declare, self.operands), **self.attributes)
        for operand in self.captures:
            declare(operand)
        return g.returns(*([results] if isinstance(results, str) else results))

    def describe(self) -> str:
        shapes = [
            each.shape for each in (*self.operands, *self.captures) if isinstance(each, Random)
        ]
        return ", ".join("x".join(map(str, shape)) for shape in shapes[:2])


ROWS: dict[str, Row] = {}


def row(
    name: str,
    *operands: Any,
    opset: int = OPSET,
    formula: Callable[..., str] | None = None,
    captures: tuple[Random, ...] = (),
    **attributes: Any,
) -> None:
    assert name not in ROWS
    ROWS[name] = Row(name.partition("/")[0], operands, attributes, opset, formula, captures)


X = normal(*TOKENS)


def add_control_flow() -> None:
    """Each body is one cheap node, so that the rows show what passing tensors on costs."""
    relu = parser.parse_graph("relu () => (float[?, ?, ?] y) { y = Relu (x1) }")
    neg = parser.parse_graph("neg () => (float[?, ?, ?] z) { z = Neg (x1) }")
    row("If", booleans(1), then_branch=relu, else_branch=neg, captures=(X,))
    step = parser.parse_graph("""
        step (int64 i, bool go, float[?, ?] h) => (bool on, float[?, ?] next, float[?, ?] row) {
          on = Identity (go)  next = Neg (h)  row = Relu (h)
        }""")
    row("Loop", np.int64(128), np.array(True), normal(8, 768), body=step, results=2)
    total = parser.parse_graph("""
        total (float[?] sum, float[?] x) => (float[?] next, float[?] row) {
          next = Add (sum, x)  row = Relu (next)
        }""")
    row("Scan", normal(768), normal(*MATRIX), body=total, num_scan_inputs=1, results=2)


def add_elementwise() -> None:
    for name in (
        *("Abs", "Ceil", "Cos", "Dropout", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"),
        *("HardSwish", "Identity", "IsInf", "IsNaN", "LeakyRelu", "Neg", "Relu", "Round"),
        *("Sigmoid", "Sign", "Sin", "Softplus", "Tanh"),
    ):
        row(name, X)
    for name in ("Log", "Reciprocal", "Sqrt"):
        row(name, positive(*TOKENS))
    for name in (
        *("Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max"),
        *("Min", "Mul", "Sub"),
    ):
        row(name, X, X)
    for name in ("And", "Or", "Xor"):
        row(name, booleans(*SCORES), booleans(*SCORES))
    row("Not", booleans(*SCORES))
    row("Add/bias", X, weights(768))
    row("Add/short-rows", normal(*SHORT_ROWS), weights(4))
    row("Add/int64", integers(*TOKENS, high=1000), integers(*TOKENS, high=1000))
    row("Add/f16", normal(*TOKENS, dtype=np.float16), normal(*TOKENS, dtype=np.float16))
    row("Mul/per-row", X, normal(8, 128, 1))
    row("Div/int64", integers(*TOKENS, high=10**6), integers(*TOKENS, low=1, high=1000))
    row("Cast/to-f16", X, to=TensorProto.FLOAT16)
    row("Cast/from-f16", normal(*TOKENS, dtype=np.float16), to=TensorProto.FLOAT)
    row("Cast/to-int32", normal(*TOKENS, scale=100), to=TensorProto.INT32)
    row("Cast/to-int64", normal(*TOKENS, scale=100), to=TensorProto.INT64)
    row("Cast/from-int64", integers(*TOKENS, high=1000), to=TensorProto.FLOAT)
    row("Cast/from-bool", booleans(*SCORES), to=TensorProto.FLOAT)
    row("CastLike", integers(*TOKENS, high=256, dtype=np.uint8), 0.0)
    row("Clip", X, -1.0, 1.0)
    # The angles of rotary embeddings reach the length of the context.
    row("Cos/angles", normal(*TOKENS, scale=30_000))
    row("Sin/angles", normal(*TOKENS, scale=30_000))
    row("Gelu/tanh", X, approximate="tanh")
    row("Mod/int64", integers(*TOKENS, high=10**6), integers(*TOKENS, low=1, high=1000))
    row("Mod/f32", normal(*TOKENS, scale=10), positive(*TOKENS), fmod=1)
    row("Pow/square", X, 2.0)
    row("Pow/cube", X, 3.0)
    row("Pow/root", positive(*TOKENS), 0.5)
    row("Pow/tensor", positive(*TOKENS), X)
    row("Sum", X, X, X)
    row("Swish", X, opset=24)
    row("Where", booleans(*TOKENS), X, X)
    row("Where/mask", booleans(8, 1, 1, 128), normal(*SCORES), -1e9)


def add_functions() -> None:
    for name in (
        *("Asinh", "Atan", "Celu", "Cosh", "Elu", "Mish", "Selu", "Shrink", "Sinh", "Softsign"),
        "ThresholdedRelu",
    ):
        row(name, X)
    for name in ("Acos", "Asin", "Atanh", "Tan"):
        row(name, uniform(*TOKENS, low=-0.9, high=0.9))
    row("Acosh", uniform(*TOKENS, low=1, high=9))
    row("Expm1", X, opset=29, formula=lambda g, x: g.Sub(g.Exp(x), 1.0))
    row("Log1p", positive(*TOKENS), opset=29, formula=lambda g, x: g.Log(g.Add(x, 1.0)))
    row("GeGLU", X, X, opset=29, formula=lambda g, x, y: g.Mul(g.Gelu(x), y))
    row("SwiGLU", X, X, opset=28, formula=lambda g, x, y: g.Mul(g.Mul(x, g.Sigmoid(x)), y))
    row("Mean", X, X, X)
    row("PRelu", X, weights(768))
    bits = integers(*TOKENS, high=32, dtype=np.uint32)
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        row(name, bits, bits)
    row("BitwiseNot", bits)
    row("BitShift", bits, bits, direction="LEFT")


def add_positions() -> None:
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        row(name, 4096)
    row("EyeLike", normal(1024, 1024))
    row("OneHot", integers(8, 128, high=768), 768, np.array([0, 1], np.float32))


def add_scatters() -> None:
    places = Random(TOKENS, lambda g, s: g.rng.random(s).argsort())
    row("Scatter", X, places, X, axis=2, opset=10)
    row("ScatterElements/last-axis", X, places, X, axis=2)
    matrix = normal(*MATRIX)
    row("ScatterElements/first-axis", matrix, integers(*MATRIX, high=1024), matrix, reduction="add")
    rows = Random((256, 1), lambda g, s: g.rng.permutation(1024)[:256, None])
    row("ScatterND/rows", matrix, rows, normal(256, 768))
    pairs = Random((100_000, 2), lambda g, s: np.argwhere(np.ones(MATRIX))[::7][:100_000])
    row("ScatterND/elements", matrix, pairs, normal(100_000))
    row("NonZero", booleans(*MATRIX))
    row("Compress/rows", matrix, booleans(1024), axis=0)
    row("Compress/elements", matrix, booleans(1024 * 768))


def add_sampling() -> None:
    stage, twice = normal(1, 64, 56, 56), np.array([1, 1, 2, 2], np.float32)
    for mode in ("cubic", "linear", "nearest"):
        row(f"Resize/{mode}", stage, "", twice, mode=mode)
    row("Resize/nearest-to-size", stage, "", "", [1, 64, 100, 100])
    photo = normal(1, 3, 480, 640)
    row("Resize/antialias", photo, "", "", [1, 3, 240, 160], mode="linear", antialias=1)
    row("Upsample", stage, twice, opset=9)
    row("GridSample/features", stage, uniform(1, 56, 56, 2, low=-1, high=1))
    row("GridSample/photo", normal(1, 3, 128, 128), uniform(1, 224, 224, 2, low=-1, high=1))
    row("AffineGrid", normal(8, 2, 3), [8, 3, 224, 224])


def add_random() -> None:
    """With one possible result each, since no two generators agree. The work is the same."""
    # ONNX Runtime's own Bernoulli has the opposite probabilities.
    row(
        "Bernoulli",
        uniform(*TOKENS, low=1, high=1),
        formula=lambda g, p: g.Cast(g.Less(g.RandomUniformLike(p), p), to=TensorProto.FLOAT),
    )
    row("Multinomial", Random(LOGITS, lambda g, s: np.eye(*s, dtype=np.float32) * 99))
    row("RandomNormal", shape=TOKENS, mean=1.0, scale=1e-9)
    row("RandomNormalLike", X, mean=1.0, scale=1e-9)
    row("RandomUniform", shape=TOKENS, low=1.0, high=1.000001)
    row("RandomUniformLike", X, low=1.0, high=1.000001)


def add_shapes() -> None:
    row("Constant", value=numpy_helper.from_array(np.arange(128 * 768, dtype=np.float32)))
    row("ConstantOfShape", TOKENS, value=numpy_helper.from_array(np.ones(1, np.float32)))
    row("Expand/rows", normal(8, 1, 1, 128), SCORES)
    row("Expand/columns", normal(8, 128, 1), TOKENS)
    row("Flatten", X, axis=2)
    row("Range", 0, 32768, 1)
    row("Reshape", X, [0, 128, 12, 64])
    row("Shape", X)
    row("Size", X)
    row("Squeeze", normal(1024, 1, 768), [1])
    row("Unsqueeze", X, [1])
    row("Tile/rows", normal(128, 768), [8, 1])
    row("Tile/columns", normal(1024, 64), [1, 12])
    row("Transpose/matrix", normal(*MATRIX))
    row("Transpose/heads", normal(8, 128, 12, 64), perm=[0, 2, 1, 3])
    row("Transpose/keys", normal(8, 128, 12, 64), perm=[0, 2, 3, 1])
    row("Transpose/channels-last", normal(*IMAGE), perm=[0, 2, 3, 1])
    row("Transpose/pixels", normal(1, 512, 512, 3), perm=[0, 3, 1, 2])


def add_indexing() -> None:
    row("Concat/first-axis", X, X, axis=0)
    row("Concat/last-axis", normal(8, 12, 128, 32), normal(8, 12, 128, 32), axis=-1)
    row("Concat/cache", normal(1, 12, 1023, 64), normal(1, 12, 1, 64), axis=2)
    row("Concat/short-rows", normal(200_000, 1), normal(200_000, 1), axis=1)
    row("Concat/many", *[normal(8, 128, 48)] * 16, axis=-1)
    row("Gather/embedding", weights(8000, 768), integers(8, 128, high=8000))
    row("Gather/last-axis", normal(*MATRIX), integers(256, high=768), axis=1)
    row("Gather/scalar", normal(64, 3, 128, 64), 1, axis=1)
    row("GatherElements/last-axis", X, integers(*TOKENS, high=768), axis=2)
    row("GatherElements/first-axis", normal(*MATRIX), integers(*MATRIX, high=1024), axis=0)
    row("GatherND/rows", X, integers(1024, 2, high=8))
    row("GatherND/elements", normal(*MATRIX), integers(100_000, 2, high=768))
    for mode in ("constant", "edge", "reflect", "wrap"):
        row(f"Pad/{mode}", normal(*IMAGE), [0, 0, 3, 3, 0, 0, 3, 3], mode=mode)
    row("Pad/reflect-audio", normal(1, 480_000), [0, 200, 0, 200], mode="reflect")
    row("Slice/rows", X, [1], [128], [1])
    row("Slice/half", normal(8, 12, 128, 64), [32], [64], [3])
    row("Slice/every-other", X, [0], [768], [2], [2])
    row("Slice/reversed", X, [-1], [-769], [2], [-1])
    row("Slice/every-other-row", X, [0], [128], [1], [2])
    row("Split/last-axis", X, axis=2, num_outputs=3, results=3)
    row("Split/middle-axis", X, axis=1, num_outputs=2, results=2)
    row("CenterCropPad", normal(*IMAGE), [96, 128], axes=[2, 3])
    row("DepthToSpace", normal(*IMAGE), blocksize=2, mode="CRD")
    row("SpaceToDepth", normal(*IMAGE), blocksize=2)
    row("ReverseSequence", X, integers(8, low=1, high=128), batch_axis=0, time_axis=1)
    row("Trilu", normal(1024, 1024))
    row("Trilu/batch", normal(*SCORES), upper=0)


def add_reductions() -> None:
    forms = {
        "last-axis": (X, [-1]),
        "middle-axis": (X, [1]),
        "first-axis": (normal(*MATRIX), [0]),
        "short-rows": (normal(*SHORT_ROWS), [1]),
        "few-columns": (normal(*SHORT_ROWS), [0]),
        # Sums that cancel would differ by more than the check allows.
        "all": (positive(*TOKENS), [0, 1, 2]),
    }
    for form, (x, axes) in forms.items():
        for name in ("ReduceMax", "ReduceSum"):
            row(f"{name}/{form}", x, axes)
    for name in ("ReduceL2", "ReduceMean", "ReduceMin"):
        for form in ("last-axis", "first-axis", "short-rows"):
            row(f"{name}/{form}", *forms[form])
    for name in ("ReduceL1", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"):
        row(name, positive(*TOKENS), [-1])
    row("ReduceProd", uniform(*TOKENS, low=0.9, high=1.1), [-1])
    row("GlobalLpPool", normal(*IMAGE))
    row("GlobalMaxPool", normal(*IMAGE))
    row("Hardmax", X)
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        row(name, normal(*MATRIX), integers(1024, high=768), reduction="none")
    row("ReduceSum/rows-of-16", normal(50_000, 16), [1])
    row("ReduceSum/int64", integers(*TOKENS, high=2), [-1])
    row("GlobalAveragePool/7x7", normal(8, 2048, 7, 7))
    row("GlobalAveragePool/112x112", normal(*IMAGE))
    for name in ("ArgMax", "ArgMin"):
        row(f"{name}/vocabulary", normal(*LOGITS), axis=1)
        row(f"{name}/first-axis", normal(*MATRIX), axis=0)
    row("ArgMax/short-rows", normal(*SHORT_ROWS), axis=1)
    row("ArgMax/last-index", X, axis=2, select_last_index=1)
    row("CumSum/last-axis", X, 2)
    row("CumSum/first-axis", normal(*MATRIX), 0)
    row("CumSum/vocabulary", positive(*LOGITS), 1)
    row("CumSum/int64", integers(64, 512, high=2), 1)
    row("CumSum/reverse", X, 1, exclusive=1, reverse=1)
    for k in (1, 50, 1000, 32000):
        row(f"TopK/{k}-of-vocabulary", normal(1, 32000), [k], results=2)
    row("TopK/50-of-batch", normal(*LOGITS), [50], results=2)
    row("TopK/50-of-ascending", ascending(1, 32000), [50], results=2)
    row("TopK/2-of-8-experts", normal(4096, 8), [2], results=2)
    row("TopK/8-of-64-experts", normal(4096, 64), [8], results=2)
    row("TopK/first-axis", normal(*MATRIX), [5], axis=0, largest=0, results=2)
    for name in ("LogSoftmax", "Softmax"):
        row(f"{name}/scores", normal(*SCORES))
        row(f"{name}/vocabulary", normal(*LOGITS))
        row(f"{name}/short-rows", normal(*SHORT_ROWS))
        row(f"{name}/channels", normal(*IMAGE), axis=1)
    row("BatchNormalization", normal(*IMAGE), *[weights(64)] * 3, weight(positive(64)))
    row("GroupNormalization", normal(*IMAGE), weights(64), weights(64), num_groups=32)
    row("InstanceNormalization", normal(1, 512, 3200), weights(512), weights(512))
    row("LpNormalization", X)
    row("MeanVarianceNormalization", normal(*IMAGE))
    row("LayerNormalization", X, weights(768), weights(768))
    row("LayerNormalization/short-rows", normal(50_000, 16), weights(16), weights(16))
    row("RMSNormalization", X, weights(768), opset=23)


def add_products() -> None:
    queries = normal(8, 12, 128, 64)
    row("MatMul/weights", normal(128, 768), weights(768, 768))
    row("MatMul/one-row", normal(1, 768), weights(768, 3072))
    row("MatMul/batch", queries, normal(8, 12, 64, 128))
    row("MatMul/vector", normal(*MATRIX), normal(768))
    row("Gemm", normal(128, 768), weights(768, 768), weights(768), transB=1)
    row("Einsum/scores", queries, queries, equation="bhqd,bhkd->bhqk")
    row("Einsum/row-dots", X, X, equation="bld,bld->bl")
    row("Attention", queries, queries, queries, opset=23)
    row("Attention/causal", *[normal(1, 12, 512, 64)] * 3, is_causal=1, opset=23)
    cache, starts = normal(8, 8, 1024, 64), integers(8, high=1024)
    row("TensorScatter", cache, normal(8, 8, 1, 64), starts, opset=24)
    row("Attention/one-query", normal(1, 12, 1, 64), *[normal(1, 12, 1024, 64)] * 2, opset=23)
    tables = (weights(128, 32), weights(128, 32), integers(8, 128, high=128))
    row("RotaryEmbedding", queries, *tables, opset=23)
    row("RotaryEmbedding/interleaved", queries, *tables, interleaved=1, opset=23)


def add_windows() -> None:
    stage, same = normal(1, 64, 56, 56), [1, 1, 1, 1]
    row("Conv/3x3", stage, weights(64, 64, 3, 3), weights(64), pads=same)
    row("Conv/1x1", stage, weights(256, 64, 1, 1))
    row("Conv/stem", normal(1, 3, 224, 224), weights(64, 3, 7, 7), pads=[3] * 4, strides=[2, 2])
    row("Conv/depthwise", normal(*IMAGE), weights(64, 1, 3, 3), pads=same, group=64)
    row("Conv/audio", normal(1, 80, 3000), weights(384, 80, 3), pads=[1, 1])
    row("ConvTranspose/audio", normal(1, 128, 1000), weights(128, 64, 16), strides=[8], pads=[4, 4])
    row("ConvTranspose/2x2", stage, weights(64, 32, 2, 2), strides=[2, 2])
    row("ConvTranspose/3x3", stage, weights(64, 32, 3, 3), strides=[2, 2], pads=same)
    row("LRN", stage, size=5)
    row("LpPool", normal(*IMAGE), kernel_shape=[2, 2], strides=[2, 2])
    for name in ("AveragePool", "MaxPool"):
        row(f"{name}/2x2", normal(*IMAGE), kernel_shape=[2, 2], strides=[2, 2])
        row(f"{name}/3x3", normal(*IMAGE), kernel_shape=[3, 3], strides=[2, 2], pads=same)
    row("MaxPool/indices", normal(*IMAGE), kernel_shape=[2, 2], strides=[2, 2], results=2)


def unsigned(*shape: int) -> Random:
    return integers(*shape, high=256, dtype=np.uint8)


def signed(*shape: int) -> Random:
    """Seven bits, since ONNX Runtime's products saturate without VNNI."""
    return weight(integers(*shape, low=-64, high=64, dtype=np.int8))


def add_quantization() -> None:
    zero, middle = np.int8(0), np.uint8(128)
    row("QuantizeLinear", X, 0.03, middle)
    row("QuantizeLinear/per-axis", X, weight(positive(768)), np.zeros(768, np.int8), axis=2)
    row("DequantizeLinear", unsigned(*TOKENS), 0.03, middle)
    row("DequantizeLinear/blocks", unsigned(*MATRIX), positive(1024, 24), axis=1, block_size=32)
    row("DynamicQuantizeLinear", X, results=3)
    row("MatMulInteger", unsigned(128, 768), signed(768, 768), middle, zero)
    scaled = (unsigned(128, 768), 0.5, middle, signed(768, 768), 0.25, zero)
    row("QLinearMatMul", *scaled, 512.0, middle)
    row("ConvInteger", unsigned(1, 64, 56, 56), signed(64, 64, 3, 3), middle, pads=[1, 1, 1, 1])

    def fields(*shape: int) -> Random:
        return weight(integers(*shape, high=256, dtype=np.uint8))

    product = "com.microsoft.MatMulNBits"
    blocks: dict[str, Any] = {"bits": 4, "block_size": 32}
    layer: dict[str, Any] = {"K": 768, "N": 768} | blocks
    matrix = (fields(768, 24, 16), weights(768, 24))
    row(product, normal(128, 768), *matrix, **layer)
    row(f"{product}/int8", normal(128, 768), *matrix, accuracy_level=4, **layer)
    row(f"{product}/vector", normal(1, 768), *matrix, accuracy_level=4, **layer)
    table = (fields(30000, 384), integers(8, 128, high=30000), weights(30000, 24))
    row("com.microsoft.GatherBlockQuantized", *table, **blocks)


def microsoft(name: str, *operands: Any, **attributes: Any) -> None:
    """Here `opset` is an attribute, which QLinearSoftmax has."""
    name = f"com.microsoft.{name}"
    ROWS[name] = Row(name.partition("/")[0], operands, attributes, opset=21)


def add_fused() -> None:
    vector, queries, mask = weights(768), normal(8, 12, 128, 64), np.full(8, 100, np.int32)
    for name in ("Gelu", "QuickGelu"):
        microsoft(name, X)
    for name in ("BiasGelu", "FastGelu"):
        microsoft(name, X, vector)
    microsoft("FusedMatMul", queries, queries, transB=1, alpha=0.125)
    microsoft("FusedGemm", normal(128, 768), weights(768, 768), vector, activation="Relu")
    stage = normal(1, 64, 56, 56), weights(64, 64, 3, 3), weights(64)
    microsoft("FusedConv", *stage, pads=[1] * 4, activation="Relu")
    row("SimplifiedLayerNormalization", X, vector)
    microsoft("SkipLayerNormalization", X, X, vector, vector)
    microsoft("SkipSimplifiedLayerNormalization", X, X, vector)
    ids, tables = integers(8, 128, high=8000, dtype=np.int32), [weights(8000, 768)] * 2
    microsoft("EmbedLayerNormalization", ids, "", *tables, "", vector, vector, results=2)
    microsoft("Attention", X, weights(768, 2304), weights(2304), mask, num_heads=12)
    microsoft("MultiHeadAttention", X, X, X, "", mask, num_heads=12)
    prompt = (
        normal(1, 512, 576),
        *[normal(1, 512, 192)] * 2,
        "",
        "",
        np.array([511], np.int32),
        np.int32(512),
    )
    microsoft("GroupQueryAttention", *prompt, num_heads=9, kv_num_heads=3, results=3)
    microsoft("RotaryEmbedding", X, integers(8, 128, high=128), *[weights(128, 32)] * 2)


def add_qlinear() -> None:
    """Scales are powers of two and zero points even, so that both peers round alike."""
    grid, zero = (2.0**-5, np.uint8(128)), np.int8(0)
    x, image = (unsigned(*TOKENS), *grid), (unsigned(*IMAGE), *grid)
    microsoft("QuantizeLinear", X, *grid)
    microsoft("DequantizeLinear", *x)
    for name in ("QLinearAdd", "QLinearMul"):
        microsoft(name, *x, *x, *grid)
    microsoft("QLinearSigmoid", *x, 2.0**-8, np.uint8(0))
    microsoft("QLinearLeakyRelu", *x, *grid, alpha=0.125)
    microsoft("QLinearWhere", booleans(*TOKENS), *x, *x, *grid)
    microsoft("QLinearConcat", *grid, *x, *x, axis=-1)
    microsoft("QLinearSoftmax", unsigned(12, 128, 128), *grid, 2.0**-8, np.uint8(0), opset=13)
    microsoft("QLinearAveragePool", *image, *grid, kernel_shape=[2, 2], strides=[2, 2])
    microsoft("QLinearGlobalAveragePool", unsigned(8, 2048, 7, 7), *grid, *grid)
    microsoft("NhwcMaxPool", unsigned(1, 112, 112, 64), kernel_shape=[2, 2], strides=[2, 2])
    filters = (signed(64, 64, 3, 3), 2.0**-10, zero, *grid)
    row("QLinearConv", unsigned(1, 64, 56, 56), *grid, *filters, pads=[1] * 4)
    microsoft("QLinearConv", unsigned(1, 56, 56, 64), *grid, *filters, channels_last=1)
    rows, matrix = unsigned(128, 768), signed(768, 768)
    microsoft("QGemm", rows, *grid, matrix, 2.0**-10, zero, "", *grid)
    microsoft("MatMulIntegerToFloat", rows, matrix, grid[0], 0.001, grid[1], zero)
    microsoft("DynamicQuantizeMatMul", normal(128, 768), matrix, 0.001)
    packed = (signed(768, 2304), weights(2304), grid[0], 0.0005, "", grid[1], zero)
    microsoft("QAttention", x[0], *packed, num_heads=12)
    ids = integers(8, 128, high=8000, dtype=np.int32)
    table, vector = weight(unsigned(8000, 768)), weight(unsigned(768))
    parameters = [each for part in grid for each in (part, part, "", part, part)]
    tables = (table, table, "", vector, vector, "")
    microsoft("QEmbedLayerNormalization", ids, "", *tables, *parameters, results=2)


add_control_flow()
add_elementwise()
add_functions()
add_shapes()
add_positions()
add_indexing()
add_scatters()
add_sampling()
add_random()
add_reductions()
add_products()
add_windows()
add_quantization()
add_fused()
add_qlinear()
