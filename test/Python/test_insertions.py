"""`tensor.insert_slice` writes in place where nothing reads its destination again."""

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close

RANDOM = np.random.default_rng(0)
PREFIX = """
!t = tensor<?x20xf32>
!row = tensor<1x20xf32>
func.func private @put(%row: !row, %all: !t, %i: index) -> !t {
  %0 = fgraph.neg %row : !row
  %1 = tensor.insert_slice %0 into %all[%i, 0] [1, 20] [1, 1] : !row into !t
  return %1 : !t
}
func.func private @get(%all: !t, %i: index) -> !row {
  %0 = tensor.extract_slice %all[%i, 0] [1, 20] [1, 1] : !t to !row
  return %0 : !row
}
func.func @main(%x: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
"""
GET, PUT = (
    "func.call @get({}) : (!t, index) -> !row",
    "func.call @put({}) : (!row, !t, index) -> !t",
)


def build(body):
    return fuse_mlir.compile(f"{PREFIX}{body}}}".encode(), offload="none")


def put(row, rows, i):
    rows = rows.copy()
    rows[i] = -row
    return rows


def fill(x):
    for i in range(1, len(x)):
        x = put(x[i - 1], x, i)
    return x


FILLS = {
    "for": f"""
      %y = scf.for %i = %c1 to %n step %c1 iter_args(%all = %x) -> !t {{
        %j = arith.subi %i, %c1 : index
        %row = {GET.format("%all, %j")}
        %new = {PUT.format("%row, %all, %i")}
        scf.yield %new : !t
      }}
      return %y, %x : !t, !t""",
    "while and if": f"""
      %y, %end = scf.while (%all = %x, %i = %c0) : (!t, index) -> (!t, index) {{
        %more = arith.cmpi slt, %i, %n : index
        scf.condition(%more) %all, %i : !t, index
      }} do {{
      ^bb0(%all: !t, %i: index):
        %is_first = arith.cmpi eq, %i, %c0 : index
        %either = scf.if %is_first -> !t {{
          scf.yield %all : !t
        }} else {{
          %j = arith.subi %i, %c1 : index
          %row = {GET.format("%all, %j")}
          %new = {PUT.format("%row, %all, %i")}
          scf.yield %new : !t
        }}
        %next = arith.addi %i, %c1 : index
        scf.yield %either, %next : !t, index
      }}
      return %y, %x : !t, !t""",
}


@pytest.mark.parametrize("name", FILLS)
def test_a_loop_that_fills_rows_moves_each_a_few_times(name):
    model = build(FILLS[name])
    for rows in (0, 1, 3, 200):
        x = RANDOM.standard_normal((rows, 20), np.float32)
        feeds = {"arg0": x.copy(), "arg1": np.array(rows)}
        assert_close(model.run(feeds), [fill(x), x])
    assert sum(record["bytes"] for record in model.profile(feeds)) <= 12 * x.nbytes
    with pytest.raises(fuse_mlir.Error):
        model.run(feeds | {"arg1": np.array(201)})


def test_a_destination_that_is_still_needed_stays():
    """By a later reader, by the next iteration, and by another name that a loop carries."""
    model = build(f"""
      %own = fgraph.abs %x : !t
      %y:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %own, %b = %own) -> (!t, !t) {{
        %row = {GET.format("%b, %c0")}
        %new = {PUT.format("%row, %a, %i")}
        %outer = {PUT.format("%row, %own, %i")}
        %sum = fgraph.add %new, %outer : !t
        %last = {PUT.format("%row, %sum, %c0")}
        scf.yield %last, %a : !t, !t
      }}
      %z:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %y#0, %b = %y#1) -> (!t, !t) {{
        %row = {GET.format("%x, %i")}
        %new = {PUT.format("%row, %a, %i")}
        %sum = fgraph.add %new, %b : !t
        scf.yield %sum, %sum : !t, !t
      }}
      %row = {GET.format("%x, %c0")}
      %after = {PUT.format("%row, %z#0, %c0")}
      return %after, %z#1 : !t, !t""")
    x = RANDOM.standard_normal((4, 20), np.float32)
    a = b = own = np.abs(x)
    for i in range(4):
        a, b = put(b[0], put(b[0], a, i) + put(b[0], own, i), 0), a
    for i in range(4):
        a = b = put(x[i], a, i) + b
    assert_close(model.run({"arg0": x, "arg1": np.array(4)}), [put(x[0], a, 0), b])
