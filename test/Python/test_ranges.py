"""A kernel gathers the minimum and maximum of its result, whatever its kind and its values."""

import re

import numpy as np
import pytest

import fuse_mlir
from cases.check import check
from cases.graph import Graph


def attention(g, x):
    return g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), axis=-1), x)


PRODUCERS = {
    "elementwise": lambda g, x: g.Mul(x, g.normal(67)),
    "transpose": lambda g, x: g.Transpose(g.Neg(x), perm=[0, 2, 1]),
    "dense": lambda g, x: g.Add(g.MatMul(x, g.normal(67, 301)), g.normal(301)),
    "layer_norm": lambda g, x: g.LayerNormalization(x, g.normal(67), g.normal(67)),
    "attention": attention,
    "gather": lambda g, x: g.Gather(x, np.array([5, 0, 66], np.int64), axis=2),
}


def with_extremes(producer, x, dims=None):
    g = Graph(opset=18)
    y = PRODUCERS[producer](g, g.input("x", x, dims))
    rows = g.ReduceMax(y, [2], keepdims=0)
    return g.returns(y, g.ReduceMin(y, keepdims=0), g.Neg(g.ReduceMax(rows, keepdims=0)))


def assert_exact(model, x):
    y, low, negated_high = model.run({"x": x})
    np.testing.assert_array_equal([low, -negated_high], [y.min(), y.max()])


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]


@pytest.mark.parametrize("dims", [None, ("batch", "length", 67)], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_kind_of_kernel(producer, dims):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 101, 67)).astype(np.float32)
    model = check(with_extremes(producer, x, dims), offload="none", threads=2)
    assert "reduce" not in kinds(model)
    assert sum("GatherRange" in kernel["rules"] for kernel in model.report()["kernels"]) == 1
    # Each call starts afresh, and the extremes come to lie in every part of a tile.
    for scale in np.geomspace(1, 0.01, 12, dtype=np.float32):
        assert_exact(model, rng.permuted(x * scale))


def test_every_strategy_of_a_kernel():
    """A dense layer with dynamic rows chooses its tiles in each call."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 300, 67)).astype(np.float32)
    model = check(with_extremes("dense", x, ("batch", "length", 67)), offload="none", threads=2)
    for rows in (1, 2, 7, 16, 33, 65, 300):
        assert_exact(model, x[:, :rows].copy())


@pytest.mark.parametrize("options", [{"disable": ["range"]}, {"fusion": False}], ids=str)
def test_the_family_can_be_switched_off(options):
    x = np.random.default_rng(0).normal(size=(3, 11, 67)).astype(np.float32)
    assert "reduce" in kinds(check(with_extremes("dense", x), offload="none", **options))


def test_special_values():
    x = np.abs(np.random.default_rng(0).normal(size=(3, 101, 67))).astype(np.float32) + 1
    model = fuse_mlir.compile(with_extremes("transpose", x, ("batch", "length", 67)).model())
    for same_sign in (x, -x):
        assert_exact(model, same_sign)
        for value in (np.nan, -np.nan, np.inf, -np.inf, 0):
            changed = same_sign.copy()
            changed[-1, -1, -1] = value
            assert_exact(model, changed)
    assert model.run({"x": x[:, :0]})[1:] == [np.inf, np.inf]


@pytest.mark.parametrize(
    "reduce",
    [
        lambda g, y: g.ReduceMax(g.Slice(y, [1], [9], [1]), keepdims=0),
        lambda g, y: g.ReduceMax(g.ReduceMin(y, [2]), keepdims=0),
        lambda g, y: g.ReduceMax(g.Neg(g.ReduceMax(y, [2])), keepdims=0),
        lambda g, y: g.ReduceMax(y, [1, 2]),
    ],
    ids=["a part", "mixed steps", "work between steps", "not all axes"],
)
def test_near_misses_stay_reductions(reduce):
    g = Graph(opset=18)
    y = PRODUCERS["dense"](g, g.input("x", g.normal(3, 11, 67)))
    assert "reduce" in kinds(check(g.returns(y, reduce(g, y)), offload="none"))


def test_shared_step_stays():
    g = Graph(opset=18)
    y = PRODUCERS["dense"](g, g.input("x", g.normal(3, 11, 67)))
    rows = g.ReduceMax(y, [2])
    assert "reduce" in kinds(check(g.returns(rows, g.ReduceMax(rows)), offload="none"))


def test_dynamic_quantization_takes_no_pass_for_its_range():
    g = Graph()
    y = g.Relu(g.input("x", g.normal(3, 11, 67), ("batch", "length", 67)))
    assert "reduce" not in kinds(check(g.returns(*g.DynamicQuantizeLinear(y, results=3))))


def test_merged_heads_are_stored_once():
    g = Graph(opset=17)
    x = g.input("x", g.normal(2, 3, 19, 8))
    heads = g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2]))), x)
    merged = g.Reshape(g.Transpose(heads, perm=[0, 2, 1, 3]), [2, 19, 24])
    g.returns(g.Div(merged, g.ReduceMax(g.ReduceMax(merged, axes=[2]), keepdims=0)))
    check(g)
    ir = fuse_mlir.compile(g.model(), stop_after="fuse").ir
    assert re.search(r"%\d+ = ftensor.kernel attention", ir)


@pytest.mark.parametrize("shape", [(1,), (2, 4), (300, 67)])
@pytest.mark.parametrize(
    "produce",
    [
        lambda g, x, size: g.Max(x, x),
        lambda g, x, size: g.Where(g.IsNaN(x), g.Min(x, x), x),
        lambda g, x, size: g.MatMul(x, np.abs(g.normal(size, 8))),
        lambda g, x, size: g.ReduceSum(g.Unsqueeze(g.Concat(x, x, axis=0), [0]), [1]),
    ],
    ids=["does nothing", "chooses the same", "bare product", "bare sum"],
)
def test_producer_that_only_copies(produce, shape):
    """All values are positive, so the zeros that a sum starts from would show."""
    g = Graph(opset=18)
    y = produce(g, g.input("x", np.abs(g.normal(*shape)) + 1), shape[-1])
    check(g.returns(y, g.ReduceMin(y), g.ReduceMax(y)), offload="none")


@pytest.mark.parametrize("dims", [None, ("batch", "length", 67)], ids=["fixed", "dynamic"])
def test_ranges_of_several_results(dims):
    g = Graph(opset=18)
    x = g.input("x", g.normal(3, 11, 67), dims)
    siblings = [g.MatMul(x, g.normal(67, 40)) for _ in range(3)]
    extremes = [reduce(y) for y in siblings for reduce in (g.ReduceMin, g.ReduceMax)]
    assert "reduce" not in kinds(check(g.returns(*extremes), offload="none"))
