"""The inputs and outputs of a model from ONNX: their shapes, names and types."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph


def test_size_that_the_weights_fix_is_inferred():
    g = Graph()
    x = g.input("x", g.normal(2, 5, 9), ["batch", "channels", "length"])
    model = check(g.returns(g.Conv(x, g.normal(4, 5, 3))))
    assert model.inputs[0].shape == ("batch", 5, "length")
    with pytest.raises(fuse_mlir.Error, match=r"the model takes \[batch, 5, length\]"):
        model.run({"x": g.normal(2, 6, 9)})


def test_size_that_is_only_assumed_stays_dynamic():
    g = Graph()
    x, y = g.input("x", g.normal(2, 1), [2, "n"]), g.input("y", g.normal(2, 5), [2, "m"])
    model = check(g.returns(g.MatMul(g.Add(x, y), g.normal(5, 3))))
    assert [port.shape for port in model.inputs] == [(2, "n"), (2, "m")]


def test_shapes_fix_some_sizes_and_outputs_keep_their_names():
    g = Graph()
    x, y = (g.input(name, g.normal(2, 5, 3), ["batch", "length", 3]) for name in "xy")
    proto = g.returns(g.Add(x, y)).model()
    proto.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "tokens"
    assert fuse_mlir.compile(proto).outputs[0].shape == ("batch", "tokens", 3)

    model = fuse_mlir.compile(proto, shapes={"x": (2, None, None)})
    assert [port.shape for port in model.inputs] == [(2, "length", 3)] * 2
    assert model.outputs[0].shape == (2, "tokens", 3)
    x = g.normal(2, 7, 3)
    assert_close(model.run({"x": x, "y": x}), [x + x])


def test_overridable_initializer_is_an_input():
    g = Graph()
    proto = g.returns(g.Mul(g.Add(g.input("x", g.normal(3)), g.normal(3)), 2.0)).model()
    proto.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [3]))
    feeds = g.feeds | {"c0": g.normal(3)}
    with pytest.raises(fuse_mlir.Error, match="name it in the option 'overridable'"):
        fuse_mlir.compile(proto).run(feeds)
    model = fuse_mlir.compile(proto, overridable=["c0"])
    assert_close(model.run(feeds), [(feeds["x"] + feeds["c0"]) * np.float32(2)])
    for name in ("x", "c1"):
        with pytest.raises(fuse_mlir.Error, match="not both an input and an initializer"):
            fuse_mlir.compile(proto, overridable=[name])


FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
TYPES = {
    "a sequence": helper.make_sequence_type_proto(FLOATS),
    "an optional value": helper.make_optional_type_proto(FLOATS),
    "strings": helper.make_tensor_type_proto(TensorProto.STRING, [2]),
    "8-bit floats": helper.make_tensor_type_proto(TensorProto.FLOAT8E5M2, [2]),
}


@pytest.mark.parametrize("words", TYPES)
def test_refused_type_is_named_in_words(words):
    port = helper.make_value_info("x", TYPES[words])
    proto = helper.make_model(helper.make_graph([], "main", [port], [port]))
    with pytest.raises(fuse_mlir.Error, match=rf"input 'x': .*{words}.*; export the model with"):
        fuse_mlir.compile(proto)
