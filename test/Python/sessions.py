"""Small models for the tests that hold Fuse's sessions beside ONNX Runtime's."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from cases.graph import Graph

X = np.arange(12, dtype=np.float32).reshape(3, 4) / 7
FEEDS = {"x": X, "ids": np.array([2, 0])}


def two_outputs():
    """`y` is a dense layer of `x`, whose weights and bias are inputs too. `picked` are rows."""
    g = Graph("layer")
    x, ids = g.input("x", X, ["rows", 4]), g.input("ids", FEEDS["ids"], [None])
    weights, bias = g.operand(g.normal(4, 100)), g.operand(g.normal(100))
    g.nodes.append(helper.make_node("Add", [g.MatMul(x, weights), bias], ["y"]))
    g.nodes.append(helper.make_node("Gather", [x, ids], ["picked"]))
    model = g.returns("y", "picked").model()
    port = helper.make_tensor_value_info
    model.graph.input.append(port(weights, TensorProto.FLOAT, [4, 100]))
    model.graph.input.append(port(bias, TensorProto.FLOAT, [100]))
    model.graph.output[1].CopyFrom(port("picked", TensorProto.FLOAT, ["count + 0", 4]))
    model.producer_name, model.domain, model.doc_string = "tests", "org.example", "Déjà vu"
    model.graph.doc_string, model.model_version = "One layer", 7
    helper.set_model_props(model, {"labels": '{"0": "cat"}', "rate": "16000"})
    return model


def save(model, folder):
    onnx.save(model, path := folder / "model.onnx")
    return path


def assert_same(got, want):
    assert type(got) is list and len(got) == len(want)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)
