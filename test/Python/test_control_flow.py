"""Branches, loops, scalars, and sizes that depend on data."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.mlir_text import dense
from cases.random_programs.check import check
from cases.random_programs.generate import generate

RANDOM = np.random.default_rng(0)
REPEAT = Path(__file__).parents[1] / "Deploy" / "Inputs" / "repeat.mlir"
NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(4))


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def build(text, **options):
    return fuse_mlir.compile(text.encode(), **{"offload": "none", **options})


def feed(*arguments):
    return {f"arg{i}": np.asarray(argument) for i, argument in enumerate(arguments)}


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]


@pytest.mark.parametrize("seed", range(16))
def test_random_program(seed):
    assert check(seed) is None


def test_random_programs_have_every_construct():
    text = "".join(generate(seed).text for seed in range(16))
    for construct in ("scf.if", "scf.for", "scf.while", "func.call", "cf.assert", "insert_slice"):
        assert construct in text


WEIGHTS, BIAS = normal(24, 24) / 5, normal(24)
LAYER = f"""
!t = tensor<?x24xf32>
func.func private @layer(%x: !t) -> !t {{
  %w = fgraph.constant {dense(WEIGHTS)}
  %b = fgraph.constant {dense(BIAS)}
  %0 = fgraph.dense %x, %w : (!t, tensor<24x24xf32>) -> !t
  %1 = fgraph.add %0, %b : (!t, tensor<24xf32>) -> !t
  %2 = fgraph.relu %1 : !t
  return %2 : !t
}}"""
LAYERS = f"""{LAYER}
func.func @main(%x: !t, %count: index, %flag: i1) -> !t {{
  {NUMBERS}
  %first = scf.if %flag -> !t {{
    %y = func.call @layer(%x) : (!t) -> !t
    scf.yield %y : !t
  }} else {{
    scf.yield %x : !t
  }}
  %last = scf.for %i = %c0 to %count step %c1 iter_args(%h = %first) -> !t {{
    %y = func.call @layer(%h) : (!t) -> !t
    scf.yield %y : !t
  }}
  return %last : !t
}}"""


@pytest.mark.parametrize("offload", ["none", "all"])
def test_layers_in_regions_fuse_and_share_their_weights(offload):
    model = build(LAYERS, offload=offload)
    alone = build(LAYER.replace("private @layer", "@main"), offload=offload)
    assert kinds(model) == ["dense", "dense", "copy"]
    for key in ("rules", "backend"):
        assert model.report()["kernels"][1][key] == alone.report()["kernels"][0][key]
    assert model.report()["weights_bytes"] == alone.report()["weights_bytes"]
    for rows, count, flag in [(5, 0, False), (0, 2, True), (37, 3, True), (1, 2, False)]:
        y = x = normal(rows, 24)
        for _ in range(count + flag):
            y = np.maximum(y @ WEIGHTS + BIAS, 0)
        assert_close(model.run(feed(x, count, flag)), [y])
    once = alone.profile(feed(x))[0]["flops"]
    assert [record["flops"] for record in model.profile(feed(x, 3, False))[:2]] == [0, 3 * once]


def test_profile_follows_kernels_that_simplification_drops():
    model = build(LAYERS.replace(", %flag: i1) -> !t {", ") -> !t { %flag = arith.constant false"))
    flops = [record["flops"] for record in model.profile(feed(normal(2, 24), 2))]
    assert flops[0] == 0 < flops[1]


def test_carried_tensors_survive_while_they_are_held():
    model = build(f"""
    !t = tensor<?xi64>
    func.func @main(%x: !t, %count: index) -> (!t, !t, !t) {{
      {NUMBERS}
      %r:3 = scf.for %i = %c0 to %count step %c1 iter_args(%a = %x, %b = %x, %kept = %x)
          -> (!t, !t, !t) {{
        %sum = arith.addi %a, %b : !t
        %keeps = arith.cmpi eq, %i, %c2 : index
        %next = scf.if %keeps -> !t {{ scf.yield %sum : !t }} else {{ scf.yield %kept : !t }}
        scf.yield %b, %sum, %next : !t, !t, !t
      }}
      return %r#0, %r#1, %r#2 : !t, !t, !t
    }}""")
    x = np.arange(1, 20)
    assert_close(model.run(feed(x, 9)), [55 * x, 89 * x, 5 * x])


FAILURES = {
    "sizes": ("%y = fgraph.add %x, %other : (!t, !t) -> !t", "add .*needs"),
    "impossible": ("%y = fgraph.reshape %table [%c3] : tensor<2xf32> -> !t", "reshape .*needs"),
    "constant index": (
        """%i = arith.constant dense<[0, 7]> : tensor<2xi64>
        %g = fgraph.gather %table, %i axis 0 : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xf32>
        %y = tensor.cast %g : tensor<2xf32> to !t""",
        "out of range",
    ),
    "element": (
        """%e = tensor.extract %x[%c3] : !t
        %y = tensor.splat %e[%c1] : !t""",
        "extract .*needs",
    ),
    "division": (
        """%n = tensor.dim %other, %c0 : !t
        %divisor = arith.index_cast %n : index to i32
        %one = arith.constant 1 : i32
        %quotient = arith.divui %one, %divisor : i32
        %size = arith.index_cast %quotient : i32 to index
        %y = fgraph.iota [%size] : !t""",
        "divides by 0",
    ),
    "memory": (
        """%n = tensor.dim %x, %c0 : !t
        %big = arith.constant 0x10000000000000 : index
        %square = arith.muli %n, %n : index
        %size = arith.muli %square, %big : index
        %y = fgraph.iota [%size] : !t""",
        "cannot allocate",
    ),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_region_fails_only_if_it_runs(name):
    body, message = FAILURES[name]
    model = build(f"""
    !t = tensor<?xf32>
    func.func @main(%x: !t, %other: !t, %count: index) -> !t {{
      {NUMBERS}
      %table = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
      %r = scf.for %step = %c0 to %count step %c1 iter_args(%h = %x) -> !t {{
        {body}
        scf.yield %y : !t
      }}
      return %r : !t
    }}""")
    x = normal(3)
    with pytest.raises(fuse_mlir.Error, match=message):
        model.run(feed(x, normal(0), 1))
    assert_close(model.run(feed(x, normal(0), 0)), [x])


def test_a_step_must_be_positive():
    model = build("""
    func.func @main(%end: i32, %step: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %r = scf.for %i = %zero to %end step %step iter_args(%sum = %zero) -> i32 : i32 {
        %next = arith.addi %sum, %i : i32
        scf.yield %next : i32
      }
      return %r : i32
    }""")
    assert model.run(feed(np.int32(10), np.int32(3))) == [18]
    with pytest.raises(fuse_mlir.Error, match="positive step"):
        model.run(feed(np.int32(10), np.int32(0)))


@pytest.mark.parametrize(
    ("type", "dtype"), [("f16", "float16"), ("f64", "float64"), ("i8", "int8"), ("i64", "int64")]
)
def test_scalars_enter_and_leave_kernels(type, dtype):
    add, mul = ("addf", "mulf") if type[0] == "f" else ("addi", "muli")
    model = build(f"""
    !t = tensor<2x{type}>
    func.func @main(%x: !t, %s: {type}) -> (!t, {type}, {type}) {{
      {NUMBERS}
      %twice = arith.{add} %s, %s : {type}
      %both = tensor.from_elements %s, %twice : !t
      %y = arith.{mul} %x, %both : !t
      %last = tensor.extract %y[%c1] : !t
      return %y, %last, %s : !t, {type}, {type}
    }}""")
    expected = [np.array(values, dtype) for values in ([6, -30], -30, 3)]
    assert_close(model.run(feed(np.array([2, -5], dtype), np.array(3, dtype))), expected)


def test_a_loop_ends_on_what_a_kernel_computes():
    model = build("""
    !t = tensor<?xf32>
    func.func @main(%x: !t) -> !t {
      %one = arith.constant 1.0 : f32
      %half = arith.constant dense<0.5> : tensor<f32>
      %r = scf.while (%h = %x) : (!t) -> !t {
        %top = fgraph.reduce_max %h axes [0] : !t -> tensor<f32>
        %largest = tensor.extract %top[] : tensor<f32>
        %more = arith.cmpf ogt, %largest, %one : f32
        scf.condition(%more) %h : !t
      } do {
      ^bb0(%h: !t):
        %y = fgraph.mul %h, %half : (!t, tensor<f32>) -> !t
        scf.yield %y : !t
      }
      return %r : !t
    }""")
    x = np.float32([3, 20, -7])
    assert_close(model.run(feed(x)), [x / 32])


def test_offsets_from_data():
    model = build("""
    func.func @main(%row: tensor<1x4xf32>, %all: tensor<8x4xf32>, %at: tensor<i64>)
        -> (tensor<8x4xf32>, tensor<4xf32>) {
      %number = tensor.extract %at[] : tensor<i64>
      %i = arith.index_cast %number : i64 to index
      %new = tensor.insert_slice %row into %all[%i, 0] [1, 4] [1, 1]
          : tensor<1x4xf32> into tensor<8x4xf32>
      %old = tensor.extract_slice %all[%i, 0] [1, 4] [1, 1] : tensor<8x4xf32> to tensor<4xf32>
      return %new, %old : tensor<8x4xf32>, tensor<4xf32>
    }""")
    row, rows = normal(1, 4), normal(8, 4)
    for i in (0, 3, 7):
        expected = [np.concatenate([rows[:i], row, rows[i + 1 :]]), rows[i]]
        assert_close(model.run(feed(row, rows, i)), expected)
    for i in (-1, 8, 2**63 - 1, -(2**63)):
        with pytest.raises(fuse_mlir.Error, match=r"needs .*'arg2'|overflows"):
            model.run(feed(row, rows, i))


def test_outputs_have_their_real_shapes_and_outlive_the_model():
    model = pickle.loads(pickle.dumps(fuse_mlir.compile(REPEAT)))
    x = normal(2)
    counts = [3, 0, 500, 1]
    outputs = [model.run({"x": x, "count": count, "skip": 0}) for count in counts]
    del model
    gc.collect()
    for count, (y, length) in zip(counts, outputs, strict=True):
        assert_close([y, length], [np.tile(x, count), np.array(2 * count)])
        assert y.flags.writeable
