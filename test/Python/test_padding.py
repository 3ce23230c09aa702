"""Skipping masked positions changes no result that ONNX Runtime gives for the padded graph."""

from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.encoders import LOWEST, PAD_ID, WIDTH, Encoder, make_masks
from cases.graph import Graph, open_onnxruntime

TINY = Path(__file__).parents[2] / "cases/tiny"
SIZES = [(7, 37), (1, 1), (6, 2), (4, 203)]


def batches(sizes=SIZES):
    rng = np.random.default_rng(0)
    return [make_masks(rng, *size) for size in sizes] + [np.zeros((2, 3), np.int64)]


def compare(model, graph, encoder, masks, padding):
    session = open_onnxruntime(graph)
    for real in masks:
        feeds = encoder.feeds(real)
        (expected,) = session.run(None, feeds)
        if padding == "zero" and encoder.pooling == "none":
            expected = np.where(real[..., None], expected, np.float32(0))
        assert_close(model.run(feeds), [expected])


def check(encoder, masks=None, **options):
    graph = encoder.build().model()
    model = fuse_mlir.compile(graph, **options)
    assert model.report()["padding"]["skipped"], model.report()["padding"]
    compare(model, graph, encoder, batches() if masks is None else masks, options.get("padding"))
    return model


def status(encoder, **options):
    model = fuse_mlir.compile(encoder.build().model(), stop_after="linalg", **options)
    return model.report()["padding"]


@pytest.mark.parametrize(
    "encoder",
    [
        Encoder(mask="swapped", pooling="product", shares_keys=True),
        Encoder(mask="where", hidden=-np.inf, pooling="first"),
        Encoder(mask="inverted", pooling="max", bias="relative"),
        Encoder(mask="ids", pooling="last", bias="causal"),
        Encoder(mask="square", layers=1),
        # As after ONNX Runtime's optimizer, which takes all padding to be on the right.
        Encoder(mask="lengths"),
        # The rows that are left out must not make 0 / 0.
        Encoder(pooling="normalized", layers=1),
        # The first query sees no key, and so weights the masked ones too.
        Encoder(bias="strict", layers=1),
    ],
    ids=lambda encoder: f"{encoder.mask}-{encoder.pooling}-{encoder.bias}",
)
def test_keep_gives_the_graphs_outputs(encoder):
    check(encoder)


def test_masks_that_are_neither_0_nor_1():
    masks = np.array([[1, 2, 0, 0], [-1, -1, 0, 0], [1, 1, 1, 0], [0, 1, -1, 0]])
    model = check(Encoder(), [*batches(), masks])
    assert model.report()["padding"] == {"skipped": True, "masks": ["mask"]}
    for shape in ((0, 4), (3, 0)):
        (pooled,) = model.run(Encoder().feeds(np.ones(shape, np.int64)))
        assert np.array_equal(pooled, np.zeros((shape[0], WIDTH)))


@pytest.mark.parametrize("shape", [(1, 37), (6, 6)])
def test_fixed_shapes(shape):
    masks = make_masks(np.random.default_rng(1), 6, shape[1]).reshape(-1, *shape)
    check(Encoder(pooling="first"), masks, shapes={"x": shape, "mask": shape})


def test_slices_let_an_output_skip_padding():
    encoder = Encoder(pooling="none")
    graph = encoder.build()
    model = fuse_mlir.compile(graph.model(), slices={graph.outputs[0]: np.s_[:, 1]})
    assert model.report()["padding"]["skipped"]
    feeds = encoder.feeds(batches()[0])
    assert_close(model.run(feeds), [open_onnxruntime(graph.model()).run(None, feeds)[0][:, 1]])


