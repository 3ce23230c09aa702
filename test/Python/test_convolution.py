"""Convolution and pooling against ONNX Runtime, and the kernels that networks of them become."""

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime

# The input without its batch, the weights, and the attributes.
CONVOLUTIONS = {
    "padded": ((5, 9, 11), (19, 5, 3, 3), {"pads": [1, 1, 1, 1]}),
    "uneven": ((19, 9, 11), (7, 19, 2, 3), {"pads": [0, 4, 1, 2], "strides": [2, 3]}),
    "dilated": ((3, 13, 12), (33, 3, 3, 2), {"dilations": [2, 3], "pads": [1, 0, 0, 2]}),
    "pointwise": ((21, 5, 7), (18, 21, 1, 1), {}),
    "pointwise_strided": ((35, 7, 8), (18, 35, 1, 1), {"strides": [2, 2]}),
    "pointwise_padded": ((4, 3, 3), (5, 4, 1, 1), {"pads": [1, 0, 2, 1]}),
    "patches": ((3, 12, 9), (20, 3, 4, 4), {"strides": [4, 4]}),
    "whole_image": ((6, 3, 4), (5, 6, 3, 4), {}),
    "grouped": ((12, 7, 6), (15, 4, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
    "depthwise": ((37, 8, 9), (37, 1, 3, 3), {"group": 37, "pads": [1] * 4, "strides": [2, 1]}),
    "depthwise_pointwise": ((9, 4, 5), (9, 1, 1, 1), {"group": 9}),
    "depth_multiplier": ((5, 6, 6), (15, 1, 3, 3), {"group": 5}),
    "one_channel": ((1, 7, 9), (1, 1, 3, 3), {"pads": [1, 1, 1, 1]}),
    "same_upper": ((4, 8, 7), (6, 4, 4, 2), {"auto_pad": "SAME_UPPER", "strides": [3, 1]}),
    "same_lower": ((4, 8, 7), (6, 4, 4, 2), {"auto_pad": "SAME_LOWER", "strides": [3, 1]}),
    "valid": ((4, 8, 7), (6, 4, 4, 2), {"auto_pad": "VALID", "strides": [3, 1]}),
    "signal": ((7, 301), (10, 7, 5), {"pads": [4, 0], "dilations": [2]}),
    "signal_depthwise": ((20, 31), (20, 1, 4), {"group": 20, "pads": [3, 0]}),
    "volume": ((3, 4, 5, 6), (5, 3, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
}
POOLS = {
    "plain": {"kernel_shape": [2, 2], "strides": [2, 2]},
    "padded": {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 2, 1, 0]},
    "ceil": {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1},
    "ceil_padded": {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1] * 4, "ceil_mode": 1},
    "dilated": {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 0, 1]},
    "same": {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_UPPER"},
    "one_element": {"kernel_shape": [1, 1]},
}
MODES = {
    "fixed": ({}, 2),
    "dynamic": ({}, "batch"),
    "scalar": ({"vectorize": False}, "batch"),
}


def image(g, shape, batch=2):
    return g.input("x", g.normal(2, *shape), [batch, *shape])


def channels_last(g, shape, batch):
    """An input that reaches a convolution as it does inside a network."""
    x = g.input("y", g.normal(2, *shape[1:], shape[0]), [batch, *shape[1:], shape[0]])
    return g.Transpose(x, perm=[0, len(shape), *range(1, len(shape))])


def conv(g, x, *shape, **attributes):
    weights = g.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
    return g.Conv(x, weights, g.normal(shape[0]), **attributes)


def statistics(g, channels):
    return [*(g.normal(channels) for _ in range(3)), np.abs(g.normal(channels)) + g.dtype.type(0.5)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_conv(name, mode):
    (shape, weights, attributes), (options, batch), g = CONVOLUTIONS[name], MODES[mode], Graph()
    inputs = image(g, shape, batch), channels_last(g, shape, batch)
    results = [conv(g, x, *weights, **attributes) for x in inputs]
    check(g.returns(*results, kernels=["conv", "conv"]), **options)


@pytest.mark.parametrize("dims", [None, [2, 3, "height", "width"]], ids=["fixed", "dynamic"])
def test_conv_of_nothing_but_padding(dims):
    g = Graph()
    x, bias = g.input("x", g.normal(2, 3, 4, 0), dims), g.normal(5)
    y = g.Conv(x, g.normal(5, 3, 2, 2), bias, pads=[0, 1, 0, 2])
    model = check(g.returns(y, known=[np.broadcast_to(bias[:, None, None], (2, 5, 3, 2))]))
    if dims:
        feeds = {"x": g.normal(2, 3, 4, 3)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", POOLS)
def test_pool(name, mode):
    (options, batch), g = MODES[mode], Graph(opset=22)
    x, y = image(g, (19, 8, 9), batch), channels_last(g, (19, 8, 9), batch)
    results = [
        g.MaxPool(x, **POOLS[name]),
        g.MaxPool(y, **POOLS[name]),
        g.AveragePool(x, **POOLS[name]),
        g.AveragePool(y, count_include_pad=1, **POOLS[name]),
    ]
    check(g.returns(*results, kernels=["pool"] * 4), **options)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_max_pool_of_integers(dtype):
    g, limits = Graph(), np.iinfo(dtype)
    x = g.input("x", g.integers(2, 35, 21, low=limits.min, high=limits.max, dtype=dtype))
    check(g.returns(g.MaxPool(x, kernel_shape=[2], pads=[1, 1])))


def test_half_precision():
    g = Graph(dtype=np.float16)
    x = g.Relu(conv(g, image(g, (5, 9, 8)), 18, 5, 3, 3, pads=[1] * 4))
    x = conv(g, g.MaxPool(x, kernel_shape=[2, 2]), 18, 1, 3, 3, group=18)
    check(g.returns(g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4)))


@pytest.mark.parametrize("vectorize", [True, False])
def test_image_of_any_size(vectorize):
    g = Graph(opset=22)
    x = g.input("x", g.normal(1, 3, 9, 9), ["batch", 3, "height", "width"])
    x = g.Relu(conv(g, x, 17, 3, 5, 3, strides=[2, 1], pads=[1, 1, 0, 1]))
    x = g.Add(x, conv(g, x, 17, 1, 3, 3, group=17, auto_pad="SAME_UPPER"))
    g.returns(g.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1))
    model = fuse_mlir.compile(g.model(), vectorize=vectorize)
    for batch, height, width in (1, 4, 1), (3, 9, 14), (2, 40, 23):
        feeds = {"x": g.normal(batch, 3, height, width)}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))
    with pytest.raises(fuse_mlir.Error, match="conv"):
        model.run({"x": g.normal(1, 3, 3, 9)})


