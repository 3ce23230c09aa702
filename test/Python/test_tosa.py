"""Each op of TOSA against NumPy, after the pseudocode of its specification."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fuse_mlir
from cases.mlir_text import Function, check_text, dense, tensor_type

F32, I8, I32 = np.float32, np.int8, np.int32


class Tosa(Function):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.results, self.expected = [], []

    def floats(self, *shape):
        return self.random.normal(size=shape).astype(F32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def operand(self, value):
        """An array is an input, a NumPy scalar a constant, and a list a shape."""
        if isinstance(value, np.ndarray):
            return self.input(value)
        if isinstance(value, np.generic):
            return self.const(value.reshape(1))
        if isinstance(value, list):
            values = f"dense<{value}> : tensor<{len(value)}xindex>"
            return self.generic("const_shape", [], f"!tosa.shape<{len(value)}>", values=values)
        return value

    def const(self, array):
        return self.generic("const", [], tensor_type(array), values=dense(array))

    def generic(self, name, operands, type, **attributes):
        def spell(value):
            return f"array<i64: {str(value)[1:-1]}>" if isinstance(value, list) else value

        values = [self.operand(operand) for operand in operands]
        names, types = ", ".join(map(str, values)), ", ".join(value.type for value in values)
        listed = ", ".join(f"{key} = {spell(value)}" for key, value in attributes.items())
        return self.op(f'"tosa.{name}"({names}) {{{listed}}} : ({types}) -> $', type)

    def expect(self, name, operands, result, dynamic=(), **attributes):
        result = result.astype(F32) if result.dtype == np.float64 else result
        self.expected.append(result)
        self.results.append(
            self.generic(name, operands, tensor_type(result, dynamic), **attributes)
        )
        return self.results[-1]

    def check(self):
        return check_text(self.text(self.results), list(self.feeds.values()), self.expected)


IGNORE = "#tosa.nan_mode<IGNORE>"


@pytest.fixture
def tosa():
    return Tosa()


def test_elementwise_floats(tosa):
    x, y = tosa.floats(3, 19), tosa.floats(1, 19)
    unary = {"abs": abs, "ceil": np.ceil, "floor": np.floor, "cos": np.cos, "sin": np.sin}
    unary |= {"exp": np.exp, "tanh": np.tanh, "erf": np.vectorize(math.erf)}
    unary |= {"sigmoid": lambda a: 1 / (1 + np.exp(-a)), "identity": lambda a: a}
    for name, reference in unary.items():
        tosa.expect(name, [x], reference(x))
    for name, power in {"reciprocal": -1, "rsqrt": -0.5}.items():
        tosa.expect(name, [abs(x) + 1], (abs(x) + 1) ** power)
    tosa.expect("log", [abs(x)], np.log(abs(x)))
    tosa.expect("pow", [abs(x), y], abs(x) ** y)
    tosa.expect("sub", [y, x], y - x)
    tosa.expect("mul", [x, y, I8(0)], x * y)
    tosa.expect("negate", [x, F32(0), F32(0)], -x)
    tosa.expect("select", [x > 0, x, y], np.where(x > 0, x, y))
    a, b = x.round(), y.round()
    for name, result in {"equal": a == b, "greater": a > b, "greater_equal": a >= b}.items():
        tosa.expect(name, [a, b], result)
    tosa.check()


def test_elementwise_integers(tosa):
    x, y = tosa.integers(I32, 3, 19), tosa.integers(I32, 3, 19)
    count = (np.arange(57, dtype=I32) % 32).reshape(3, 19)
    wide = x.astype(np.int64)
    for name, result in {"and": x & y, "or": x | y, "xor": x ^ y}.items():
        tosa.expect(f"bitwise_{name}", [x, y], result)
        tosa.expect(f"logical_{name}", [x < 0, y < 0], result < 0)
    tosa.expect("bitwise_not", [x], ~x)
    tosa.expect("logical_not", [x < 0], x >= 0)
    tosa.expect("intdiv", [x, count + 1], np.trunc(x / (count + 1)).astype(I32))
    tosa.expect("logical_left_shift", [x, count], x << count)
    tosa.expect("logical_right_shift", [x, count], ((wide & 0xFFFFFFFF) >> count).astype(I32))
    tosa.expect("arithmetic_right_shift", [x, count], x >> count, round="false")
    rounded = (wide + (np.int64(1) << count) // 2 >> count).astype(I32)
    tosa.expect("arithmetic_right_shift", [x, count], rounded, round="true")
    tosa.check()


def test_shifts_and_zero_points(tosa):
    a, b = tosa.integers(I8, 2, 5, 37), tosa.integers(I8, 2, 37, 19)
    a[0, 0, :2] = -128, 127
    x, y = tosa.integers(I32, 3, 19), tosa.integers(I32, 3, 19)
    shifted = (x.astype(np.int64) * y + (1 << 32) >> 33).astype(I32)
    tosa.expect("mul", [x, y, I8(33)], shifted)
    tosa.expect("mul", [x, y, np.array([33], I8)], shifted)
    tosa.expect("mul", [a, a, I8(0)], a.astype(I32) ** 2)
    tosa.expect("negate", [a, I8(3), I8(-7)], (-4 - a.astype(I32)).clip(-128, 127).astype(I8))
    tosa.expect("matmul", [a, b, I8(0), I8(0)], a.astype(I32) @ b)
    centred = (a.astype(I32) + 5) @ (b.astype(I32) - 9)
    tosa.expect("matmul", [a, b, I8(-5), np.array([9], I8)], centred)
    table = tosa.integers(I8, 256)
    tosa.expect("table", [a, table], table[a.astype(I32) + 128])
    tosa.check()


@pytest.mark.parametrize(("mode", "unsigned"), [("SINGLE", False), ("DOUBLE", True)])
def test_rescale(tosa, mode, unsigned):
    x = np.arange(-600, 600, dtype=I32).reshape(-1, 3)
    multiplier, shift = np.array([1 << 30, 1518500250, 1 << 30], I32), np.array([31, 32, 34], I8)
    total = x.astype(np.int64) * multiplier + (1 << shift.astype(np.int64) - 1)
    if mode == "DOUBLE":
        total += (shift > 31) * np.where(x < 0, -(1 << 30), 1 << 30)
    scaled = total >> shift
    result = (scaled + 156).clip(0, 255) if unsigned else (scaled - 100).clip(-128, 127)
    flags = {"scale32": "true", "per_channel": "true", "input_unsigned": "false"}
    flags |= {"output_unsigned": str(unsigned).lower()}
    flags |= {"rounding_mode": f"#tosa.rounding_mode<{mode}_ROUND>"}
    operands = [x, tosa.const(multiplier), tosa.const(shift), I32(0), I8(-100)]
    tosa.expect("rescale", operands, result.astype(I8), **flags)
    tosa.check()


def test_casts_round_to_even_and_saturate(tosa):
    x = np.array([0.5, 1.5, -2.5, 2.6, 127.5, -300, 3e9, -3e9, np.inf, 0], F32)
    for dtype in (I8, I32):
        limits = np.iinfo(dtype)
        nearest = x.astype(np.float64).round().clip(limits.min, limits.max)
        tosa.expect("cast", [x], nearest.astype(dtype))
    whole = np.array([0, 2, -129, 256], I32)
    for dtype in (I8, bool, F32):
        tosa.expect("cast", [whole], whole.astype(dtype))
    tosa.check()


@pytest.mark.parametrize("ignores", [False, True])
def test_nan_mode(tosa, ignores):
    x, y = tosa.floats(4, 19), tosa.floats(4, 19)
    x[0], x[1, 3], y[0, 0], y[2, 2] = np.nan, np.nan, np.nan, np.nan
    x[2], x[2, 0] = -np.inf, np.nan
    mode = {"nan_mode": IGNORE} if ignores else {}
    larger, smaller = (np.fmax, np.fmin) if ignores else (np.maximum, np.minimum)
    for name, choose in {"max": larger, "min": smaller}.items():
        tosa.expect(f"{name}imum", [x, y], choose(x, y), **mode)
        tosa.expect(f"reduce_{name}", [x], choose.reduce(x, 1)[:, None], axis="1 : i32", **mode)
    for low, high in [(0.0, 0.5), (-0.5, 3.0e3)]:
        limits = {"min_val": f"{low} : f32", "max_val": f"{high} : f32"}
        tosa.expect("clamp", [x], smaller(larger(x, low), high), **limits, **mode)
    first = (x == np.fmax.reduce(x, 1)[:, None]).argmax(1) if ignores else x.argmax(1)
    tosa.expect("argmax", [x], first.astype(I32), axis="1 : i32", **mode)
    image = x.reshape(1, 4, 19, 1)
    pooled = larger.reduce(windows(image, (1, 3), [0, 0, 1, 1], (1, 2), "edge"), (4, 5))
    tosa.expect(
        "max_pool2d", [image], pooled, kernel=[1, 3], stride=[1, 2], pad=[0, 0, 1, 1], **mode
    )
    tosa.check()


def test_reductions(tosa):
    x = tosa.floats(5, 3, 19)
    tosa.expect("reduce_sum", [x], x.sum(1, keepdims=True), axis="1 : i32")
    tosa.expect("reduce_all", [x > -1], (x > -1).all(0, keepdims=True), axis="0 : i32")
    tosa.expect("reduce_any", [x > 2], (x > 2).any(2, keepdims=True), axis="2 : i32")
    tosa.check()


@pytest.mark.parametrize("dynamic", [(), (0,)])
def test_moving_elements(tosa, dynamic):
    array = tosa.floats(3, 1, 10)
    x = tosa.input(array, dynamic)
    tosa.expect("reshape", [x, [-1, 5]], array.reshape(-1, 5), dynamic)
    tosa.expect("transpose", [x], array.transpose(0, 2, 1), dynamic, perms="array<i32: 0, 2, 1>")
    tosa.expect("slice", [x, [1, 0, 2], [-1, 1, 5]], array[1:, :, 2:7], dynamic)
    tosa.expect("reverse", [x], array[::-1], dynamic, axis="0 : i32")
    tosa.expect("tile", [x, [2, 4, 3]], np.tile(array, (2, 4, 3)), dynamic)
    tosa.expect("concat", [x, x], np.concatenate([array, array]), dynamic, axis="0 : i32")
    padded = np.pad(array, [(1, 2), (0, 0), (0, 3)], constant_values=7)
    tosa.expect("pad", [x, [1, 2, 0, 0, 0, 3], F32(7)], padded, dynamic)
    for batch in (1, 3):
        table, ids = tosa.floats(batch, 7, 5), tosa.random.integers(0, 7, (batch, 4), I32)
        tosa.expect("gather", [table, ids], np.take_along_axis(table, ids[..., None], 1))
    tosa.check()


def test_shapes_that_are_computed_or_left_out(tosa):
    array = tosa.floats(3, 10)
    x = tosa.input(array, [0])
    rows = tosa.generic("dim", [x], "!tosa.shape<1>", axis="0 : i32")
    shape = tosa.generic("concat_shape", [rows, [2, 5]], "!tosa.shape<3>")
    tosa.expect("reshape", [x, shape], array.reshape(3, 2, 5), [0])
    unranked = tosa.generic("abs", [array], "tensor<*xf32>")
    vague = tosa.generic("reduce_sum", [unranked], "tensor<?x?xf32>", axis="1 : i32")
    tosa.expect("add", [vague, array], abs(array).sum(1, keepdims=True) + array, [0, 1])
    tosa.check()


def windows(image, kernel, pad, stride, mode="constant", dilation=(1, 1)):
    """[n, y, x, c, ky, kx]"""
    padded = np.pad(image.astype(np.float64), [(0, 0), pad[:2], pad[2:], (0, 0)], mode)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    every = sliding_window_view(padded, spans, (1, 2))
    return every[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def test_a_convolutional_network_fuses_its_biases_and_activations(tosa):
    def layer(name, x, weights, bias, sums, **geometry):
        operands = [x, tosa.const(weights), tosa.const(bias), F32(0), F32(0)]
        type = tensor_type(sums.astype(F32), [0])
        conv = tosa.generic(name, operands, type, acc_type="f32", **geometry)
        clamp = tosa.generic("clamp", [conv], type, min_val="0.0 : f32", max_val="6.0 : f32")
        return clamp, (sums + bias).clip(0, 6)

    image, w1, w2 = tosa.floats(2, 14, 11, 3), tosa.floats(19, 3, 2, 3), tosa.floats(3, 3, 19, 2)
    geometry = {"pad": [1, 0, 2, 1], "stride": [2, 1], "dilation": [1, 2]}
    sums = np.einsum("nyxcij,oijc->nyxo", windows(image, (3, 2), **geometry), w1)
    x, h = layer("conv2d", tosa.input(image, [0]), w1, tosa.floats(19), sums, **geometry)

    geometry = {"pad": [1, 1, 1, 1], "stride": [1, 1], "dilation": [1, 1]}
    sums = np.einsum("nyxcij,ijcm->nyxcm", windows(h, (3, 3), **geometry), w2).reshape(2, 7, 12, 38)
    x, h = layer("depthwise_conv2d", x, w2, tosa.floats(1), sums, **geometry)

    geometry = {"kernel": [3, 2], "pad": [0, 0, 0, 0], "stride": [2, 2]}
    x = tosa.expect("max_pool2d", [x], windows(h, **geometry).max((4, 5)), [0], **geometry)
    assert tosa.check() == ["conv", "conv", "pool"]


def test_padding_does_not_count_in_an_average(tosa):
    image = tosa.floats(2, 7, 9, 5)
    for pad in ([0, 0, 0, 0], [1, 1, 2, 0]):
        geometry = {"kernel": [3, 3], "pad": pad, "stride": [2, 2]}
        total, count = (windows(a, **geometry).sum((4, 5)) for a in (image, np.ones_like(image)))
        operands = [image, F32(0), F32(0)]
        tosa.expect("avg_pool2d", operands, total / count, acc_type="f32", **geometry)
    tosa.check()


def test_a_quantized_convolution_pads_with_its_zero_point(tosa):
    image, weights = tosa.integers(I8, 1, 6, 7, 5), tosa.integers(I8, 4, 3, 3, 5)
    bias = np.array([1, -20, 300, 1 << 30], I32)
    geometry = {"pad": [1, 1, 1, 1], "stride": [1, 1], "dilation": [1, 1]}
    centred = windows(image.astype(I32) + 128, (3, 3), **geometry)
    sums = np.einsum("nyxcij,oijc->nyxo", centred, weights.astype(I32) - 2).astype(I32)
    operands = [image, tosa.const(weights), tosa.const(bias), I8(-128), I8(2)]
    tosa.expect("conv2d", operands, sums + bias, acc_type="i32", **geometry)
    tosa.check()


def test_a_volume_is_convolved(tosa):
    volume, weights, bias = tosa.floats(1, 4, 5, 6, 3), tosa.floats(7, 2, 3, 2, 3), tosa.floats(7)
    padded = np.pad(volume, [(0, 0), (1, 0), (0, 2), (0, 0), (0, 0)])
    sums = np.einsum(
        "nzyxcijk,oijkc->nzyxo", sliding_window_view(padded, (2, 3, 2), (1, 2, 3)), weights
    )
    geometry = {"pad": [1, 0, 0, 2, 0, 0], "stride": [1, 1, 1], "dilation": [1, 1, 1]}
    operands = [volume, weights, bias, F32(0), F32(0)]
    tosa.expect("conv3d", operands, sums + bias, acc_type="f32", **geometry)
    tosa.check()


def test_a_dynamic_size_of_one_is_refused_at_the_call_and_not_broadcast(tosa):
    x, row = tosa.floats(3, 4), tosa.floats(1, 4)
    tosa.expect("add", [x, tosa.input(row, [0])], x + row)
    with pytest.raises(fuse_mlir.Error, match="dimension 0 of 'arg0' to equal 3"):
        tosa.check()
