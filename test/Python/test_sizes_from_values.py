"""ONNX operators whose sizes are fed, or computed from data."""

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

MOST, LEAST = np.iinfo(np.int64).max, np.iinfo(np.int64).min


def compare(g, *changes):
    model = fuse_mlir.compile(g.model())
    for change in ({}, *changes):
        feeds = g.feeds | {name: np.asarray(x, g.feeds[name].dtype) for name, x in change.items()}
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))
    return model


# For each operator on an input of 2 x 1 x 6: how to build it, valid operands, and invalid ones.
FED = {
    "reshape": (
        lambda g, x, s: g.Reshape(x, s),
        [[3, 2, 2], [0, -1, 2], [-1, 0, 0]],
        [[5, 1, 1], [-1, -1, 1], [-2, 6, 1], [5, -1, 1], [MOST, MOST, 4]],
    ),
    "expand": (
        lambda g, x, s: g.Expand(x, s),
        [[2, 3, 6], [1, 0, 1], [1, 1, 1]],
        [[3, 1, 1], [2, -1, 6]],
    ),
    "fill": (lambda g, x, s: g.ConstantOfShape(s), [[2, 3], [0, 1]], [[-1, 2], [MOST, 9]]),
    "tile": (lambda g, x, s: g.Tile(x, s), [[2, 3, 1], [1, 0, 2]], [[1, -1, 1]]),
    "pad": (
        lambda g, x, s: g.Pad(x, s),
        [[1, 0, 2, 0, 3, 1], [0] * 6, [0, 0, -2, -1, 1, 1], [0, 0, -7, 0, 0, 3]],
        [[-3, 0, 0, 0, 0, 0]],
    ),
    "slice": (
        lambda g, x, s: g.Slice(x, *g.Split(s, results=2), [2]),
        [[1, 4], [-2, MOST], [LEAST, -1], [5, 2]],
        [],
    ),
    "split": (
        lambda g, x, s: g.Split(x, s, axis=2, results=2)[1],
        [[2, 4], [6, 0]],
        [[3, 4], [-1, 7]],
    ),
    "range": (
        lambda g, x, s: g.Range(*(g.Gather(s, np.int64(i)) for i in range(3))),
        [[1, 9, 3], [5, -5, -2], [4, 4, 1], [4, 0, 1]],
        [[0, 4, 0]],
    ),
}


@pytest.mark.parametrize("name", FED)
def test_fed_operand(name):
    build, valid, invalid = FED[name]
    g = Graph()
    y = build(g, g.input("x", g.normal(2, 1, 6), ["n", 1, 6]), g.input("s", valid[0]))
    model = compare(g.returns(y, g.Shape(y)), *({"s": s} for s in valid[1:]))
    assert model.report()["variants"] == 0
    for s in invalid:
        with pytest.raises(fuse_mlir.Error):
            model.run(g.feeds | {"s": np.array(s)})


def test_durations_set_a_length():
    """As in a speech synthesizer, which repeats each token for its predicted number of frames."""
    g = Graph()
    x = g.input("x", g.normal(5, 8), ["tokens", 8])
    durations = g.Ceil(g.Exp(g.ReduceMean(x, axes=[1], keepdims=0)))
    length = g.Cast(g.ReduceSum(durations, keepdims=0), to=TensorProto.INT64)
    frames = g.Cast(g.Range(np.int64(0), length, np.int64(1)), to=TensorProto.FLOAT)
    has_ended = g.Less(g.Unsqueeze(frames, [1]), g.CumSum(durations, np.int64(0)))
    y = g.MatMul(g.Cast(has_ended, to=TensorProto.FLOAT), x)
    ones = g.Expand(1.0, g.Concat(g.Unsqueeze(length, [0]), [8], axis=0))
    g.returns(g.Reshape(g.Add(y, ones), [-1, 2, 4]))
    assert compare(g, {"x": g.normal(9, 8)}, {"x": g.normal(1, 8)}).report()["variants"] == 0


def test_size_from_data_that_is_one_broadcasts(tmp_path):
    g = Graph()
    x, y = g.input("x", g.normal(4, 3), ["n", 3]), g.input("y", g.normal(4, 3), ["m", 3])
    g.returns(g.Add(g.Slice(x, [0], g.input("end", [4])), y))
    model = compare(g, {"end": [1]}, {"y": g.normal(1, 3)}, {"end": [1], "y": g.normal(0, 3)})
    assert model.report()["variants"] == 1
    with pytest.raises(fuse_mlir.Error, match="must equal"):
        model.run(g.feeds | {"end": np.array([2])})
    model.save(tmp_path)
    with pytest.raises(fuse_mlir.Error, match="a size that depends on data"):
        fuse_mlir.load(tmp_path).run(g.feeds | {"end": np.array([1])})


def test_rank_cannot_depend_on_data():
    g = Graph()
    g.returns(g.Squeeze(g.Reshape(g.input("x", g.normal(6)), g.input("s", [1, 6]))))
    with pytest.raises(fuse_mlir.Error, match=r"a size here takes the values of the input 's'$"):
        fuse_mlir.compile(g.model())
