"""A copy that a thread keeps between tasks never outlives its rows, its kernel or its call."""

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("columns", [7, 203])
def test_each_call_copies_its_own_rows(threads, columns):
    g = Graph()
    x = g.input("x", g.bytes(2, 531, 131, dtype=np.uint8), [2, "rows", 131])
    weights = [g.bytes(131, columns, dtype=np.int8), g.bytes(2, 131, columns, dtype=np.int8)]
    flipped = g.Cast(g.Sub(255.0, g.Cast(x, to=TensorProto.FLOAT)), to=TensorProto.UINT8)
    g.returns(g.MatMulInteger(x, weights[0]), g.MatMulInteger(flipped, weights[1]))
    model = fuse_mlir.compile(g.model(), threads=threads, offload="none")
    for rows in (531, 50, 50, 1, 259):
        array = g.bytes(2, rows, 131, dtype=np.uint8)
        wide = array.astype(np.int32)
        assert_close(model.run({"x": array}), [wide @ weights[0], (255 - wide) @ weights[1]])
