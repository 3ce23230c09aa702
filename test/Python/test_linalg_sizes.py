"""What comes with linalg, against NumPy: affine sizes, allocations, packing and `i1`."""

import numpy as np
import pytest
from test_linalg import F32, I32, Linalg, expect_on_tensors

import fuse_mlir
from cases.mlir_text import tensor_type, typed


@pytest.fixture
def linalg():
    return Linalg()


def dim(linalg, value, axis):
    return linalg.op(f"tensor.dim {value}, {linalg.scalar(axis, 'index')} : {value.type}", "index")


@pytest.mark.parametrize("length", [0, 1, 13])
def test_affine_sizes(linalg, length):
    n = dim(linalg, linalg.input(linalg.floats(length), (0,)), 0)
    one = linalg.scalar(1.0)
    sizes = [
        ("apply", "n * 3 + 1", length * 3 + 1),
        ("apply", "n ceildiv 4", -(-length // 4)),
        ("apply", "(n - 7) floordiv 4 + 2", (length - 7) // 4 + 2),
        ("apply", "(n - 7) ceildiv 4 + 1", -((7 - length) // 4) + 1),
        ("apply", "(n - 7) mod 5", (length - 7) % 5),
        ("min", "n, 8, n * 2", min(length, 8)),
        ("max", "n - 4, 0", max(length - 4, 0)),
    ]
    for name, formula, size in sizes:
        count = linalg.op(f"affine.{name} affine_map<()[n] -> ({formula})>()[{n}]", "index")
        ones = linalg.op(f"tensor.splat {one}[{count}] : $", "tensor<?xf32>")
        linalg.expect(ones, np.ones(size, F32))
    body = """%i = linalg.index 0 : index
        %k = affine.min affine_map<(i) -> (i * 2, 5)>(%i)
        %r = arith.index_cast %k : index to i32"""
    linalg.expect_generic("-> i", [], body, np.minimum(np.arange(5, dtype=I32) * 2, 5))
    linalg.check()


def test_allocations(linalg):
    array = linalg.floats(5, 3)
    x = linalg.input(array, (0,))
    fresh = linalg.op(f"bufferization.alloc_tensor({dim(linalg, x, 0)}) : $", x.type)
    linalg.expect(linalg.named("add", [x, x], fresh), array * 2)
    copy = linalg.op(f"bufferization.alloc_tensor() copy({x}) : $", x.type)
    linalg.expect(copy, array)
    linalg.expect(linalg.named("matmul", [x, np.eye(3, dtype=F32)], copy), array * 2)
    linalg.check()


def pack(array, axes, tiles, order, filler):
    """Element by element, as the op's definition has it."""
    tile_of = dict(zip(axes, tiles, strict=True))
    counts = [-(-size // tile_of.get(axis, 1)) for axis, size in enumerate(array.shape)]
    packed = np.full([counts[axis] for axis in order] + tiles, filler, array.dtype)
    for index in np.ndindex(array.shape):
        outer = [index[axis] // tile_of.get(axis, 1) for axis in order]
        packed[(*outer, *(index[axis] % tile_of[axis] for axis in axes))] = array[index]
    return packed


def empty_like(linalg, array, dynamic):
    """A destination whose dynamic sizes are those of an argument."""
    like = linalg.input(array, dynamic)
    sizes = ", ".join(str(dim(linalg, like, axis)) for axis in dynamic)
    return linalg.op(f"tensor.empty({sizes}) : $", like.type)


@pytest.mark.parametrize("sizes", ["fixed", "dynamic", "dynamic tiles"])
def test_pack_and_unpack(linalg, sizes):
    layouts = [
        ((8, 6), [0, 1], [4, 3], [0, 1]),
        ((7, 5), [1, 0], [2, 4], [1, 0]),
        ((3, 1, 5), [2, 1], [2, 3], [2, 0, 1]),
        ((0, 5), [0], [4], [0, 1]),
    ]
    for shape, axes, tiles, order in layouts:
        array = linalg.floats(*shape)
        packed = pack(array, axes, tiles, order, 9)
        plain_axes = range(array.ndim) if sizes != "fixed" else ()
        packed_axes = range(packed.ndim) if sizes == "dynamic tiles" else plain_axes
        source = linalg.input(packed, packed_axes)
        given = tiles
        if sizes == "dynamic tiles":
            given = [dim(linalg, source, axis) for axis in range(array.ndim, packed.ndim)]
        layout = f"outer_dims_perm = {order} inner_dims_pos = {axes} "
        layout += f"inner_tiles = [{', '.join(map(str, given))}]"
        padding = f"padding_value({typed(linalg.scalar(9.0))})" if packed.size > array.size else ""
        x, dest = linalg.input(array, plain_axes), empty_like(linalg, packed, packed_axes)
        text = f"linalg.pack {x} {padding} {layout} into {dest} : {x.type} -> $"
        linalg.expect(linalg.op(text, dest.type), packed)
        dest = empty_like(linalg, array, plain_axes)
        text = f"linalg.unpack {source} {layout} into {dest} : {source.type} -> $"
        linalg.expect(linalg.op(text, dest.type), array)
    linalg.check()


def test_tiles_without_padding_must_divide(linalg):
    x = linalg.input(linalg.floats(7), (0,))
    dest = empty_like(linalg, linalg.floats(2, 4), (0,))
    text = f"linalg.pack {x} inner_dims_pos = [0] inner_tiles = [4] into {dest} : {x.type} -> $"
    linalg.expect(linalg.op(text, dest.type), linalg.floats(2, 4))
    with pytest.raises(fuse_mlir.Error, match="needs"):
        linalg.check()


def test_a_product_of_packed_matrices_is_one_dense_layer(linalg):
    a, b = linalg.floats(8, 12), linalg.floats(12, 32)

    def relayout(name, value, layout, like):
        dest = linalg.op("tensor.empty() : $", tensor_type(np.empty(like, F32)))
        return linalg.op(
            f"linalg.{name} {value} {layout} into {dest} : {value.type} -> $", dest.type
        )

    rows = "inner_dims_pos = [0, 1] inner_tiles = "
    columns = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [16, 2]"
    lhs = relayout("pack", linalg.input(a), rows + "[4, 2]", (2, 6, 4, 2))
    rhs = relayout("pack", linalg.constant(b), columns, (2, 6, 16, 2))
    sums = linalg.named("mmt4d", [lhs, rhs], linalg.fill(np.empty((2, 2, 4, 16), F32)))
    linalg.expect(relayout("unpack", sums, rows + "[4, 16]", (8, 32)), a @ b)
    assert linalg.check() == ["dense"]


def test_arithmetic_on_one_bit(linalg):
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    no, yes = np.zeros(4, bool), np.ones(4, bool)
    results = {"addi": x ^ y, "subi": x ^ y, "muli": x & y}
    results |= {"maxsi": x & y, "minsi": x | y, "maxui": x | y, "minui": x & y}
    for name, result in results.items():
        expect_on_tensors(linalg, f"arith.{name}", [x, y], result)
    # Only these divisors and shifts are defined, and -1 / -1 overflows.
    for name, result in {"divui": x, "ceildivui": x, "remui": no, "remsi": no}.items():
        expect_on_tensors(linalg, f"arith.{name}", [x, yes], result)
    for name in ("divsi", "floordivsi", "ceildivsi"):
        expect_on_tensors(linalg, f"arith.{name}", [no, yes], no)
    for name in ("shli", "shrsi", "shrui"):
        expect_on_tensors(linalg, f"arith.{name}", [x, no], x)
    expect_on_tensors(linalg, "math.absi", [x], x)
    a, b = linalg.floats(5, 7) > 0, linalg.floats(7, 3) > 0
    body = "%p = arith.muli %a, %b : i1\n%r = arith.addi %out, %p : i1"
    linalg.expect_generic("i,k; k,j -> i,j", [a, b], body, I32(a) @ I32(b) % 2 == 1)
    linalg.check()
