"""Tiny models after ONNX Runtime's own optimizers and quantizers load, fuse and agree with it."""

from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_by_fusion

import fuse_mlir
from cases.architectures import find_unfused, outline
from cases.check import assert_close
from cases.feeds import random_feeds
from cases.graph import Graph, run_onnxruntime

TINY = Path(__file__).parents[2] / "cases" / "tiny"
WIDTH, HEADS, INNER = 30, 3, 37
ODD = {"batch": 3, "length": 37, "past": 5, "height": 37, "width": 29}


def eager_bert():
    """Two layers as transformers 4 exports them, the only spelling of attention and embeddings
    that the optimizer fuses. The BERTs of cases/tiny have scaled_dot_product_attention."""
    g = Graph()
    names = ("input_ids", "token_type_ids", "attention_mask")
    ids, kinds, mask = (g.input(name, [[0]], ["batch", "length"]) for name in names)

    def norm(x):
        return g.LayerNormalization(x, 1 + g.normal(WIDTH, scale=0.1), g.normal(WIDTH, scale=0.1))

    def dense(x, rows=WIDTH, columns=WIDTH):
        return g.Add(g.normal(columns, scale=0.1), g.MatMul(x, g.normal(rows, columns, scale=0.2)))

    def heads(x, order):
        return g.Transpose(g.Reshape(dense(x), [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    length = g.Unsqueeze(g.Gather(g.Shape(ids), 1), [0])
    positions = g.Slice(np.arange(211)[None], [0], length, [1], [1])
    x = g.Add(g.Gather(g.normal(53, WIDTH), ids), g.Gather(g.normal(2, WIDTH), kinds))
    x = norm(g.Add(x, g.Gather(g.normal(211, WIDTH), positions)))
    mask = g.Cast(g.Unsqueeze(g.Unsqueeze(mask, [1]), [2]), to=TensorProto.FLOAT)
    # With -10000, a static quantizer would round every score to 0.
    mask = g.Mul(g.Sub(1.0, mask), -20.0)
    for _ in range(2):
        scores = g.Div(g.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 10**0.5)
        mixed = g.MatMul(g.Softmax(g.Add(scores, mask), axis=3), heads(x, [0, 2, 1, 3]))
        mixed = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        x = norm(g.Add(dense(mixed), x))
        inner = dense(x, columns=INNER)
        gated = g.Mul(g.Mul(inner, g.Add(g.Erf(g.Div(inner, 2**0.5)), 1.0)), 0.5)
        x = norm(g.Add(dense(gated, rows=INNER), x))
    model = g.returns(x).model()
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "length", WIDTH])
    model.graph.output[0].CopyFrom(output)
    return model


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Makes a model from a name and the recipes that follow it, as in `eager/O2/dynamic`."""
    folder = tmp_path_factory.mktemp("recipes")

    @cache
    def make(name):
        base, _, recipe = name.rpartition("/")
        path = folder / f"{name.replace('/', '-')}.onnx"
        if base:
            RECIPES[recipe](make(base), path)
        elif name == "eager":
            onnx.save(eager_bert(), path)
        else:
            path = TINY / path.name
        return path

    return make


def session(level):
    def recipe(source, path):
        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = getattr(levels, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath, options.log_severity_level = str(path), 3
        onnxruntime.InferenceSession(source, options)

    return recipe


def transformers(**switches):
    def recipe(source, path):
        options = FusionOptions("bert")
        vars(options).update(switches)
        model = optimize_by_fusion(onnx.load(source), "bert", HEADS, WIDTH, options)
        model.save_model_to_file(str(path))

    return recipe


def dynamic(**options):
    """Without VNNI, ONNX Runtime's sums saturate on weights of 8 full bits."""
    extra = {"DefaultTensorType": TensorProto.FLOAT, **options}
    return lambda source, path: quantization.quantize_dynamic(
        without_shapes(source), path, per_channel=True, reduce_range=True, extra_options=extra
    )


def static(form, operators=None, **options):
    def recipe(source, path):
        calls = (feeds_for(source, seed) for seed in range(4))

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(calls, None)

        quantization.quantize_static(
            without_shapes(source),
            path,
            Reader(),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=operators,
            reduce_range=True,
            extra_options=options,
        )

    return recipe


RECIPES = {
    **{level.lower(): session(level) for level in ("BASIC", "EXTENDED", "ALL")},
    # optimum's O1 is `basic`. Its O2 and O3 add these to `extended`.
    "O2": transformers(),
    "O3": transformers(enable_gelu_approximation=True),
    "mha": transformers(use_multi_head_attention=True, attention_mask_format=0),
    "dynamic": dynamic(),
    "preset": dynamic(MatMulConstBOnly=False),
    "qdq": static("QDQ"),
    "qoperator": static("QOperator"),
    # No scale serves a mask of -inf, so these leave its sum alone.
    "qdq-products": static("QDQ", ["MatMul"], UseQDQContribOps=True),
    "qoperator-products": static("QOperator", ["MatMul"]),
}


def without_shapes(path):
    """The quantizer rejects some of the shapes that exporters record."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    return model


def feeds_for(path, seed=0, sizes=ODD):
    ports = onnxruntime.InferenceSession(path).get_inputs()
    feeds = random_feeds(ports, seed, **sizes)
    narrow = {port.name for port in ports if port.type == "tensor(int32)"}
    return {name: x.astype(np.int32) if name in narrow else x for name, x in feeds.items()}


def assert_has(path, operators):
    assert {node.op_type for node in onnx.load(path).graph.node} >= set(operators.split())


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("bert.dynamo/basic", ""),
        ("bert.dynamo/all", "FusedMatMul BiasGelu"),
        ("bert.torchscript/O3", "SkipLayerNormalization FastGelu"),
        ("eager/O2", "Attention EmbedLayerNormalization SkipLayerNormalization BiasGelu"),
        ("eager/mha", "MultiHeadAttention"),
        ("llama.torchscript/O2/all", "SkipSimplifiedLayerNormalization QuickGelu"),
        ("resnet.dynamo/extended", "FusedConv"),
    ],
)
def test_optimized(name, operators, make):
    assert_has(path := make(name), operators)
    model = fuse_mlir.compile(path)
    for sizes in (ODD, ODD | {"batch": 1, "length": 1}):
        feeds = feeds_for(path, sizes=sizes)
        assert_close(model.run(feeds), run_onnxruntime(path, feeds))
    report = model.report()
    assert find_unfused(path, report) == [] and report["missed"] == []
    plain = fuse_mlir.compile(make(name.partition("/")[0]), stop_after="linalg").report()
    # The optimizer writes the nodes in another order.
    assert Counter(outline(report)) == Counter(outline(plain))


def check_quantized(name, operators, make):
    """One rounding that falls the other way spreads. So Fuse must be several times nearer to
    ONNX Runtime than that is to the model of floats."""
    assert_has(path := make(name), operators)
    model, plain = fuse_mlir.compile(path), make(name.partition("/")[0])
    distance = noise = size = 0
    for seed in range(4):
        feeds = feeds_for(path, seed)
        want = run_onnxruntime(path, feeds)[0]
        distance += np.abs(model.run(feeds)[0] - want).sum()
        noise += np.abs(run_onnxruntime(plain, feeds_for(plain, seed))[0] - want).sum()
        size += np.abs(want).sum()
    assert noise < size / 4, "the quantizer has ruined the model"
    assert distance < noise / 4
    return model.report()


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("bert.dynamo/dynamic/extended", "DynamicQuantizeMatMul MatMulIntegerToFloat"),
        ("eager/O2/dynamic", "QAttention QEmbedLayerNormalization"),
        ("bert.torchscript/qdq-products", "QuantizeLinear DequantizeLinear"),
        ("bert.torchscript/qoperator-products", "QLinearMatMul Softmax"),
        ("eager/qoperator", "QLinearMatMul QLinearSoftmax QLinearAdd QLinearMul"),
        ("resnet.dynamo/qdq/all", "QLinearConv QLinearAdd NhwcMaxPool QGemm"),
    ],
)
def test_quantized(name, operators, make):
    report = check_quantized(name, operators, make)
    assert find_unfused(make(name), report) == [] and report["missed"] == []


def test_a_range_over_all_probabilities_is_explained(make):
    report = check_quantized("eager/preset", "MatMulInteger", make)
    kinds = Counter(kernel["kind"] for kernel in report["kernels"])
    assert (kinds["layer_norm"], kinds["softmax"], len(report["missed"])) == (5, 2, 2)
    assert all("range of all the probabilities" in miss["reason"] for miss in report["missed"])


def test_a_layout_for_one_machine_is_refused():
    g = Graph()
    g.returns(g.ReorderInput(g.input("x", g.normal(1, 8, 2, 2)), domain="com.microsoft.nchwc"))
    with pytest.raises(fuse_mlir.Error, match=r"(?s)nchwc.ReorderInput.*ORT_ENABLE_EXTENDED"):
        fuse_mlir.compile(g.model())
