"""Each operator against ONNX Runtime, with fixed shapes and with dynamic ones."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime

END = 2**63 - 1


def check_any_shape(build, opset=18, dtype=np.float32, sizes=((3, 5), (1, 1), (2, 19))):
    """`build(g, x)` lists the results for an x of shape [batch, length, 6]."""
    g = Graph(opset=opset, dtype=dtype)
    g.returns(*build(g, g.input("x", g.normal(*sizes[0], 6, scale=3), ["batch", "length", 6])))
    check(g, shapes={"x": (*sizes[0], 6)})
    model = fuse_mlir.compile(g.model())
    for size in sizes:
        feeds = {"x": g.normal(*size, 6, scale=3)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


def dimension(g, x, axis):
    return g.Gather(g.Shape(x), [axis])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_unary(dtype):
    ops = "Abs Ceil Cos Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Neg"
    ops += " Reciprocal Relu Round Sigmoid Sign Sin Softplus Sqrt Tanh"
    check_any_shape(lambda g, x: [getattr(g, op)(x) for op in ops.split()], 20, dtype)


def test_special_values():
    g = Graph(opset=20)
    x = g.input("x", np.float32([np.nan, np.inf, -np.inf, 0, 0.5, 1.5, 2.5, -0.5, 100, -100]))
    ops = ["IsNaN", "IsInf", "Round", "Exp", "Tanh", "Sigmoid", "Erf", "Abs", "Sqrt", "Log"]
    results = [g.IsInf(x, detect_negative=0), g.IsInf(x, detect_positive=0), g.Equal(x, x)]
    check(g.returns(*results, g.Max(x, 1.0), g.Min(1.0, x), *(getattr(g, op)(x) for op in ops)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint8, np.int8])
def test_binary(dtype):
    g = Graph(opset=19)
    low = 0 if dtype is np.uint8 else -9
    a = g.input("a", g.integers(3, 1, 19, low=low, high=10, dtype=dtype))
    b = g.input("b", g.integers(5, 19, low=low, high=10, dtype=dtype) // 2 * 2 + dtype(1))
    ops = "Add Sub Mul Div Max Min Equal Less LessOrEqual Greater GreaterOrEqual"
    results = [getattr(g, op)(a, b) for op in ops.split()] + [g.Mod(a, b, fmod=1)]
    if np.issubdtype(dtype, np.integer):
        results.append(g.Mod(a, b))
    g.returns(*results)
    check(g.returns(*results, known=ReferenceEvaluator(g.model()).run(None, g.feeds)))


def test_logic():
    def build(g, x):
        a, b = g.Greater(x, 0.0), g.Less(g.normal(6), 0.0)
        return [g.And(a, b), g.Or(a, b), g.Xor(a, b), g.Not(a), g.Where(a, x, g.normal(6))]

    check_any_shape(build)


def test_casts():
    types = ["FLOAT16", "DOUBLE", "INT8", "INT16", "INT32", "INT64", "BOOL"]

    def build(g, x):
        casts = [g.Cast(x, to=getattr(TensorProto, name)) for name in types]
        return [*casts, g.CastLike(casts[2], x), g.Cast(casts[2], to=TensorProto.UINT16)]

    check_any_shape(build)


def test_pow_of_mixed_types():
    def build(g, x):
        whole = g.Cast(x, to=TensorProto.INT64)
        return [g.Pow(x, np.int64(3)), g.Pow(whole, np.int32(2)), g.Pow(g.Abs(whole), 1.5)]

    check_any_shape(build)


def test_attributes_of_opset_9():
    check_any_shape(
        lambda g, x: [
            g.Clip(x, min=-1.0, max=2.0),
            g.Slice(x, starts=[1], ends=[-1], axes=[2]),
            *g.Split(x, axis=2, split=[1, 5], results=2),
            g.Squeeze(g.Unsqueeze(x, axes=[0, 2]), axes=[2]),
            g.Pad(x, pads=[0, 1, 2, 0, 0, 1], value=7.0),
            *g.TopK(x, k=2, results=2),
            g.ReduceSum(x, axes=[1]),
            g.Softmax(x),
            g.LogSoftmax(x, axis=0),
            g.Dropout(x, ratio=0.5),
        ],
        opset=9,
    )


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
def test_reduction(op):
    def build(g, x):
        reduce = getattr(g, op)
        return [reduce(x), reduce(x, [-1]), reduce(x, [2, 0], keepdims=0), reduce(x, [1])]

    check_any_shape(build)


def test_selections_with_ties():
    def build(g, x):
        tied = g.Round(x)
        return [
            g.ArgMax(tied, axis=1),
            g.ArgMin(tied, axis=-1, keepdims=0, select_last_index=1),
            *g.TopK(tied, [3], results=2),
            *g.TopK(tied, [1], axis=1, largest=0, results=2),
        ]

    check_any_shape(build)


def test_cumsum():
    flags = [{}, {"exclusive": 1}, {"reverse": 1}, {"exclusive": 1, "reverse": 1}]
    check_any_shape(lambda g, x: [g.CumSum(x, np.int32(-2), **each) for each in flags])


def test_normalizations():
    def build(g, x):
        channels = g.Transpose(x, perm=[0, 2, 1])
        statistics = g.normal(6), g.normal(6), g.normal(6), np.abs(g.normal(6))
        return [
            *g.LayerNormalization(x, g.normal(6), g.normal(6), epsilon=0.1, results=3),
            g.RMSNormalization(x, g.normal(6)),
            g.BatchNormalization(channels, *statistics),
            g.GlobalAveragePool(channels),
            g.Softmax(x, axis=1),
            g.LogSoftmax(x),
        ]

    check_any_shape(build, opset=23)


def test_log_softmax_keeps_tiny_log_probabilities():
    g = Graph()
    rows = [[0, -20, -25], [-60, 9, -np.inf], [3, 3, -30], [1, 2, 3], [0, np.nan, 1]]
    x = g.input("x", np.float32(rows))
    (got,) = fuse_mlir.compile(g.returns(g.LogSoftmax(x)).model()).run(g.feeds)
    shifted = np.float64(rows) - np.max(rows, axis=1, keepdims=True)
    rest = np.exp(np.sort(shifted)[:, :-1]).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(got, shifted - np.log1p(rest), rtol=1e-6)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_positions_of_maxima(storage_order):
    def build(g, x):
        tied = g.Round(g.Unsqueeze(g.Concat(x, g.Neg(x), axis=1), [1]))
        return g.MaxPool(
            g.Concat(tied, g.Abs(tied), axis=1),
            kernel_shape=[2, 3],
            strides=[1, 2],
            dilations=[1, 2],
            pads=[1, 1, 0, 2],
            storage_order=storage_order,
            results=2,
        )

    check_any_shape(build)


def test_products():
    def build(g, x):
        flat = g.Flatten(x, axis=2)
        return [
            g.MatMul(x, g.normal(6)),
            g.MatMul(g.normal(6), g.Transpose(x, perm=[0, 2, 1])),
            g.MatMul(g.normal(4, 6), g.Transpose(x, perm=[0, 2, 1])),
            g.MatMul(x, g.normal(2, 1, 6, 7)),
            g.Gemm(flat, g.normal(7, 6), g.normal(7), transB=1, alpha=0.5, beta=2.0),
            g.Gemm(flat, flat, transA=1),
        ]

    check_any_shape(build)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji->j", [(3, 4, 3)]),
        ("i,j", [(3,), (4,)]),
        ("ij,ij->", [(3, 1), (3, 4)]),
        ("bA", [(3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    g = Graph()
    inputs = [g.input(f"x{i}", g.normal(*shape)) for i, shape in enumerate(shapes)]
    known = np.asarray(np.einsum(equation, *g.feeds.values()))
    check(g.returns(g.Einsum(*inputs, equation=equation), known=[known]))


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_bounds(step):
    # Against the standard, ONNX Runtime takes an end of exactly END as open in either direction.
    bounds = [(0, END - 1), (1, -1), (-2, 4), (3, 100), (-100, 2), (-1, -END), (END, 0), (4, -4)]
    check_any_shape(lambda g, x: [g.Slice(x, [a], [b], [1], [step]) for a, b in bounds])


def test_arithmetic_on_sizes():
    def build(g, x):
        batch, length = dimension(g, x, 0), dimension(g, x, 1)
        gap = g.Sub(batch, length)
        count = g.Squeeze(length)
        return [
            g.Concat(g.Div(gap, [2]), g.Mod(gap, [3]), g.Abs(gap), g.Min(batch, length), axis=0),
            g.Where(g.Equal(batch, length), [7], g.Mul(gap, gap)),
            g.Slice(x, gap, length, [1]),
            g.Range(count, np.int64(-2), np.int64(-3)),
            g.Range(0.0, g.Cast(count, to=TensorProto.FLOAT), 1.0),
            g.Range(0.5, 2.0, 0.4),
            g.ConstantOfShape(g.Concat(g.Max(gap, [1]), length, axis=0)),
            g.Cast(g.Size(x), to=TensorProto.INT32),
        ]

    check_any_shape(build)


def test_layout():
    def build(g, x):
        return [
            g.Reshape(x, [0, -1, 2]),
            g.Reshape(x, [-1, 3]),
            g.Transpose(x),
            g.Flatten(x, axis=0),
            g.Tile(x, [2, 1, 3]),
            g.Tile(g.normal(1, 2), g.Shape(x, end=2)),
            g.Expand(g.Unsqueeze(x, [1]), [2, 1, 3, 1, 1]),
            g.Concat(x, g.Neg(x), x, axis=1),
            *g.Split(x, axis=-1, num_outputs=3, results=3),
            g.Trilu(x),
            g.Trilu(x, np.int64(-1), upper=0),
        ]

    check_any_shape(build)


def test_uneven_split():
    check_any_shape(
        lambda g, x: g.Split(x, axis=1, num_outputs=2, results=2), sizes=((3, 5), (1, 4))
    )


def test_empty_dimensions():
    def build(g, x):
        hidden = g.LayerNormalization(g.MatMul(x, g.normal(6, 4)), g.normal(4))
        return [g.Softmax(hidden), g.ReduceSum(x, [1]), g.Concat(x, x, axis=1)]

    check_any_shape(build, sizes=((0, 5), (2, 0), (2, 3)))


def test_parts_of_an_empty_tensor():
    g = Graph()
    x, at = g.input("x", g.normal(0, 3, 4)), g.input("at", np.zeros((0, 5, 2), np.int64))
    known = [np.zeros((0, 5), np.float32), np.zeros((0, 1, 4), np.float32)]
    parts = g.GatherND(x, at, batch_dims=1), g.Relu(g.Slice(x, [1], [2], [1]))
    check(g.returns(*parts, known=known))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    check_any_shape(
        lambda g, x: [g.Pad(x, [2, 3, 1, 0], 1.5, [1, -1], mode=mode), g.Pad(x, [0, 0, -1] * 2)],
        opset=19,
        sizes=((3, 5), (1, 3)),
    )


def test_gathers():
    def build(g, x):
        indices = g.Cast(g.Clip(x, -5.0, 5.0), to=TensorProto.INT64)
        return [
            g.Gather(g.normal(6, 3), indices),
            g.Gather(x, np.int32([[0, -1], [2, 2]]), axis=2),
            g.Gather(x, np.int64(-1), axis=1),
            g.GatherElements(x, indices, axis=2),
            g.GatherND(g.normal(6, 7, 2), g.Slice(indices, [0], [2], [2])),
            g.GatherND(x, g.Slice(indices, [0], [1], [2]), batch_dims=2),
        ]

    check_any_shape(build)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"is_causal": 1}, {"scale": 0.3, "softcap": 2.0}, {"left_window_size": 1}],
    ids=str,
)
@pytest.mark.parametrize("mask", ["boolean", "additive"])
def test_attention(attributes, mask):
    g = Graph(opset=25)
    query = g.input("query", g.normal(2, 3, 4 * 5))
    key, value = (g.input(name, g.normal(2, 3, 2 * 5)) for name in ("key", "value"))
    past = [g.input(name, g.normal(2, 2, 4, 5)) for name in ("past_key", "past_value")]
    allowed = g.normal(3, 7) > -0.5
    allowed[1] = False
    bias = allowed if mask == "boolean" else np.where(allowed, g.normal(3, 7), -np.inf)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    results = g.Attention(query, key, value, bias, *past, results=3, **heads, **attributes)
    g.returns(*results)
    check(g.returns(*results, known=ReferenceEvaluator(g.model()).run(None, g.feeds)))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [4, 6])
def test_rotary_embedding(interleaved, rotated):
    g = Graph(opset=23)
    tables = g.normal(9, rotated // 2), g.normal(9, rotated // 2)
    positions = g.input("positions", g.integers(2, 5, low=0, high=9))
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 3}
    inputs = g.input("flat", g.normal(2, 5, 18)), g.input("heads", g.normal(2, 3, 5, 6))
    check(g.returns(*(g.RotaryEmbedding(x, *tables, positions, **attributes) for x in inputs)))


def test_attention_scales_by_a_dynamic_size_of_head():
    g = Graph(opset=23)
    q, k, v = (g.input(name, g.normal(2, 2, 5, 8), [2, 2, "length", "depth"]) for name in "qkv")
    model = check(g.returns(g.Attention(q, k, v)))
    feeds = {name: g.normal(2, 2, 3, 19) for name in "qkv"}
    assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


@pytest.mark.parametrize(("axis", "index"), [(0, 1), (0, [2, 0]), (1, [2, 0] * 20)])
def test_gather_whose_elements_fold_away(axis, index):
    g = Graph()
    flags, at = g.input("flags", g.normal(3, 40) > 0, ["rows", "columns"]), g.input("at", index)
    nothing = g.Cast(g.And(g.Gather(flags, at, axis=axis), np.False_), to=TensorProto.FLOAT)
    check(g.returns(g.Sigmoid(nothing), g.Exp(nothing)))
