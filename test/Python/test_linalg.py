"""Linalg on tensors against NumPy, and the kernels that it becomes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fuse_mlir
from cases.mlir_text import Function, check_text, element_type, tensor_type, typed

F32, I32 = np.float32, np.int32
PRODUCT = "%p = arith.mulf %a, %b : f32\n%r = arith.addf %out, %p : f32"


class Linalg(Function):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.results, self.expected = [], []

    def floats(self, *shape):
        return self.random.normal(size=shape).astype(F32)

    def operand(self, value):
        return self.input(value) if isinstance(value, np.ndarray) else value

    def scalar(self, literal, type="f32"):
        return self.op(f"arith.constant {literal} : $", type)

    def fill(self, like, literal="0.0"):
        empty = self.op("tensor.empty() : $", tensor_type(like))
        value = self.scalar(literal, element_type(like))
        return self.op(f"linalg.fill ins({typed(value)}) outs({typed(empty)}) -> $", empty.type)

    def named(self, name, operands, init):
        inputs, init = typed(*map(self.operand, operands)), self.operand(init)
        return self.op(f"linalg.{name} ins({inputs}) outs({typed(init)}) -> $", init.type)

    def generic(self, maps, operands, init, body):
        """`maps` is like "i,k; k -> i". The body makes `%r` from `%a`, `%b`, ... and `%out`."""
        values = [*map(self.operand, operands), self.operand(init)]
        indices = [part for part in maps.replace("->", ";").split(";") if part.strip()]
        loops = sorted({letter for letter in maps.replace("mod", "") if letter.isalpha()})
        listed = ", ".join(f"affine_map<({', '.join(loops)}) -> ({part})>" for part in indices)
        kinds = ", ".join('"parallel"' if loop in indices[-1] else '"reduction"' for loop in loops)
        elements = [value.type.split("x")[-1].removeprefix("tensor<")[:-1] for value in values]
        names = [*"abc"[: len(operands)], "out"]
        arguments = ", ".join(f"%{n}: {e}" for n, e in zip(names, elements, strict=True))
        inputs = f"ins({typed(*values[:-1])})" if operands else ""
        return self.op(
            f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}} {inputs} "
            f"outs({typed(values[-1])}) {{\n^bb0({arguments}):\n{body}\n"
            f"linalg.yield %r : {elements[-1]}\n}} -> $",
            values[-1].type,
        )

    def expect(self, value, array):
        self.results.append(value)
        self.expected.append(array.astype(F32) if array.dtype == np.float64 else array)

    def expect_generic(self, maps, operands, body, result):
        result = result.astype(F32) if result.dtype == np.float64 else result
        self.expect(self.generic(maps, operands, np.zeros_like(result), body), result)

    def expect_with_tanh(self, value, array):
        each = ",".join("ijklm"[: array.ndim])
        self.expect_generic(f"{each} -> {each}", [value], "%r = math.tanh %a : f32", np.tanh(array))

    def check(self):
        return check_text(self.text(self.results), list(self.feeds.values()), self.expected)


@pytest.fixture
def linalg():
    return Linalg()


SIZES = {"b": 3, "m": 7, "n": 19, "k": 37, "p": 2, "q": 5, "r": 3}


@pytest.mark.parametrize(
    ("name", "formula", "kind"),
    [
        ("matmul", "mk,kn->mn", "dense"),
        ("batch_matmul", "bmk,bkn->bmn", "matmul"),
        ("matvec", "mk,k->m", "dense"),
        ("vecmat", "k,kn->n", "dense"),
        ("batch_reduce_matmul", "bmk,bkn->mn", "dense"),
        ("mmt4d", "mkpr,nkqr->mnpq", "dense"),
        ("dot", "k,k->", "reduce"),
        (None, "kn,mk->mn", "dense"),
        (None, "km,nk->nm", "dense"),
        (None, "bmk,nk->bmn", "dense"),
        (None, "mbk,nbk->bmn", "matmul"),
        (None, "mk,mk->m", "reduce"),
        (None, "mk,n->mn", "reduce"),
    ],
)
def test_a_product_from_any_start_takes_its_consumer(linalg, name, formula, kind):
    parts = formula.replace("->", ",").split(",")
    a, b, start = (np.asarray(linalg.floats(*map(SIZES.get, part)) / 4) for part in parts)
    operands = [a, linalg.constant(b)]
    if name:
        product = linalg.named(name, operands, start)
    else:
        product = linalg.generic(
            "{};{}->{}".format(*map(",".join, parts)), operands, start, PRODUCT
        )
    sums = np.einsum(formula, a.astype(np.float64), b) + start
    if sums.ndim:
        linalg.expect_with_tanh(product, sums)
    else:
        linalg.expect(product, np.asarray(sums))
    assert [k for k in linalg.check() if k != "copy"] == [kind]


def test_a_shared_product_and_a_fill_that_is_not_zero(linalg):
    a, b = linalg.floats(7, 37) / 8, linalg.floats(37, 19)
    sums = a @ b + F32(0.5)
    product = linalg.named("matmul", [a, b], linalg.fill(sums, "0.5"))
    linalg.expect(product, sums)
    linalg.expect_with_tanh(product, sums)
    assert linalg.check() == ["dense"]


def test_narrow_factors(linalg):
    a, b = (linalg.random.integers(-128, 128, shape, np.int8) for shape in [(7, 37), (37, 19)])
    sums = a.astype(I32) @ b
    zeros = linalg.fill(sums, "0")
    linalg.expect(linalg.named("matmul", [a, linalg.constant(b)], zeros), sums)
    unsigned = linalg.named("matmul {cast = #linalg.type_fn<cast_unsigned>}", [a, b], zeros)
    linalg.expect(unsigned, a.view(np.uint8).astype(I32) @ b.view(np.uint8))
    points = [linalg.scalar(3, "i32"), linalg.scalar(-4, "i32")]
    centred = (a.astype(I32) - 3) @ (b.astype(I32) + 4)
    linalg.expect(linalg.named("quantized_matmul", [a, b, *points], zeros), centred)
    x, w = (linalg.floats(*array.shape).astype(np.float16) for array in (a, b))
    linalg.expect(linalg.named("matmul", [x, w], linalg.fill(F32(sums))), F32(x) @ F32(w))
    assert linalg.check().count("dense") == 4


GEOMETRY = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"
EXTENTS = {"n": 2, "h": 11, "w": 9, "c": 3, "f": 19, "g": 2, "m": 2, "i": 3, "j": 2}


def padded_windows(linalg, layout, filler, literal):
    """A padded image in `layout`, and its windows under GEOMETRY as `layout + "ij"`."""
    array = linalg.floats(*map(EXTENTS.get, layout))
    pads = [{"h": (1, 2), "w": (0, 1)}.get(axis, (0, 0)) for axis in layout]
    padded = np.pad(array, pads, constant_values=filler)
    source, value = linalg.input(array), linalg.scalar(literal)
    low, high = map(list, zip(*pads, strict=True))
    indices = ", ".join(f"%{axis}: index" for axis in layout)
    image = linalg.op(
        f"tensor.pad {source} low{low} high{high} {{\n^bb0({indices}):\n"
        f"tensor.yield {value} : f32\n}} : {source.type} to $",
        tensor_type(padded),
    )
    every = sliding_window_view(padded, (3, 3), (layout.index("h"), layout.index("w")))
    steps = tuple(slice(None, None, 1 + (axis == "h")) for axis in layout)
    return image, every[steps][..., ::2].astype(np.float64)


@pytest.mark.parametrize(
    ("name", "image", "filter", "result"),
    [
        ("conv_2d_nhwc_hwcf", "nhwc", "ijcf", "nhwf"),
        ("conv_2d_nhwc_fhwc", "nhwc", "fijc", "nhwf"),
        ("conv_2d_nchw_fchw", "nchw", "fcij", "nfhw"),
        ("conv_2d_ngchw_gfchw", "ngchw", "gfcij", "ngfhw"),
        ("depthwise_conv_2d_nhwc_hwcm", "nhwc", "ijcm", "nhwcm"),
        ("depthwise_conv_2d_nchw_chw", "nchw", "cij", "nchw"),
    ],
)
def test_a_convolution_takes_its_padding_and_its_consumer(linalg, name, image, filter, result):
    padded, windows = padded_windows(linalg, image, 0, "0.0")
    weights = linalg.floats(*map(EXTENTS.get, filter)) / 4
    sums = np.einsum(f"{image}ij,{filter}->{result}", windows, weights)
    start = linalg.floats(*sums.shape)
    conv = linalg.named(f"{name} {GEOMETRY}", [padded, linalg.constant(weights)], start)
    linalg.expect_with_tanh(conv, sums + start)
    assert [kind for kind in linalg.check() if kind not in ("copy", "elementwise")] == ["conv"]


def test_padding_with_another_number_stays(linalg):
    padded, windows = padded_windows(linalg, "nhwc", 1, "1.0")
    weights = linalg.floats(3, 2, 3, 19)
    sums = np.einsum("nhwcij,ijcf->nhwf", windows, weights)
    name = f"conv_2d_nhwc_hwcf {GEOMETRY}"
    linalg.expect(linalg.named(name, [padded, weights], linalg.fill(F32(sums))), sums)
    assert linalg.check()[-1] == "conv"


@pytest.mark.parametrize(
    ("name", "layout", "reduce", "filler", "literal", "kind"),
    [
        ("nhwc_max", "nhwc", np.max, -np.inf, "0xFF800000", "pool"),
        ("nchw_max", "nchw", np.max, 0, "0.0", "pool"),
        ("nchw_sum", "nchw", np.sum, 0, "0.0", "pool"),
        ("nhwc_min", "nhwc", np.min, np.inf, "0x7F800000", "reduce"),
    ],
)
def test_pooling(linalg, name, layout, reduce, filler, literal, kind):
    padded, windows = padded_windows(linalg, layout, filler, literal)
    pooled = reduce(windows, (4, 5), initial=filler)
    operands = [padded, linalg.op("tensor.empty() : $", "tensor<3x2xf32>")]
    start = linalg.fill(F32(pooled), literal)
    linalg.expect(linalg.named(f"pooling_{name} {GEOMETRY}", operands, start), pooled)
    assert kind in linalg.check()


def test_generic_windows(linalg):
    x, w = linalg.floats(24), linalg.floats(4)
    # The image is longer than the loops read, and is the second factor.
    sums = sliding_window_view(x, 4)[::3][:5] @ w
    linalg.expect_generic("t; t + 3 * p -> p", [w, x], PRODUCT, sums)
    linalg.expect_generic("t; p - t + 3 -> p", [w, x], PRODUCT, np.convolve(x, w, "valid"))
    a, b = (linalg.random.integers(-99, 99, size, I32) for size in (24, 4))
    body = PRODUCT.replace("f32", "i32").replace("f %", "i %")
    linalg.expect_generic("p + t; t -> p", [a, b], body, np.correlate(a, b))
    assert linalg.check().count("conv") == 1


def test_reductions(linalg):
    x = linalg.floats(5, 3, 19)
    x[0, 1, 2], x[1, 1] = np.nan, np.nan
    whole = linalg.random.integers(-99, 99, x.shape, I32)
    cases = [("addf", x, np.add), ("maximumf", x, np.maximum), ("minnumf", x, np.fmin)]
    cases += [("maxsi", whole, np.maximum), ("andi", whole > -90, np.logical_and)]
    for name, terms, combine in cases:
        start = terms[:, :, 0].T.copy()
        body = f"%r = arith.{name} %a, %out : {element_type(terms)}"
        total = combine(combine.reduce(terms, 2, terms.dtype).T, start)
        linalg.expect(linalg.generic("i,j,k -> j,i", [terms], start, body), total)
    body = "%r = arith.addi %out, %a : i32"
    total = whole.sum((0, 2), I32, keepdims=True)
    linalg.expect_generic("i,j,k -> 0,j,0", [whole], body, total)
    linalg.check()


def test_a_layer_norm_whose_statistics_drop_their_axis(linalg):
    array = linalg.floats(5, 19)
    x, row, tenth = linalg.input(array), linalg.fill(array[:, 0]), linalg.scalar(0.1)

    def mean(terms):
        total = linalg.generic("i,j -> i", [terms], row, "%r = arith.addf %a, %out : f32")
        body = f"%r = arith.divf %a, {linalg.scalar(19.0)} : f32"
        return linalg.generic("i -> i", [total], row, body)

    centred = linalg.generic("i,j; i -> i,j", [x, mean(x)], x, "%r = arith.subf %a, %b : f32")
    variance = mean(linalg.op(f"arith.mulf {centred}, {centred} : $", x.type))
    body = f"%s = arith.addf %a, {tenth} : f32\n%r = math.rsqrt %s : f32"
    operands = [centred, linalg.generic("i -> i", [variance], row, body)]
    norm = linalg.generic("i,j; i -> i,j", operands, x, "%r = arith.mulf %a, %b : f32")
    exact = (array - array.mean(1)[:, None]) / np.sqrt(array.var(1)[:, None] + 0.1)
    softmax = linalg.op(
        f"linalg.softmax dimension(0) ins({typed(norm)}) outs({typed(x)}) -> $", x.type
    )
    linalg.expect(softmax, np.exp(exact) / np.exp(exact).sum(0))
    assert linalg.check() == ["layer_norm", "softmax"]


def test_any_affine_map(linalg):
    x = linalg.floats(6, 6)
    i, j = np.ogrid[:4, :5]
    copy = "%r = arith.addf %a, %out : f32"
    linalg.expect_generic("i,i -> i", [x], copy, x.diagonal().copy())
    linalg.expect_generic("2,i -> i", [x], copy, x[2])
    linalg.expect_generic("5 - i,j + 1 -> i,j", [x], copy, x[5 - i, j + 1])
    linalg.expect_generic("(i - j) mod 6,j -> i,j", [x[:, :5].copy()], copy, x[(i - j) % 6, j])
    formula = "(i - j) floordiv 2 + 9 * ((j - i) ceildiv 3)"
    body = f"""%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %k = affine.apply affine_map<(i, j) -> ({formula})>(%i, %j)
        %r = arith.index_cast %k : index to i32"""
    linalg.expect_generic("-> i,j", [], body, I32((i - j) // 2 - 9 * ((i - j) // 3)))
    linalg.check()


def test_a_lookup_keeps_its_assertion(linalg):
    table, ids = linalg.floats(7, 19), np.array([[6, 0, 3], [2, 2, 5]], I32)
    weights = linalg.constant(table)
    body = f"""%row = arith.index_cast %a : i32 to index
        %valid = arith.cmpi sge, %a, {linalg.scalar(0, "i32")} : i32
        cf.assert %valid, "negative"
        %column = linalg.index 2 : index
        %r = tensor.extract {weights}[%row, %column] : {weights.type}"""
    linalg.expect_generic("i,j -> i,j,k", [ids], body, table[ids])
    assert linalg.check().count("gather") == 1
    ids[1, 1] = -1
    with pytest.raises(fuse_mlir.Error, match="negative"):
        linalg.check()


def expect_on_tensors(linalg, name, operands, result):
    values = [*map(linalg.operand, operands)]
    types = values[0].type + (" to $" if "to" in name or name[6:9] in ("ext", "tru") else "")
    text = f"{name} {', '.join(map(str, values))} : {types}"
    linalg.expect(linalg.op(text, tensor_type(result)), result)


def test_float_arithmetic(linalg):
    x = np.array([0.5, -0.5, 1.5, -2.5, 2.25, np.nan, 3, np.nan], F32)
    y = np.array([0.5, 2, -1, -2.5, 4, 1, np.nan, np.nan], F32)
    unordered = np.isnan(x + y)
    relations = {"eq": x == y, "lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y}
    for name, holds in (relations | {"ne": (x < y) | (x > y)}).items():
        expect_on_tensors(linalg, f"arith.cmpf o{name},", [x, y], holds)
        expect_on_tensors(linalg, f"arith.cmpf u{name},", [x, y], holds | unordered)
    expect_on_tensors(linalg, "arith.cmpf ord,", [x, y], ~unordered)
    for name, apply in {"maxnumf": np.fmax, "minimumf": np.minimum, "remf": np.fmod}.items():
        expect_on_tensors(linalg, f"arith.{name}", [x, y], apply(x, y))
    unary = {"round": lambda a: np.sign(a) * np.floor(abs(a) + 0.5), "roundeven": np.round}
    for name, apply in (unary | {"trunc": np.trunc, "exp2": np.exp2}).items():
        expect_on_tensors(linalg, f"math.{name}", [x], apply(x))
    for name in ("log2", "log10"):
        expect_on_tensors(linalg, f"math.{name}", [abs(x)], getattr(np, name)(abs(x)))
    edges = np.array([0, 1e-39, -np.finfo(F32).tiny, 3, -np.inf, np.nan], F32)
    expect_on_tensors(linalg, "math.isfinite", [edges], np.isfinite(edges))
    expect_on_tensors(linalg, "math.isnormal", [edges], np.isin(range(6), [2, 3]))
    value, low, high = map(linalg.input, (x, y - 1, y))
    clamped = linalg.op(f"math.clampf {value} to [{low}, {high}] : $", value.type)
    linalg.expect(clamped, np.clip(x, y - 1, y))
    linalg.check()


@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_functions_keep_their_digits_near_zero(linalg, dtype):
    x = np.array([0, 1e-30, -1e-12, 3e-8, -0.3, 0.99, -1, -2, 40, np.inf, -np.inf, np.nan], dtype)
    names, value = ("log1p", "expm1", "tan"), linalg.input(x)
    results = [linalg.op(f"math.{name} {value} : $", value.type) for name in names]
    model = fuse_mlir.compile(linalg.text(results).encode())
    for name, result in zip(names, model.run(linalg.feeds), strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x.astype(np.float64))
        np.testing.assert_allclose(result, expected, rtol=4 * np.finfo(dtype).eps)


def test_integers_take_their_sign_from_the_op(linalg):
    x, y = np.array([[7, -7, 7, -7, -128, 6, 0, 127], [2, 2, -2, -2, 3, -3, 5, 127]], np.int8)
    u, v, count = x.view(np.uint8), y.view(np.uint8), np.arange(8, dtype=np.int8)
    binary = {"divui": u // v, "remui": u % v, "maxui": np.maximum(u, v), "minsi": np.minimum(x, y)}
    binary |= {"floordivsi": x // y, "ceildivsi": -(-I32(x) // y), "remsi": np.fmod(x, y)}
    binary["ceildivui"] = -(-I32(u) // v)
    for name, result in binary.items():
        expect_on_tensors(linalg, f"arith.{name}", [x, y], result.astype(np.int8))
    for name, result in {"shli": x << count, "shrsi": x >> count, "shrui": u >> count}.items():
        expect_on_tensors(linalg, f"arith.{name}", [x, count], result.astype(np.int8))
    for name, holds in {"slt": x < y, "ult": u < v, "sge": x >= y, "ugt": u > v}.items():
        expect_on_tensors(linalg, f"arith.cmpi {name},", [x, y], holds)
    expect_on_tensors(linalg, "arith.cmpi slt,", [x < 0, y < 0], (x < 0) & (y >= 0))
    casts = [("extui", x, I32(u)), ("extsi", x < 0, -I32(x < 0)), ("trunci", x, x % 2 == 1)]
    casts += [
        ("uitofp", x, F32(u)),
        ("fptoui", F32(u) + 0.5, x),
        ("fptosi", F32(x) / 2, I32(x / 2)),
    ]
    for name, operand, result in casts:
        expect_on_tensors(linalg, f"arith.{name}", [operand], result)
    linalg.check()


@pytest.mark.parametrize("dynamic", [(), (0,)])
def test_the_tensor_dialect(linalg, dynamic):
    def expect(text, result, axes=dynamic):
        linalg.expect(linalg.op(text, tensor_type(result, axes)), result)

    array, block = linalg.floats(5, 6), linalg.floats(3)
    x, row = linalg.input(array, dynamic), linalg.input(block)
    rows = linalg.op(f"tensor.dim {x}, {linalg.scalar(0, 'index')} : {x.type}", "index")
    fewer = linalg.op(f"affine.apply affine_map<(n) -> (n - 2)>({rows})", "index")
    n, less = (rows, fewer) if dynamic else (5, 3)
    expect(f"tensor.collapse_shape {x} [[0, 1]] : {x.type} into $", array.reshape(-1))
    split = f"[[0], [1, 2]] output_shape [{n}, 2, 3]"
    expect(f"tensor.expand_shape {x} {split} : {x.type} into $", array.reshape(5, 2, 3))
    expect(f"tensor.extract_slice {x}[1, 1] [{less}, 3] [1, 2] : {x.type} to $", array[1:4, 1::2])
    expect(f"tensor.extract_slice {x}[0, 4] [{n}, 1] [1, 1] : {x.type} to $", array[:, 4])
    inserted = array.copy()
    inserted[2, 1:4] = block
    expect(f"tensor.insert_slice {row} into {x}[2, 1] [1, 3] [1, 1] : {row.type} into $", inserted)
    expect(f"tensor.concat dim(1) {x}, {x} : ({x.type}, {x.type}) -> $", np.hstack([array] * 2))
    expect(f"tensor.cast {x} : {x.type} to $", array, (1,))
    shape = linalg.op(
        f"tensor.from_elements {linalg.scalar(6, 'index')}, {rows} : $", "tensor<2xindex>"
    )
    reshape = f"tensor.reshape {x}({shape}) : ({x.type}, {shape.type}) -> $"
    expect(reshape, array.reshape(6, 5), (0, 1))
    first = linalg.op(f"tensor.extract {row}[{linalg.scalar(1, 'index')}] : {row.type}", "f32")
    expect(f"tensor.splat {first}[{rows}] : $", np.full(5, block[1]), (0,))
    expect(f"tensor.from_elements {first}, {linalg.scalar(2.0)} : $", F32([block[1], 2]), ())
    body = "^bb0(%i: index):\n%r = arith.index_cast %i : index to i32\ntensor.yield %r : i32"
    expect(f"tensor.generate {rows} {{\n{body}\n}} : $", np.arange(5, dtype=I32), (0,))
    linalg.check()