@pytest.mark.parametrize("groups", [1, 6])
def test_weights_and_statistics_as_inputs(groups):
    g = Graph()
    weights = g.input("w", g.normal(6, 6 // groups, 3, 3))
    x = g.Conv(image(g, (6, 7, 7)), weights, group=groups, pads=[1] * 4)
    inputs = [g.input(f"s{i}", value) for i, value in enumerate(statistics(g, 6))]
    kernels = check(g.returns(g.Relu(g.BatchNormalization(x, *inputs)))).report()["kernels"]
    assert kernels[-1]["kind"] == "conv"


@pytest.mark.parametrize("value", [0.0, 0.5])
def test_uniform_weights(value):
    g = Graph()
    x, weights = image(g, (4, 6, 7)), np.full((4, 4, 3, 3), value, np.float32)
    check(g.returns(g.Conv(x, weights, pads=[1] * 4), g.Conv(x, weights[:, :1], group=4)))


@pytest.mark.parametrize("vectorize", [True, False])
def test_result_reshaped_across_its_axes(vectorize):
    g = Graph()
    x = image(g, (6, 6, 4))
    results = [conv(g, x, 6, 6 // groups, 3, 3, group=groups, pads=[1] * 4) for groups in (1, 6)]
    shuffled = [g.Transpose(g.Reshape(y, [2, 2, 3, 4, 6]), perm=[0, 2, 4, 1, 3]) for y in results]
    check(g.returns(*shuffled), vectorize=vectorize)


@pytest.mark.parametrize("batch", [2, "batch"])
def test_residual_network_keeps_one_layout(batch):
    g = Graph()

    def layer(x, outputs, inputs, size, stride=1):
        y = conv(g, x, outputs, inputs, size, size, pads=[size // 2] * 4, strides=[stride] * 2)
        return g.BatchNormalization(y, *statistics(g, outputs))

    x = g.Relu(layer(image(g, (3, 29, 27), batch), 10, 3, 7, 2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Relu(g.Add(layer(g.Relu(layer(x, 7, 10, 1)), 10, 7, 3), x))
    x = g.Relu(g.Add(layer(x, 21, 10, 3, 2), layer(x, 21, 10, 1, 2)))
    logits = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.normal(21, 5), g.normal(5))
    check(g.returns(logits, kernels=["conv", "pool", *["conv"] * 4, "reduce", "dense"]))


def offloaded(g):
    """The kind and the backend of each kernel, and all their reasons."""
    kernels = check(g, offload="all").report()["kernels"]
    reasons = " | ".join(kernel.get("reason", "") for kernel in kernels)
    if "built without" in reasons:
        pytest.skip("this Fuse was built without oneDNN")
    return [(kernel["kind"], kernel["backend"]) for kernel in kernels], reasons


def returns_channels_last(g, x):
    return g.returns(g.Transpose(x, perm=[0, 2, 3, 1]))


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_conv_in_onednn(name, batch):
    (shape, weights, attributes), g = CONVOLUTIONS[name], Graph()
    inputs = image(g, shape, batch), channels_last(g, shape, batch)
    kernels, reasons = offloaded(g.returns(*(conv(g, x, *weights, **attributes) for x in inputs)))
    assert kernels.count(("conv", "onednn")) == 2, reasons


@pytest.mark.parametrize("batch", [2, "batch"])
def test_onednn_keeps_one_layout(batch):
    g = Graph(opset=20)
    x = g.Relu(conv(g, channels_last(g, (5, 19, 17), batch), 24, 5, 3, 3, strides=[2, 2]))
    y = g.BatchNormalization(conv(g, x, 16, 24, 1, 1), *statistics(g, 16))
    y = g.Gelu(conv(g, g.Mul(y, g.Sigmoid(y)), 16, 1, 3, 3, group=16, pads=[1] * 4))
    y = g.Relu(g.Add(conv(g, y, 24, 16, 3, 3, pads=[1] * 4), x))
    y = g.Div(g.Mul(g.Tanh(conv(g, y, 15, 8, 2, 2, group=3)), g.normal(15, 1, 1)), 3.0)
    assert offloaded(returns_channels_last(g, y))[0] == [("conv", "onednn")] * 5


@pytest.mark.parametrize("groups", [1, 3])
def test_onednn_with_weights_as_inputs_and_a_residual(groups):
    g = Graph()
    x, weights = channels_last(g, (6, 7, 5), 2), g.input("w", g.normal(6, 6 // groups, 3, 3))
    y = g.Add(g.Conv(x, weights, group=groups, pads=[1] * 4), x)
    assert ("conv", "onednn") in offloaded(returns_channels_last(g, y))[0]


def test_onednn_with_a_scale_for_each_channel_of_a_volume():
    g = Graph()
    weights = g.input("w", g.normal(6, 6, 2, 2, 2))  # Not constant, so that oneDNN prefers GEMM.
    y = g.Tanh(g.Conv(channels_last(g, (6, 4, 5, 3), 2), weights))
    y = g.Transpose(g.Mul(y, g.normal(6, 1, 1, 1)), perm=[0, 2, 3, 4, 1])
    assert ("conv", "onednn") in offloaded(g.returns(y))[0]


def test_onednn_leaves_the_rest_of_an_epilogue():
    g = Graph()
    y = g.Exp(g.Relu(conv(g, channels_last(g, (4, 6, 5), 2), 8, 4, 3, 3)))
    kernels, reasons = offloaded(returns_channels_last(g, y))
    assert [backend for _, backend in kernels] == ["onednn", "generated"]
    assert "'exp' is no post-op" in reasons


def test_onednn_declines_with_a_reason():
    g = Graph()
    x = g.input("x", g.normal(2, 4, 6, 6), [2, 4, "height", 6])
    kernels, reasons = offloaded(g.returns(g.MaxPool(conv(g, x, 4, 4, 3, 3), kernel_shape=[2, 2])))
    assert kernels == [("conv", "generated"), ("pool", "generated")]
    assert "the size of the image is dynamic" in reasons
    assert "pooling" in reasons


@pytest.mark.parametrize("tune", [False, True])
def test_auto_keeps_convolutions_generated(tune, tmp_path):
    g = Graph()
    g.returns(conv(g, image(g, (4, 6, 6)), 4, 4, 3, 3))
    [kernel] = check(g, tune=tune, tune_file=str(tmp_path / "tuning.json")).report()["kernels"]
    assert kernel["backend"] == "generated"
    assert "offload=all" in kernel["reason"]


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("Conv", {"strides": [0, 1]}, "strides must be 2 numbers"),
        ("Conv", {"pads": [1, 1]}, "pads must be 4 numbers"),
        ("Conv", {"dilations": [4, 1]}, "window"),
        ("Conv", {"group": 2}, "channels for 2 groups"),
        ("Conv", {"kernel_shape": [2, 2]}, "kernel_shape disagrees"),
        ("Conv", {"auto_pad": "SAME"}, "auto_pad cannot be 'SAME'"),
        ("MaxPool", {"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}, "smaller than the window"),
        ("AveragePool", {}, "kernel_shape must be 2 numbers"),
    ],
)
def test_refused(op, attributes, message):
    g = Graph()
    weights = [g.normal(4, 4, 3, 3)] if op == "Conv" else []
    g.returns(getattr(g, op)(image(g, (4, 6, 6)), *weights, **attributes))
    with pytest.raises(fuse_mlir.Error, match=f"{op.lower()}0.*{message}"):
        fuse_mlir.compile(g.model())
