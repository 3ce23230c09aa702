"""Writes one model with embedded weights and one with external data: `weights.py FOLDER`."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

folder = Path(sys.argv[1])
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir(parents=True)
weights = np.arange(64 * 32, dtype=np.float32).reshape(64, 32)
graph = helper.make_graph(
    [
        helper.make_node("MatMul", ["x", "weights"], ["product"]),
        helper.make_node("Constant", [], ["addend"], value=numpy_helper.from_array(-weights)),
        helper.make_node("Add", ["product", "addend"], ["y"]),
    ],
    "weights",
    [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [64, 64])],
    [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [64, 32])],
    [numpy_helper.from_array(weights, "weights")],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
onnx.save(model, folder / "embedded.onnx")
print("embedded at", (folder / "embedded.onnx").read_bytes().index(weights.tobytes()))
onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="external.data")
