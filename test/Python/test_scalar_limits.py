"""Scalar arithmetic at the edges: a right result or a failed call, and never a crash."""

import numpy as np
import pytest

import fuse_mlir

NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(4))
LINALG = "%y = linalg.exp ins(%x : !t) outs(%x : !t) -> !t"


def build(signature, body):
    text = f"""
    !t = tensor<?xf32>
    !m = tensor<?x?xf32>
    func.func @main{signature} {{ {NUMBERS} {body} }}"""
    model = fuse_mlir.compile(text.encode(), offload="none")
    return lambda *values: model.run({f"arg{i}": np.asarray(v) for i, v in enumerate(values)})


def ones(*shape):
    return np.ones(shape, np.float32)


def test_a_computed_axis():
    run = build(
        "(%x: !m, %count: index, %rank: index) -> index",
        """%r = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %c0) -> index {
          %axis = arith.remui %i, %rank : index
          %n = tensor.dim %x, %axis : !m
          %next = arith.addi %sum, %n : index
          scf.yield %next : index
        }
        return %r : index""",
    )
    assert run(ones(2, 3), 3_000_001, 2) == [7_500_002]
    with pytest.raises(fuse_mlir.Error, match="axis from 0 to 1"):
        run(ones(2, 3), 3, 3)


DIVISIONS = {
    "index": ("%q = arith.divsi %c3, %n : index", 1, 0),
    "signed": ("%d = arith.subi %n, %c3 : index %q = arith.remsi %c2, %d : index", 0, 3),
    "affine": ("%q = affine.apply affine_map<()[n] -> (7 floordiv n)>()[%n]", 3, 0),
    "i64": (
        """%d = arith.index_cast %n : index to i64
        %seven = arith.constant 7 : i64
        %wide = arith.divsi %seven, %d : i64
        %q = arith.index_cast %wide : i64 to index""",
        3,
        0,
    ),
}


@pytest.mark.parametrize("other", [LINALG, "%y = math.exp %x : !t"], ids=["linalg", "math"])
@pytest.mark.parametrize("name", DIVISIONS)
def test_a_division_by_a_size(name, other):
    division, at_two, fails_at = DIVISIONS[name]
    run = build(
        "(%x: !t) -> (index, !t)",
        f"%n = tensor.dim %x, %c0 : !t {division} {other} return %q, %y : index, !t",
    )
    assert run(ones(2))[0] == at_two
    with pytest.raises(fuse_mlir.Error, match="divides by 0"):
        run(ones(fails_at))


@pytest.mark.parametrize(
    ("type", "dtype", "sign"),
    [("i8", np.int8, ""), ("i8", np.uint8, "unsigned"), ("index", np.int64, "")],
)
def test_a_counter_does_not_wrap(type, dtype, sign):
    run = build(
        f"(%first: {type}, %end: {type}, %step: {type}) -> (index, {type})",
        f"""%r:2 = scf.for {sign} %i = %first to %end step %step
            iter_args(%count = %c0, %last = %first) -> (index, {type}) : {type} {{
          %next = arith.addi %count, %c1 : index
          scf.yield %next, %i : index, {type}
        }}
        return %r#0, %r#1 : index, {type}""",
    )
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    for bounds in [(most - 5, most, 2), (least, most, most // 2), (5, 5, 2), (9, 2, 3), (1, 7, 3)]:
        steps = range(*bounds)
        count, last = run(*np.array(bounds, dtype).view(np.dtype(dtype).name.lstrip("u")))
        assert (count, last.astype(dtype)) == (len(steps), steps[-1] if steps else bounds[0])


def test_i64_wraps_around():
    run = build(
        "(%x: !t) -> (i1, !t)",
        f"""%n = tensor.dim %x, %c0 : !t
        %seed = arith.index_cast %n : index to i64
        %factor = arith.constant 6364136223846793005 : i64
        %zero = arith.constant 0 : i64
        %hash = arith.muli %factor, %seed : i64
        %negative = arith.cmpi slt, %hash, %zero : i64
        {LINALG} return %negative, %y : i1, !t""",
    )
    assert [run(ones(n))[0] for n in (1, 2)] == [False, True]


def test_a_branch_that_is_not_taken_does_not_overflow():
    run = build(
        "(%x: !t, %n: index, %flag: i1) -> (index, !t)",
        f"""{LINALG}
        %r = scf.if %flag -> index {{
          %square = arith.muli %n, %n : index
          scf.yield %square : index
        }} else {{ scf.yield %c1 : index }}
        return %r, %y : index, !t""",
    )
    assert run(ones(1), 2**40, False)[0] == 1
    assert run(ones(1), 5, True)[0] == 25


def test_an_empty_tensor_has_no_negative_size():
    run = build(
        "(%x: !m, %n: index, %count: index) -> !m",
        """%empty = tensor.empty(%n, %n) : !m
        %r = scf.for %i = %c0 to %count step %c1 iter_args(%h = %empty) -> !m { scf.yield %x : !m }
        return %r : !m""",
    )
    assert run(ones(1, 1), 2, 0)[0].shape == (2, 2)
    with pytest.raises(fuse_mlir.Error, match=r"empty .*needs 'arg1'"):
        run(ones(1, 1), -2, 0)


def test_integer_power():
    run = build("(%a: i32, %b: i32) -> i32", "%r = math.ipowi %a, %b : i32 return %r : i32")
    for base, exponent, power in [(2, 3, 8), (-3, 5, -243), (0, 0, 1), (2, -1, 0), (-1, -3, -1)]:
        assert run(np.int32(base), np.int32(exponent)) == [power]
