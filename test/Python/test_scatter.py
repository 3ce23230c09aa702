"""Scatters, and the operators whose sizes depend on data."""

import numpy as np
import pytest
from forms import check_forms, run_reference
from onnx import TensorProto

import fuse_mlir
from cases.check import check
from cases.graph import Graph

REDUCTIONS = ["none", "add", "mul", "max", "min"]
options = pytest.mark.parametrize("options", [{}, {"vectorize": False}], ids=str)


@options
def test_elements(options):
    def build(g, x):
        results = []
        for axis, reduction in zip([0, 1, 2, -1, 1], REDUCTIONS, strict=True):
            # Elements decide their own places, so some places get several.
            size = g.Gather(g.Shape(x), [axis])
            at = g.Sub(g.Mod(g.Cast(g.Mul(x, 9.0), to=TensorProto.INT64), g.Mul(size, 2)), size)
            results.append(g.ScatterElements(x, at, g.Neg(x), axis=axis, reduction=reduction))
        corner = g.ScatterElements(x, np.int32([[[4, -1]]]), g.normal(1, 1, 2), axis=2)
        return [*results, corner]

    check_forms(build, ["batch", "length", 6], [(3, 19), (1, 1)], **options)


@options
@pytest.mark.parametrize("width", [1, 19, 1100])
def test_slices(width, options):
    def build(g, x):
        rows = g.input("rows", [[[0, -1], [-2, 3]], [[1, 4], [0, 4]]])
        updates = g.input("updates", g.normal(2, 2, width))
        whole = g.ScatterND(x, [[1]], g.input("whole", g.normal(1, 5, width)))
        return [whole, *(g.ScatterND(x, rows, updates, reduction=r) for r in REDUCTIONS[1:])]

    check_forms(build, ["batch", 5, width], [(3,), (2,)], **options)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint64])
def test_means(dtype):
    g = Graph(opset=29)
    low = 0 if dtype is np.uint64 else -100
    x, updates = (g.input(n, g.integers(7, 3, low=low, high=100, dtype=dtype)) for n in "xu")
    at = g.input("at", g.integers(7, 1, low=-7, high=7, dtype=np.int32))
    g.returns(g.ScatterND(x, at, updates, reduction="mean"))
    check(g.returns(*g.outputs, known=run_reference(g.model(), g.feeds)))


def test_booleans_and_no_updates():
    g = Graph(opset=18)
    x = g.input("x", g.normal(4, 19) > 0)
    updates = g.input("updates", g.normal(3, 19) > 0)
    results = [g.ScatterND(x, [[1], [3], [1]], updates, reduction=r) for r in ("add", "mul")]
    check(g.returns(*results, g.ScatterND(x, np.zeros((0, 1), int), np.zeros((0, 19), bool))))


def test_an_index_out_of_range_fails_the_call():
    g = Graph()
    at = g.input("at", [[1, 2]])
    g.returns(g.ScatterND(g.input("x", g.normal(3, 4)), at, g.normal(1)))
    model = check(g)
    # The first two would be in range as a position in the whole tensor.
    for wrong in ([0, 4], [2, -5], [3, 0], [-4, 0], [2**62, 0], [0, -(2**63)]):
        with pytest.raises(fuse_mlir.Error, match="scatternd0: an index is out of range"):
            model.run(g.feeds | {"at": np.int64([wrong])})


@options
def test_sizes_from_data(options):
    def build(g, x):
        is_large = g.Greater(x, 2.0)
        places = g.NonZero(is_large)
        rows = g.Transpose(places)
        flags = g.Greater(g.ReduceMax(x, [0, 2], keepdims=0), 4.0)
        return [
            places,
            g.NonZero(g.Mul(x, 0.0)),
            g.Compress(x, flags, axis=1),
            g.Compress(x, g.Reshape(is_large, [-1])),
            g.ScatterND(x, rows, g.Neg(g.GatherND(x, rows))),
        ]

    check_forms(build, ["batch", "length", 6], [(3, 19), (1, 1), (2, 1)], **options)


def test_places_of_constants_have_a_fixed_size():
    g = Graph()
    x = g.input("x", g.normal(4, 3))
    model = check(g.returns(g.Compress(x, [True, False, True], axis=0)))
    assert model.outputs[0].shape == (2, 3)
