"""Concatenations and slices with steps or run-time offsets, fused with their neighbours."""

import numpy as np
import pytest
from lowerings import assert_same, every_lowering, run_as
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime

SHAPES = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
END = np.iinfo(np.int64).max


def run_at(model, graph, **shapes):
    feeds = {name: graph.normal(*shape) for name, shape in shapes.items()}
    assert_close(model.run(feeds), run_onnxruntime(graph.model(), feeds))


@SHAPES
@pytest.mark.parametrize("cut", [19, 12])
def test_rotating_each_head_is_one_kernel(cut, dynamic):
    g = Graph()
    x = g.input("x", g.normal(2, 3, 77, 38), [2, 3, "n", 38] if dynamic else None)
    sin, cos = (g.input(name, g.normal(77, 38), ["n", 38] if dynamic else None) for name in "sc")
    rotated = g.Concat(g.Neg(g.Slice(x, [cut], [END], [3])), g.Slice(x, [0], [cut], [3]), axis=3)
    y = g.Add(g.Mul(x, cos), g.Mul(rotated, sin))
    model = check(g.returns(y, kernels=["elementwise"]))
    for n in (0, 1, 301) if dynamic else ():
        run_at(model, g, x=(2, 3, n, 38), s=(n, 38), c=(n, 38))


@SHAPES
def test_rotating_neighbours_is_one_kernel(dynamic):
    g = Graph()
    x = g.input("x", g.normal(5, 38), ["n", 38] if dynamic else None)
    even, odd = (g.Unsqueeze(g.Slice(x, [start], [END], [1], [2]), [2]) for start in (0, 1))
    rotated = g.Reshape(g.Concat(g.Neg(odd), even, axis=2), [-1, 38])
    check(g.returns(g.Add(x, g.Mul(rotated, g.normal(38))), kernels=["elementwise"]))


@SHAPES
@pytest.mark.parametrize("start, end, step", [(0, END, 2), (-2, -END, -3)])
def test_a_step_is_one_kernel_with_its_neighbours(start, end, step, dynamic):
    g = Graph()
    x = g.input("x", g.normal(131, 203), ["m", "n"] if dynamic else None)
    y = g.input("y", g.normal(131, 1), ["m", 1] if dynamic else None)
    part = g.Slice(g.Tanh(x), [start], [end], [1], [step])
    model = check(g.returns(g.Mul(part, y), kernels=["elementwise"]))
    for m, n in ((0, 5), (3, 0), (1, 1), (2, 2), (3, 20001)) if dynamic else ():
        run_at(model, g, x=(m, n), y=(m, 1))


def test_a_run_time_offset_is_one_kernel_with_its_reader():
    g = Graph()
    past, x = g.input("past", g.normal(7), ["p"]), g.input("x", g.normal(2, 5, 19), [2, "n", 19])
    table = g.input("table", g.normal(40, 19), ["all", 19])
    start = g.Shape(past)
    rows = g.Slice(table, start, g.Add(start, g.Shape(x, start=1, end=2)), [0])
    model = check(g.returns(g.Mul(x, rows), kernels=["elementwise"]))
    for p, n in ((0, 3), (39, 1), (40, 0)):
        run_at(model, g, past=(p,), x=(2, n, 19), table=(40, 19))


def test_slices_of_slices_compose():
    g = Graph()
    x = g.input("x", g.normal(9, 50), ["m", "n"])
    last = g.Slice(g.Exp(g.Slice(x, [-40], [END], [1])), [-7], [END], [1])
    back = g.Slice(g.Neg(g.Slice(x, [3, 8], [END, 0], [1, 0], [2, -2])), [20], [1], [1], [-3])
    model = check(g.returns(last, back))
    for shape in ((1, 3), (12, 71), (0, 0)):
        run_at(model, g, x=shape)


@SHAPES
def test_a_step_reaches_the_broadcast_inputs_of_its_producer(dynamic):
    g = Graph()
    x = g.input("x", g.normal(9, 70), ["m", "n"] if dynamic else None)
    rows = g.input("rows", g.normal(9, 1), ["m", 1] if dynamic else None)
    across = g.input("across", g.normal(70, 9), ["n", "m"] if dynamic else None)
    parts = (
        g.Slice(
            g.Add(g.Mul(x, rows), g.Mul(g.Transpose(across), float(step))),
            *bounds,
            [0, 1],
            [step, -step],
        )
        for step, bounds in ((2, ([1, -1], [END, 0])), (-1, ([-1, 3], [0, END])))
    )
    check(g.returns(*parts))


def test_a_step_costs_no_other_anchor_its_neighbours():
    g = Graph()
    x = g.input("x", g.normal(6, 32))
    part = g.Slice(x, [1], [END], [1], [2])
    product = g.Add(g.MatMul(x, g.normal(32, 16)), part)
    g.returns(product, g.Softmax(g.Abs(part)), kernels=["copy", "dense", "softmax"])
    check(g, offload="none")


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_parts_of_any_length_share_the_tasks(axis):
    """The results are a part's prologue, a constant part, and an epilogue with two results."""
    g = Graph()

    def shape(length):
        return [length if i == axis else 3 for i in range(3)]

    a, b = (g.input(name, g.normal(*shape(4)), shape(name.upper())) for name in "ab")
    joined = g.Concat(g.Sigmoid(a), np.full(shape(2), 0.5, np.float32), b, a, axis=axis)
    scaled = g.Mul(joined, g.normal(*shape(1)))
    model = check(g.returns(scaled, g.Relu(scaled), kernels=["elementwise"]))
    for lengths in ((0, 0), (0, 1), (1, 0), (3001, 5), (17, 9001)):
        run_at(model, g, a=shape(lengths[0]), b=shape(lengths[1]))


@every_lowering
def test_each_lowering_moves_every_type_exactly(lowering, tmp_path):
    g = Graph()
    x, y = g.input("x", g.normal(5, 2101)), g.input("y", g.normal(5, 7))
    flags = g.input("flags", g.normal(5, 3) > 0)
    numbers = g.Cast(g.Mul(y, 100.0), to=TensorProto.INT64)
    g.returns(
        g.Concat(x, g.Neg(x), axis=0),
        g.Transpose(g.Concat(g.Slice(x, [-1], [-END], [1], [-1]), g.Abs(y), axis=1)),
        g.Not(g.Concat(flags, g.Greater(y, 0.0), axis=1)),
        g.Concat(numbers, g.Slice(numbers, [4], [0], [0], [-2]), axis=0),
        g.Concat(g.Unsqueeze(y, [2]), g.Unsqueeze(g.Neg(y), [2]), axis=2),
    )
    expected = g.expected()
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


def test_the_range_of_a_concat_is_taken_as_it_is_stored():
    g = Graph()
    x = g.input("x", g.normal(300, 37), ["n", 37])
    joined = g.Concat(g.Exp(x), g.Slice(x, [0], [5], [1]), axis=1)
    bounds = g.ReduceMin(joined, keepdims=0), g.ReduceMax(joined, keepdims=0)
    kernels = check(g.returns(joined, *bounds)).report()["kernels"]
    assert "reduce" not in [kernel["kind"] for kernel in kernels]


def test_a_concat_along_its_first_axis_is_shared_by_threads():
    g = Graph()
    x = g.input("x", g.normal(50000))
    ir = fuse_mlir.compile(g.returns(g.Concat(x, g.Neg(x), axis=0)).model(), stop_after="tile").ir
    assert "scf.forall" in ir
