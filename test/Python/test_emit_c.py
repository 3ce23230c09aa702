"""`fuse-translate --emit-c`: strict C99 that gives the expected values."""

import ctypes
import subprocess

import numpy as np
import onnx
import pytest
from forms import run_reference

from cases.check import assert_close
from cases.graph import Graph
from cases.programs import BIN
from cases.workloads import WORKLOADS, workload

TRANSLATE = BIN / "fuse-translate"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]


def emit(model, folder):
    onnx.save(model, folder / "model.onnx")
    command = [TRANSLATE, "--emit-c", folder / "model.onnx", "-o", folder / "model.c"]
    return subprocess.run(command, capture_output=True, text=True)


def call(graph, folder, outputs, model=None):
    """Fills `outputs`, and returns the entry point's message."""
    result = emit(model or graph.model(), folder)
    assert result.returncode == 0, result.stderr
    library = folder / "model.so"
    command = ["gcc", *STRICT, "-shared", "-fPIC", folder / "model.c", "-lm", "-o", library]
    subprocess.run([*command, "-Wl,--no-undefined"], check=True)
    assert "alloc" not in (folder / "model.c").read_text()
    entry = ctypes.CDLL(str(library)).fuse_main
    entry.restype = ctypes.c_char_p
    return entry(*(ctypes.c_void_p(x.ctypes.data) for x in [*graph.feeds.values(), *outputs]))


def check(graph, folder, model=None):
    expected = graph.expected()
    outputs = [np.empty_like(value) for value in expected]
    assert call(graph, folder, outputs, model) is None
    assert_close(outputs, expected)


@pytest.mark.parametrize("name", [name for name in WORKLOADS if "f16" not in name])
def test_workload(name, tmp_path):
    check(workload(name, small=True), tmp_path)


def test_encoder_layer(tmp_path):
    g = Graph(opset=20)

    def dense(x, rows, columns):
        return g.Add(g.MatMul(x, g.normal(rows, columns, scale=0.3)), g.normal(columns))

    def heads(x, perm):
        return g.Transpose(g.Reshape(dense(x, 12, 12), [2, 5, 3, 4]), perm=perm)

    x = g.Gather(g.normal(30, 12), g.input("ids", g.integers(2, 5, low=-30, high=30)))
    scores = g.Mul(g.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 0.5)
    scores = g.Where(g.input("mask", np.arange(5) < 4), scores, -np.inf)
    context = g.MatMul(g.Softmax(scores), heads(x, [0, 2, 1, 3]))
    context = g.Reshape(g.Transpose(context, perm=[0, 2, 1, 3]), [2, 5, 12])
    x = g.LayerNormalization(g.Add(dense(context, 12, 12), x), g.normal(12), g.normal(12))
    hidden = dense(g.Gelu(dense(x, 12, 19)), 19, 12)
    check(g.returns(g.LayerNormalization(g.Add(hidden, x), g.normal(12), g.normal(12))), tmp_path)


def test_integers_and_searches(tmp_path):
    g = Graph()
    a = g.input("a", g.integers(4, 9, low=0, high=256, dtype=np.uint8))
    b = g.input("b", g.integers(4, 9, low=-(2**31), high=2**31, dtype=np.int32))
    x = g.input("x", g.normal(4, 9, scale=50))
    g.input("unused", g.normal(3))
    g.returns(
        g.Mul(a, a),
        g.Pow(g.Mod(b, np.int32(5)), g.Mod(b, np.int32(7))),
        g.Add(g.Mul(b, b), g.Div(b, np.int32(-7))),
        g.Less(g.Cast(a, to=onnx.TensorProto.FLOAT), g.Abs(x)),
        g.Cast(g.Max(x, g.Round(g.Neg(x))), to=onnx.TensorProto.INT16),
        g.ArgMax(x, axis=1),
        g.Concat(g.ReduceMax(x, axes=[0]), x, axis=0),
    )
    check(g, tmp_path)


def test_shifts_scatters_and_functions(tmp_path):
    g = Graph(opset=29)
    x = g.input("x", g.normal(4, 9))
    bits = g.input("bits", g.integers(4, 9, low=-128, high=128, dtype=np.int8))
    counts = g.input("counts", g.integers(9, low=-1, high=10, dtype=np.int8))
    g.returns(
        *(g.BitShift(bits, counts, direction=to) for to in ("LEFT", "RIGHT")),
        g.Atan(g.Expm1(g.Log1p(g.Abs(x)))),
        g.ReduceProd(x, [1]),
        g.ScatterND(x, g.input("at", [[2], [-2]]), g.normal(2, 9), reduction="add"),
    )
    check(g.returns(*g.outputs, known=run_reference(g.model(), g.feeds)), tmp_path)


def test_an_index_out_of_range_is_reported(tmp_path):
    g = Graph()
    g.returns(g.Gather(g.normal(4, 3), g.input("ids", np.int64([1, 4]))))
    assert b"gather0: an index is out of range" in call(g, tmp_path, [np.empty((2, 3), np.float32)])


def test_names_stay_inside_comments_and_strings(tmp_path):
    hostile = '*/ "; #error {}\n??/ \\ é /*'
    g = Graph()
    g.returns(g.Gather(g.normal(4, 3), g.input(hostile, np.int64([1, 3]))))
    model = g.model()
    model.graph.node[0].name = hostile
    check(g, tmp_path, model)


@pytest.mark.parametrize(
    ("dtype", "dims", "cause"), [(np.float16, None, "no type"), (np.float32, ["n"], "--shape")]
)
def test_what_c_cannot_hold_is_refused(dtype, dims, cause, tmp_path):
    g = Graph(dtype=dtype)
    result = emit(g.returns(g.Relu(g.input("x", g.normal(3), dims))).model(), tmp_path)
    assert result.returncode == 1 and cause in result.stderr and "'x'" in result.stderr
    assert not (tmp_path / "model.c").exists()
