"""`fuse_mlir.backend`, and the onnx package's node tests through it."""

import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import fuse_mlir
from cases import node_tests
from fuse_mlir import backend

# `python -m cases.node_tests` runs them all.
SHARE = 250


@pytest.fixture(scope="module")
def cases():
    return node_tests.load()


def test_a_share_of_the_node_tests(cases):
    in_scope = sorted(filter(node_tests.is_in_scope, cases), key=lambda case: case.name)
    assert len(in_scope) > 900
    results = {c.name: node_tests.judge(c) for c in random.Random(0).sample(in_scope, SHARE)}
    others = {name: result for name, result in results.items() if result[0] != "passed"}
    assert all(verdict != "wrong" for verdict, _ in others.values()), others
    assert len(others) <= (1 - node_tests.MIN_PASSED) * SHARE, others


def test_other_node_tests_are_not_wrong(cases):
    results = {c.name: node_tests.judge(c) for c in cases if not node_tests.is_in_scope(c)}
    assert results
    assert not {name: message for name, (verdict, message) in results.items() if verdict == "wrong"}


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {text}')


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def compilations(monkeypatch):
    """The models that the backend has compiled."""
    models = []

    def record(*arguments, **options):
        models.append(fuse_mlir.compile(*arguments, **options))
        return models[-1]

    monkeypatch.setattr(backend, "compile", record)
    return models


def test_inputs_by_position_and_by_name(compilations):
    prepared = backend.prepare(
        parse("(float[1] c = {2}, float[n, 3] x) => (float y) {y = Mul(x, c)}"), threads=1
    )
    for inputs in (X, [X], {"x": X}):
        np.testing.assert_array_equal(prepared.run(inputs)["y"], 2 * X, strict=True)
    np.testing.assert_array_equal(prepared.run([X[:1]])[0], 2 * X[:1], strict=True)
    assert [model.report()["threads"] for model in compilations] == [1]
    with pytest.raises(
        fuse_mlir.Error, match=r"got 2 inputs, but the model takes \['x'\]; .*'c'.* fed"
    ):
        prepared.run([X, X])
    with pytest.raises(fuse_mlir.Error, match="'c' has an initializer, so it was compiled as a"):
        prepared.run({"x": X, "c": X[0, :1]})


def test_compiles_for_each_value_that_sets_an_axis(compilations):
    prepared = backend.prepare(
        parse("""(float[n, 3] x, int64[1] a, int64[1] b) => (float y, int64 z) {
            s = Add(a, b)  y = ReduceSum(x, s)  z = Neg(a) }""")
    )
    for x, axis in [(X, 0), (X, 1), (X + 1, 0)]:
        y, z = prepared.run([x, np.int64([axis - 1]), np.int64([1])])
        np.testing.assert_array_equal(y, x.sum(axis, keepdims=True), strict=True)
        np.testing.assert_array_equal(z, np.int64([1 - axis]), strict=True)
    assert [[port.name for port in model.inputs] for model in compilations] == [["x"], ["x"]]
    with pytest.raises(fuse_mlir.Error, match="the input 'a' has type int32"):
        prepared.run([X, np.int32([0]), np.int64([1])])
    with pytest.raises(fuse_mlir.Error, match="the input 'b' is missing"):
        prepared.run({"x": X, "a": np.int64([0])})


@pytest.mark.parametrize("declared", ["float[] x", "float[n, m] x"])
def test_compiles_for_each_shape_that_sets_a_rank(declared):
    prepared = backend.prepare(parse(f"({declared}) => (float y) {{ y = Squeeze(x) }}"))
    for x in (X, X[:1]):
        np.testing.assert_array_equal(prepared.run([x]).y, x.squeeze(), strict=True)


def test_run_node():
    (y,) = backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [X, np.float32(2)])
    np.testing.assert_array_equal(y, np.minimum(X, 2), strict=True)
    (y,) = backend.run_node(helper.make_node("Clip", ["x"], ["y"], min=4.0), [X], opset_version=9)
    np.testing.assert_array_equal(y, np.maximum(X, 4), strict=True)


def test_refuses_other_operators_and_devices():
    known, unknown = (
        parse(f"(float[2, 2] x) => (float y) {{y = {op}(x)}}") for op in ("Neg", "Det")
    )
    assert backend.is_compatible(known) and not backend.is_compatible(unknown)
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:0")
    with pytest.raises(fuse_mlir.Error, match="Det: 1 node"):
        backend.prepare(unknown)
    with pytest.raises(fuse_mlir.Error, match="not on 'CUDA'"):
        backend.run_model(known, [X], "CUDA")


def test_the_rest_of_the_package_needs_no_onnx():
    program = f"import sys; sys.path = {sys.path}; sys.modules['onnx'] = None; import fuse_mlir"
    subprocess.run([sys.executable, "-c", program], check=True)
