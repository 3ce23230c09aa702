"""Linalg that the graph cannot express runs as plain loops, between fused kernels."""

import numpy as np
import pytest
from test_linalg import F32, I32, Linalg

import fuse_mlir
from cases.mlir_text import check_text, tensor_type, typed

ARG_MAX = """
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i, 0)>
func.func @main(%x: tensor<?x?xf32>) -> (tensor<?x1xi32>, tensor<?x1xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %nowhere = tensor.empty(%rows) : tensor<?x1xi32>
  %start = tensor.splat %lowest[%rows] : tensor<?x1xf32>
  %best:2 = linalg.generic {indexing_maps = [#all, #row, #row],
                            iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%nowhere, %start : tensor<?x1xi32>, tensor<?x1xf32>) {
  ^bb0(%element: f32, %place: i32, %most: f32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %wins = arith.cmpf ogt, %element, %most : f32
    %position = arith.select %wins, %here, %place : i32
    %value = arith.maximumf %element, %most : f32
    linalg.yield %position, %value : i32, f32
  } -> (tensor<?x1xi32>, tensor<?x1xf32>)
  %squashed = math.tanh %best#1 : tensor<?x1xf32>
  return %best#0, %squashed : tensor<?x1xi32>, tensor<?x1xf32>
}"""


@pytest.fixture
def linalg():
    return Linalg()


@pytest.mark.parametrize("options", [{}, {"vectorize": False}, {"fusion": False}])
def test_the_position_of_a_maximum(linalg, options):
    x = linalg.floats(7, 37)
    expected = [I32(x.argmax(1, keepdims=True)), np.tanh(x.max(1, keepdims=True))]
    assert "other" in check_text(ARG_MAX, [x], expected, **options)


@pytest.mark.parametrize("dynamic", [(), (0,)])
def test_between_kernels(linalg, dynamic):
    x, w, start = linalg.floats(7, 37), linalg.floats(37, 19) / 8, linalg.floats(7, 19)
    sums = x @ w + start
    value = linalg.named(
        "matmul", [linalg.input(x, dynamic), linalg.constant(w)], linalg.input(start, dynamic)
    )
    linalg.expect(value, sums)
    for name in ("cbrt", "sinh"):
        value = linalg.generic("i,j -> i,j", [value], value, f"%r = math.{name} %a : f32")
    value = linalg.op(f"math.exp {value} : $", value.type)
    linalg.expect(value, np.exp(np.sinh(np.cbrt(np.float64(sums)))))
    assert linalg.check() == ["dense", "other", "other", "elementwise"]


def test_a_start_that_is_read_is_not_written(linalg):
    x, start = linalg.floats(5, 3, 7), linalg.floats(7, 5)
    scale = linalg.scalar(0.5)
    body = f"%s = arith.mulf %a, {scale} : f32\n%r = arith.mulf %s, %out : f32"
    for init in (linalg.input(start), linalg.constant(start)):
        linalg.expect(linalg.generic("i,j,k -> k,i", [x], init, body), (x / 2).prod(1).T * start)
        linalg.expect(init, start.copy())
    linalg.check()


def test_booleans_halves_scalars_and_a_diagonal(linalg):
    flags, x, square = linalg.floats(5, 9) > 0, linalg.floats(4), linalg.floats(4, 4)
    linalg.expect_generic(
        "i,j -> i", [flags], "%r = arith.xori %a, %out : i1", flags.sum(1) % 2 > 0
    )
    halves = np.float16([8, -27, 0.125])
    linalg.expect_generic("i -> i", [halves], "%r = math.cbrt %a : f16", np.float16([2, -3, 0.5]))
    one = linalg.input(np.array(8, F32))
    root = f"linalg.map {{ math.cbrt }} ins({typed(one)}) outs({typed(one)})"
    linalg.expect(linalg.op(root, one.type), np.array(2, F32))
    diagonal = linalg.generic("i -> i,i", [x], square, "%r = arith.negf %a : f32")
    linalg.expect(diagonal, np.where(np.eye(4, dtype=bool), -x, square))
    linalg.check()


def test_sizes_are_checked_at_the_call(linalg):
    x = linalg.floats(6)
    a, b = linalg.input(x, [0]), linalg.input(x, [0])
    angle = linalg.generic("i; i -> i", [a, b], a, "%r = math.atan2 %a, %b : f32")
    assert angle.type == tensor_type(x, [0])
    model = fuse_mlir.compile(linalg.text([angle]).encode())
    for count in (6, 0):
        (result,) = model.run({"arg0": x[:count], "arg1": x[:count] ** 2})
        np.testing.assert_allclose(result, np.arctan2(x, x**2)[:count], rtol=1e-6)
    with pytest.raises(fuse_mlir.Error, match="agree on the size of loop 0"):
        model.run({"arg0": x, "arg1": x[:2]})
