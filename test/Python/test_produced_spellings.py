"""What other compilers and upstream's passes write is fused, and keeps its NaN and infinity."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.mlir_text import check_text
from cases.programs import llvm_tool

F32 = np.float32
EXAMPLES = Path(__file__).parents[2] / "examples"
TOSA_TO_LINALG = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith),tosa-to-tensor"
fixed_and_dynamic = pytest.mark.parametrize("rows", ["6", "?"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(F32)


def awkward_rows(length):
    x = floats(6, length)
    x[0], x[1], x[2] = -np.inf, -np.inf, np.finfo(F32).min
    x[1, -1], x[3, 0], x[4, :-1] = np.nan, np.inf, -np.inf
    return x


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def safe_softmax(x):
    return np.where((x == -np.inf).all(-1, keepdims=True), F32(0), softmax(x))


def run_upstream(text, passes):
    command = [llvm_tool("mlir-opt"), f"--pass-pipeline=builtin.module({passes},canonicalize,cse)"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def get_kinds(text):
    report = fuse_mlir.compile(text.encode(), offload="none", stop_after="linalg").report()
    assert report["missed"] == []
    return [kernel["kind"] for kernel in report["kernels"]]


SAFE_SOFTMAX = """
  %low = fgraph.constant dense<0xFF800000> : tensor<f32>
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %plain = fgraph.softmax %s axis 1 : !s
  %hidden = fgraph.compare eq %s, %low : (!s, tensor<f32>) -> tensor<ROWSx157xi1>
  %all = fgraph.reduce_min %hidden axes [1] keep_dims : tensor<ROWSx157xi1> -> tensor<ROWSx1xi1>
  %p = fgraph.select %all, %zero, %plain : (tensor<ROWSx1xi1>, tensor<f32>, !s) -> !s
"""


@fixed_and_dynamic
def test_safe_softmax(rows):
    text = (
        f"!s = tensor<ROWSx157xf32> func.func @main(%s: !s) -> !s {{{SAFE_SOFTMAX} return %p : !s}}"
    )
    x = awkward_rows(157)
    assert check_text(text.replace("ROWS", rows), [x], [safe_softmax(x)]) == ["softmax"]


@fixed_and_dynamic
def test_attention_with_safe_softmax(rows):
    text = f"""!s = tensor<ROWSx157xf32> !q = tensor<ROWSx5xf32>
    !k = tensor<5x157xf32> !v = tensor<157x5xf32>
    func.func @main(%q: !q, %k: !k, %v: !v, %mask: !s) -> !q {{
      %product = fgraph.matmul %q, %k : (!q, !k) -> !s
      %s = fgraph.add %product, %mask : !s
      {SAFE_SOFTMAX}
      %y = fgraph.matmul %p, %v : (!s, !v) -> !q
      return %y : !q
    }}"""
    q, k, v, mask = floats(6, 5), floats(5, 157), floats(157, 5), awkward_rows(157)
    v[7, 2] = np.nan
    expected = safe_softmax(q @ k + mask) @ v
    assert check_text(text.replace("ROWS", rows), [q, k, v, mask], [expected]) == ["attention"]


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize(
    ("combiner", "start"),
    [("maximumf", "0xFF7FFFFF"), ("maxnumf", "0xFF7FFFFF"), ("maxnumf", "0xFFC00000")],
)
def test_a_maximum_with_another_start(combiner, start, is_log):
    ending = "%log = fgraph.log %sum : !r\n%y = fgraph.sub %s, %log" if is_log else ""
    text = f"""!x = tensor<6x37xf32> !r = tensor<6x1xf32>
    func.func @main(%x: !x) -> !x {{
      %start = arith.constant dense<{start}> : tensor<6xf32>
      %max = linalg.reduce {{arith.{combiner}}} ins(%x : !x) outs(%start : tensor<6xf32>)
          dimensions = [1]
      %m = fgraph.reshape %max [6, 1] : tensor<6xf32> -> !r
      %s = fgraph.sub %x, %m : (!x, !r) -> !x
      %e = fgraph.exp %s : !x
      %sum = fgraph.sum %e axes [1] keep_dims : !x -> !r
      {ending or "%y = fgraph.div %e, %sum"} : (!x, !r) -> !x
      return %y : !x
    }}"""
    x = awkward_rows(37)
    assert check_text(text, [x], [np.log(softmax(x)) if is_log else softmax(x)]) == ["softmax"]


def test_a_norm_as_jax_lowers_it():
    """Flax's statistics have no unit axis, and a broadcast asks whether each size is 1."""
    text = """!x = tensor<?x?x37xf32> !s = tensor<?x?xf32>
    func.func @main(%x: !x) -> !x {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %x, %c0 : !x
      %n = tensor.dim %x, %c1 : !x
      %narrow = arith.index_cast %n : index to i32
      %again = arith.index_cast %narrow : i32 to index
      %epsilon = fgraph.constant dense<0.125> : tensor<f32>
      %squares = fgraph.square %x : !x
      %mean = fgraph.mean %squares axes [2] : !x -> !s
      %sum = fgraph.add %mean, %epsilon : (!s, tensor<f32>) -> !s
      %scale = fgraph.rsqrt %sum : !s
      %empty = tensor.empty(%m, %again) : !x
      %wide = linalg.map outs(%empty : !x) (%out: f32) {
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %one_row = arith.cmpi eq, %m, %c1 : index
        %one_column = arith.cmpi eq, %n, %c1 : index
        %row = arith.select %one_row, %c0, %i : index
        %column = arith.select %one_column, %c0, %j : index
        %element = tensor.extract %scale[%row, %column] : !s
        linalg.yield %element : f32
      }
      %y = fgraph.mul %x, %wide : !x
      return %y : !x
    }"""
    model = fuse_mlir.compile(text.encode())
    assert [kernel["kind"] for kernel in model.report()["kernels"]] == ["rms_norm"]
    for x in (floats(3, 5, 37), floats(1, 1, 37), floats(0, 2, 37)):
        assert_close(model.run({"arg0": x}), [x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.125)])