def test_a_nan_stays_in_its_sequence_and_shows_through_the_mask():
    encoder = Encoder(embeds=False, layers=1)
    model = fuse_mlir.compile(encoder.build().model())
    assert model.report()["padding"]["skipped"]
    feeds = encoder.feeds(np.array([[1, 1, 0]] * 4))
    feeds["x"][1, 0, 3] = feeds["x"][2, 2, 3] = np.nan
    assert np.isnan(model.run(feeds)[0]).all(axis=1).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    "options", [{}, {"vectorize": False}, {"offload": "all"}], ids=lambda options: str(*options)
)
def test_zero(options):
    model = check(Encoder(pooling="none", hidden=-10000.0, layers=1), padding="zero", **options)
    assert model.run(Encoder().feeds(np.ones((3, 0), np.int64)))[0].shape == (3, 0, WIDTH)


@pytest.mark.parametrize("bias", ["none", "relative"])
def test_zero_takes_ranges_over_real_tokens(bias):
    encoder = Encoder(pooling="none", is_quantized=True, bias=bias)
    graph = encoder.build().model()
    model = fuse_mlir.compile(graph, padding="zero")
    real = np.array([[1] * 9 + [0] * 30])
    feeds = encoder.feeds(real)
    # The same kernels with no padding to see round alike, which ONNX Runtime's need not.
    (alone,) = model.run({name: x[:, :9] for name, x in feeds.items()})
    assert np.array_equal(model.run(feeds)[0][:, :9], alone)
    (expected,) = open_onnxruntime(graph).run(None, {name: x[:, :9] for name, x in feeds.items()})
    assert np.median(np.abs(alone - expected)) < 0.01

    real = batches()[0]
    feeds = encoder.feeds(real)
    others = feeds | {"x": np.where(real, feeds["x"], encoder.feeds(real, seed=1)["x"])}
    assert np.array_equal(model.run(feeds)[0], model.run(others)[0])


def attend(g, x, hide):
    """One head on `x`, whose scores `hide` masks."""
    return g.MatMul(g.Softmax(hide(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])))), x)


def start():
    g, real = Graph(opset=18), batches([(5, 6)])[0]
    x = g.input("x", g.normal(5, 6, 4), ["batch", "length", 4])
    mask = g.input("mask", real != 0, ["batch", "length"])
    return g, x, lambda scores: g.Where(g.Unsqueeze(mask, [1]), scores, LOWEST)


def test_zero_reaches_outputs_that_stay_padded():
    g, x, hide = start()
    embedded = g.MatMul(x, g.normal(4, 4))
    mixed = attend(g, embedded, hide)
    masked = g.Mul(mixed, g.Unsqueeze(g.Cast("mask", to=1), [2]))
    own = g.MatMul(masked, g.input("matrices", g.normal(5, 4, 3), ["batch", 4, 3]))
    g.returns(mixed, embedded, g.MatMul(g.Tanh(embedded), g.normal(4, 7)), g.Add(own, 1.0))
    expected = [np.where(g.feeds["mask"][..., None], y, np.float32(0)) for y in g.expected()]
    assert_close(fuse_mlir.compile(g.model(), padding="zero").run(g.feeds), expected)


def test_two_masks_on_the_same_keys():
    g, x, hide = start()
    other = g.input("other", g.rng.random((5, 6)) < 0.7, ["batch", "length"])
    mixed = attend(g, x, lambda scores: g.Where(g.Unsqueeze(other, [1]), hide(scores), LOWEST))
    g.returns(g.ReduceSum(g.Mul(mixed, g.Unsqueeze(g.Cast(other, to=1), [2])), [1]))
    model = fuse_mlir.compile(g.model())
    assert model.report()["padding"] == {"skipped": True, "masks": ["mask", "other"]}
    assert_close(model.run(g.feeds), g.expected())
    with pytest.raises(fuse_mlir.Error, match="'other' masks its keys too"):
        fuse_mlir.compile(g.model(), padding="zero")


def test_a_product_that_masks_is_not_taken_for_moderate():
    g, x, hide = start()
    kinds = np.eye(2, dtype=np.float32)[[[0, 0, 0, 1, 1, 1]] * 5]
    kinds = g.input("kinds", kinds, ["batch", "length", 2])
    same = g.Mul(g.MatMul(kinds, g.Transpose(kinds, perm=[0, 2, 1])), LOWEST)
    mixed = attend(g, x, lambda scores: hide(g.Add(scores, same)))
    g.returns(g.ReduceSum(g.Mul(mixed, g.Unsqueeze(g.Cast("mask", to=1), [2])), [1]))
    model = fuse_mlir.compile(g.model())
    assert not model.report()["padding"]["skipped"]
    assert_close(model.run(g.feeds), g.expected())


