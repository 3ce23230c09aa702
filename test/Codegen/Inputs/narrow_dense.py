"""Writes a dense layer with random weights. `narrow_dense.py TYPE FILE [ROWS DEPTH [LIMIT]]`"""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

dtype = np.dtype(sys.argv[1])
rows, depth = map(int, sys.argv[3:5] or (12, 64))
limit = int(sys.argv[5]) if sys.argv[5:] else 100
weights = np.random.default_rng(0).integers(0, limit, (depth, 64)).astype(dtype)
element = helper.np_dtype_to_tensor_dtype(dtype)
op, result = ("MatMul", element) if dtype.kind == "f" else ("MatMulInteger", onnx.TensorProto.INT32)
graph = helper.make_graph(
    [helper.make_node(op, ["x", "weights"], ["y"])],
    "dense",
    [helper.make_tensor_value_info("x", element, (rows, depth))],
    [helper.make_tensor_value_info("y", result, (rows, 64))],
    [numpy_helper.from_array(weights, "weights")],
)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), sys.argv[2])