def test_an_assertion_in_a_norm():
    text = """!x = tensor<?x37xf32> !r = tensor<?x1xf32>
    func.func @main(%x: !x) -> !x {
      %zero = arith.constant 0.0 : f32
      %one = arith.constant 1.0 : f32
      %squares = fgraph.square %x : !x
      %mean = fgraph.mean %squares axes [1] keep_dims : !x -> !r
      %root = fgraph.sqrt %mean : !r
      %scale = linalg.map ins(%root : !r) outs(%root : !r) (%a: f32, %out: f32) {
        %holds = arith.cmpf one, %a, %zero : f32
        cf.assert %holds, "the divisor is zero"
        %inverse = arith.divf %one, %a : f32
        linalg.yield %inverse : f32
      }
      %y = fgraph.mul %x, %scale : (!x, !r) -> !x
      return %y : !x
    }"""
    model = fuse_mlir.compile(text.encode())
    assert "rms_norm" in [kernel["kind"] for kernel in model.report()["kernels"]]
    for x in (floats(0, 37), floats(5, 37)):
        assert_close(model.run({"arg0": x}), [x / np.sqrt((x * x).mean(-1, keepdims=True))])
    for value in (0, np.nan):
        x[3] = value
        with pytest.raises(fuse_mlir.Error, match="the divisor is zero"):
            model.run({"arg0": x})


@pytest.mark.parametrize(
    "passes",
    [
        "canonicalize",
        "linalg-fuse-elementwise-ops",
        "linalg-fold-unit-extent-dims",
        "linalg-generalize-named-ops,linalg-fold-unit-extent-dims,linalg-fuse-elementwise-ops",
    ],
)
def test_upstream_passes_keep_the_fusions(passes):
    text = (EXAMPLES / "tosa_encoder_layer.mlir").read_text()
    assert get_kinds(run_upstream(text, f"{TOSA_TO_LINALG},{passes}")) == get_kinds(text)


def test_a_dynamic_softmax_through_tosa_to_linalg():
    """Each dynamic size is broadcast in an `scf.if`."""
    text = """!x = tensor<?x37xf32> !r = tensor<?x1xf32>
    func.func @main(%x: !x) -> !x {
      %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %max = tosa.reduce_max %x {axis = 1 : i32} : (!x) -> !r
      %s = tosa.sub %x, %max : (!x, !r) -> !x
      %e = tosa.exp %s : (!x) -> !x
      %sum = tosa.reduce_sum %e {axis = 1 : i32} : (!x) -> !r
      %inverse = tosa.reciprocal %sum : (!r) -> !r
      %y = tosa.mul %e, %inverse, %shift : (!x, !r, tensor<1xi8>) -> !x
      return %y : !x
    }"""
    x = awkward_rows(37)
    assert check_text(run_upstream(text, TOSA_TO_LINALG), [x], [softmax(x)]) == ["softmax"]


@pytest.mark.parametrize("batch", ["2", "?"])
def test_heads_folded_into_the_batch(batch):
    """As in Whisper, where only the mask sees the heads apart."""
    text = """!x = tensor<Bx7x3x5xf32> !t = tensor<Bx3x7x5xf32> !f = tensor<Fx7x5xf32>
    !s = tensor<Fx7x7xf32> !u = tensor<Bx3x7x7xf32> !m = tensor<Bx1x7x7xf32>
    func.func @main(%x: !x, %mask: !m) -> !x {
      %c0 = arith.constant 0 : index
      %c3 = arith.constant 3 : index
      %batch = tensor.dim %x, %c0 : !x
      %folded = arith.muli %batch, %c3 : index
      %heads = fgraph.transpose %x [0, 2, 1, 3] : !x -> !t
      %q = fgraph.reshape %heads [F, 7, 5] : !t -> !f
      %k = fgraph.transpose %q [0, 2, 1] : !f -> tensor<Fx5x7xf32>
      %product = fgraph.matmul %q, %k : (!f, tensor<Fx5x7xf32>) -> !s
      %apart = fgraph.reshape %product [B, 3, 7, 7] : !s -> !u
      %masked = fgraph.add %apart, %mask : (!u, !m) -> !u
      %s = fgraph.reshape %masked [F, 7, 7] : !u -> !s
      %p = fgraph.softmax %s axis 2 : !s
      %context = fgraph.matmul %p, %q : (!s, !f) -> !f
      %split = fgraph.reshape %context [B, 3, 7, 5] : !f -> !t
      %y = fgraph.transpose %split [0, 2, 1, 3] : !t -> !x
      return %y : !x
    }"""
    sizes = {"<B": "<2", "<F": "<6", "[B": "[2", "[F": "[6"}
    if batch == "?":
        sizes = {"<B": "<?", "<F": "<?", "[B": "[%batch", "[F": "[%folded"}
    text = re.sub(r"[<[][BF]", lambda match: sizes[match[0]], text)
    x, mask = floats(2, 7, 3, 5), floats(2, 1, 7, 7)
    q = x.swapaxes(1, 2)
    expected = (softmax(q @ q.swapaxes(2, 3) + mask) @ q).swapaxes(1, 2)
    assert check_text(text, [x, mask], [expected]) == ["attention"]