def test_zero_refuses_an_extreme_of_integers():
    g, x, hide = start()
    g.returns(g.ReduceMin(g.Cast(attend(g, x, hide), to=6)))
    with pytest.raises(fuse_mlir.Error, match="lets masked positions affect others"):
        fuse_mlir.compile(g.model(), padding="zero")


def cumulate(g, x):
    return g.CumSum(x, 1)


def shift(g, x):
    return g.Add(x, g.Slice(x, [-1], [-(2**62)], [1], [-1]))


def centre(g, x):
    return g.Sub(x, g.ReduceMean(x, [1]))


@pytest.mark.parametrize(
    ("encoder", "node", "reason", "zero_helps"),
    [
        (Encoder(pooling="none"), "layernormalization", "holds its masked positions", True),
        (Encoder(pooling="masked"), "", "holds its masked positions", True),
        (Encoder(hidden=-10000.0), "", "adds only -10000", True),
        (Encoder(is_quantized=True), "dynamicquantizelinear", "range over all positions", True),
        (Encoder(pooling="unmasked"), "reducemean", "lets masked positions affect", False),
        (Encoder(pooling="reversed"), "", "lets masked positions affect", False),
        (Encoder(between=centre), "reducemean", "lets masked positions affect", False),
        (Encoder(between=cumulate), "cumsum", "takes positions one by one", False),
        (Encoder(between=shift), "", "shifts or regroups positions", False),
    ],
)
def test_the_report_says_what_prevents_it(encoder, node, reason, zero_helps):
    padding = status(encoder)
    assert (padding["skipped"], padding["zero_would_help"]) == (False, zero_helps)
    assert padding["node"].startswith(node) and reason in padding["reason"]
    if zero_helps:
        assert status(encoder, padding="zero")["skipped"]
    else:
        with pytest.raises(fuse_mlir.Error, match=f"'mask' masks.*{reason}.*Leave the option out"):
            status(encoder, padding="zero")


def test_a_small_bias_is_no_mask():
    assert status(Encoder(hidden=-100.0)) == {"skipped": False, "masks": []}
    with pytest.raises(fuse_mlir.Error, match="finds no input that masks"):
        status(Encoder(hidden=-100.0), padding="zero")


def test_it_can_be_switched_off():
    assert not status(Encoder(), disable=["padding"])["skipped"]
    with pytest.raises(fuse_mlir.Error, match="contradict"):
        status(Encoder(), disable=["padding"], padding="zero")


def test_a_saved_model_skips_it_too(tmp_path):
    encoder = Encoder(layers=1)
    model = fuse_mlir.compile(encoder.build().model())
    model.save(tmp_path / "saved")
    loaded, feeds = fuse_mlir.load(tmp_path / "saved"), encoder.feeds(batches()[0])
    assert loaded.report()["padding"]["skipped"]
    assert np.array_equal(loaded.run(feeds)[0], model.run(feeds)[0])


TEXT = ["bert", "distilbert", "roberta", "mpnet", "gpt2", "llama", "t5", "published/deberta-v2"]


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("family", TEXT)
def test_real_positions_of_each_architecture(family, exporter):
    path = TINY / f"{family}.{exporter}.onnx"
    model, session = fuse_mlir.compile(path, padding="zero"), open_onnxruntime(path)
    rng = np.random.default_rng(0)
    for real in batches([(7, 37), (1, 2), (3, 150)]):
        ids = np.where(real, rng.integers(3, 50, real.shape), PAD_ID)
        given = {"input_ids": ids, "attention_mask": real, "token_type_ids": ids % 2}
        feeds = {port.name: given[port.name] for port in model.inputs}
        expected = [np.where(real[..., None], y, np.float32(0)) for y in session.run(None, feeds)]
        assert_close(model.run(feeds), expected)
