"""Weights of 2, 4 and 8 bits with a scale for each block, against NumPy in float64."""

import subprocess
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime
from cases.programs import BIN
from cases.retarget import compile_as


def pack(fields, bits):
    count = 8 // bits
    padded = np.pad(fields, [(0, 0), (0, -fields.shape[1] % count)])
    shifted = padded.reshape(len(fields), -1, count) << np.arange(0, 8, bits)
    return shifted.sum(-1).astype(np.uint8)


def quantized(x, block):
    """Each block rounded to 255 levels, in ONNX Runtime's steps."""
    x, parts = x.astype(np.float32), []
    for start in range(0, x.shape[-1], block):
        part = x[..., start : start + block]
        peak = np.abs(part).max(-1, keepdims=True)
        steps = np.rint(part * (np.float32(127) / np.where(peak == 0, 1, peak)))
        parts.append(steps.astype(np.float64) * (peak / np.float32(127)))
    return np.concatenate(parts, -1)


@dataclass
class Layer:
    """The operands of MatMulNBits and GatherBlockQuantized, and the matrix that they stand for."""

    g: Graph
    depth: int
    columns: int
    bits: int = 4
    block: int = 32
    zeros: str = "default"
    int8: bool = False

    def __post_init__(self):
        g, blocks = self.g, -(-self.depth // self.block)
        self.fields = g.integers(self.columns, blocks * self.block, low=0, high=2**self.bits)
        self.scales = g.normal(self.columns, blocks, scale=2.0**-self.bits)
        self.origins = np.full(self.scales.shape, 2 ** (self.bits - 1))
        if self.zeros == "packed":
            self.origins = g.integers(*self.scales.shape, low=0, high=2**self.bits)
        elif self.zeros == "float":
            self.origins = (self.origins + g.normal(*self.scales.shape)).astype(g.dtype)

    def operands(self):
        if not hasattr(self, "names"):
            data = pack(self.fields, self.bits).reshape(*self.scales.shape, -1)
            zeros = pack(self.origins, self.bits) if self.zeros == "packed" else self.origins
            given = (data, self.scales, "" if self.zeros == "default" else zeros)
            self.names = [*map(self.g.operand, given)]
        return self.names

    def matrix(self, blocks=None):
        blocks = np.arange(self.depth) // self.block if blocks is None else blocks
        steps = self.fields[:, : self.depth] - self.origins.astype(np.float64)[:, blocks]
        return steps * self.scales.astype(np.float64)[:, blocks]

    def product(self, x, *more):
        given = {"K": self.depth, "N": self.columns, "bits": self.bits, "block_size": self.block}
        level = 4 if self.int8 else 0
        return self.g.microsoft(
            "MatMulNBits", x, *self.operands(), *more, accuracy_level=level, **given
        )

    def gather(self, indices):
        data, scales, zeros = self.operands()
        rows = self.g.Reshape(data, [self.columns, -1])
        given = {"bits": self.bits, "block_size": self.block}
        return self.g.microsoft("GatherBlockQuantized", rows, indices, scales, zeros, **given)

    def times(self, x):
        x = quantized(x, min(self.block, 256)) if self.int8 else x.astype(np.float64)
        return x @ self.matrix().T


def returning(g, pairs):
    return g.returns(*(name for name, _ in pairs), known=[y.astype(g.dtype) for _, y in pairs])


def side_by_side(g, layers, rows, dynamic=False):
    """Each layer on an input of its own."""
    pairs = []
    for number, layer in enumerate(layers):
        x = g.normal(rows, layer.depth)
        name = g.input(f"x{number}", x, ["rows", layer.depth] if dynamic else None)
        pairs.append((layer.product(name), layer.times(x)))
    return returning(g, pairs)


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]


# Depth, columns, bits, block and zero points.
FORMS = [
    (64, 32, 4, 32, "default"),
    (70, 37, 4, 16, "packed"),
    (300, 19, 4, 128, "float"),
    (48, 5, 2, 16, "packed"),
    (100, 17, 8, 64, "packed"),
    (600, 1, 2, 512, "default"),
]


@pytest.mark.parametrize("int8", [False, True])
def test_any_number_of_rows_in_one_compilation(int8):
    g = Graph()
    layers = [Layer(g, *form, int8) for form in FORMS[:2]]
    model = check(side_by_side(g, layers, 3, dynamic=True))
    for rows in (0, 1, 2, 4, 5, 7, 67, 263):
        inputs = [g.normal(rows, layer.depth) for layer in layers]
        expected = [each.times(x).astype(g.dtype) for each, x in zip(layers, inputs, strict=True)]
        assert_close(model.run(dict(zip(g.feeds, inputs, strict=True))), expected)


@pytest.mark.parametrize(
    "cpu, rows, int8",
    [("native", 1, True), ("native", 11, False), ("x86-64-v3", 7, True), ("x86-64", 5, True)],
)
def test_every_form(cpu, rows, int8):
    g = Graph()
    model = check(side_by_side(g, [Layer(g, *form, int8) for form in FORMS], rows), cpu=cpu)
    assert kinds(model) == ["dense"] * len(FORMS)


@pytest.mark.parametrize("cpu", ["alderlake", "znver4"])
def test_the_layouts_of_cpus_with_vnni(cpu, tmp_path):
    g = Graph()
    side_by_side(g, [Layer(g, *FORMS[form], True) for form in (1, 4)], 6)
    model, tiled = compile_as(cpu, g.save(tmp_path))
    assert "vpdpbusd" in tiled
    assert_close(model.run(g.feeds), g.expected())


@pytest.mark.parametrize("options", [{"vectorize": False}, {"offload": "all"}], ids=str)
def test_other_lowerings(options):
    g = Graph()
    check(side_by_side(g, [Layer(g, *form) for form in FORMS[:2]], 3), **options)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats(dtype):
    g = Graph(dtype=dtype)
    layers = [Layer(g, *FORMS[0], True), Layer(g, *FORMS[0]), Layer(g, *FORMS[2])]
    check(side_by_side(g, layers, 2))


def test_onnxruntime_agrees():
    g = Graph()
    forms = [(*FORMS[0], True), (*FORMS[1], True), *FORMS[1:3], (64, 9, 8, 32), (64, 9, 2, 32)]
    side_by_side(g, [Layer(g, *form) for form in forms], 2)
    assert_close(run_onnxruntime(g.model(), g.feeds), g.expected())


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_largest_sums_of_a_block_are_exact(bits):
    g = Graph()
    layer = Layer(g, 256, 16, bits, 256, "packed", int8=True)
    layer.fields[:], layer.scales[:] = 2**bits - 1, 1
    x = np.full((2, 256), [[127], [-127]], np.float32)
    model = check(returning(g, [(layer.product(g.input("x", x)), layer.times(x))]))
    np.testing.assert_array_equal(model.run(g.feeds)[0], x.astype(np.float64) @ layer.matrix().T)


@pytest.mark.parametrize(
    "edit",
    [
        ("tile = [4, 16]", "tile = [3, 8], unpack_panels = true"),
        ("task_rows = 64", "task_rows = 5, task_panels = 2, sum_block = 1"),
        ("word_block = 4", "word_block = 3"),
    ],
    ids=str,
)
def test_an_edited_strategy(edit, tmp_path):
    g = Graph()
    side_by_side(g, [Layer(g, 300, 40, 4, 64, "packed", True)], 11, dynamic=True)
    imported = subprocess.check_output([BIN / "fuse-translate", "--import-onnx", g.save(tmp_path)])
    pipeline = "--fuse-transformer-pipeline=stop-after=strategy cpu=x86-64-v3"
    plan = subprocess.check_output([BIN / "fuse-opt", pipeline], input=imported).decode()
    assert edit[0] in plan
    assert_close(fuse_mlir.compile(plan.replace(*edit).encode()).run(g.feeds), g.expected())


def test_zeros_and_nan_stay_in_their_rows():
    g = Graph()
    layer, x = Layer(g, 64, 16, int8=True), g.normal(4, 64)
    x[0], x[1, :32], x[2, 40] = 0, 0, np.nan
    check(returning(g, [(layer.product(g.input("x", x)), layer.times(x))]))


def test_precision_int8_quantizes_what_the_file_does_not():
    g = Graph()
    layer, x = Layer(g, 64, 16), g.normal(3, 64)
    expected = quantized(x, 32) @ layer.matrix().T
    check(returning(g, [(layer.product(g.input("x", x)), expected)]), precision="int8")


def test_a_long_sum_is_compensated():
    g = Graph()
    layer = Layer(g, 16 * 20_000, 1, block=16)
    layer.fields[:], layer.scales[:] = 9, 0.1
    x = np.ones((1, layer.depth), np.float32)
    model = check(returning(g, [(layer.product(g.input("x", x)), layer.times(x))]))
    np.testing.assert_allclose(model.run(g.feeds)[0], layer.times(x), rtol=1e-5)


def test_siblings_share_a_kernel_with_their_epilogue():
    g = Graph()
    gate, up, other = Layer(g, 64, 40, int8=True), Layer(g, 64, 40, int8=True), Layer(g, 64, 40, 8)
    x, bias = g.normal(2, 3, 64), g.normal(40)
    name = g.input("x", x, ["batch", "length", 64])
    gated = g.Mul(g.Relu(gate.product(name, "", bias)), up.product(name))
    expected = np.maximum(gate.times(x) + bias, 0) * up.times(x)
    model = check(returning(g, [(gated, expected), (other.product(name), other.times(x))]))
    assert kinds(model) == ["dense", "dense"]


def test_heads_and_slices_are_addressed_in_the_blocks():
    g = Graph()
    layer, x = Layer(g, 64, 96, zeros="packed", int8=True), g.normal(3, 2, 40)
    merged = g.Reshape(g.Transpose(g.input("x", x[..., :32].copy()), perm=[0, 2, 1]), [3, 64])
    y = layer.times(x[..., :32].transpose(0, 2, 1).reshape(3, 64))
    first, second = g.Split(layer.product(merged), [32, 64], axis=1, results=2)
    heads = g.Transpose(g.Reshape(second, [3, 4, 16]), perm=[1, 0, 2])
    wide = g.normal(3, 100)
    part = layer.product(g.Slice(g.input("wide", wide), [5], [69], [1]))
    expected = y[:, :32], y[:, 32:].reshape(3, 4, 16).swapaxes(0, 1), layer.times(wide[:, 5:69])
    model = check(returning(g, [*zip((first, heads, part), expected, strict=True)]))
    assert model.report()["weights_bytes"] < 2 * 64 * 96


@pytest.mark.parametrize("interleaved", [0, 1])
def test_a_rotary_embedding_joins_the_epilogue(interleaved):
    g = Graph(opset=23)
    layer, x = Layer(g, 256, 96, int8=True), g.input("x", g.normal(1, 5, 256), [1, "length", 256])
    cos, sin = (g.input(name, g.normal(1, 5, 16), [1, "length", 16]) for name in ("cos", "sin"))
    rotated = g.RotaryEmbedding(layer.product(x), cos, sin, num_heads=3, interleaved=interleaved)
    model = check(g.returns(rotated))
    assert kinds(model)[-1] == "dense"
    assert model.report()["weights_bytes"] < 256 * 96


@pytest.mark.parametrize("zeros", ["float", "packed"])
def test_groups_in_any_order(zeros):
    g = Graph()
    layer, x = Layer(g, 64, 9, zeros=zeros), g.normal(2, 64)
    groups = g.rng.permutation(64).astype(np.int32) // 32
    check(returning(g, [(layer.product(g.input("x", x), groups), x @ layer.matrix(groups).T)]))
    if zeros != "packed":  # With groups, ONNX Runtime ignores those.
        assert_close(run_onnxruntime(g.model(), g.feeds), g.expected())


def test_weights_that_are_inputs():
    g = Graph()
    layer, x = Layer(g, 40, 9), g.normal(2, 40)
    layer.operands()[0] = g.input("w", pack(layer.fields, 4).reshape(9, 2, 16))
    check(returning(g, [(layer.product(g.input("x", x)), layer.times(x))]))


@pytest.mark.parametrize("zeros", ["default", "packed"])
def test_tied_embeddings_are_held_once_and_narrow(zeros):
    g = Graph()
    layer, ids = Layer(g, 256, 1000, zeros=zeros), np.array([[0, 999, -1, 17, 1000, -1001]])
    rows = layer.gather(g.input("ids", ids, ["batch", "length"]))
    expected = np.where((np.abs(ids) < 1000)[..., None], layer.matrix()[ids % 1000], 0)
    model = check(returning(g, [(rows, expected), (layer.product(rows), layer.times(expected))]))
    assert model.report()["weights_bytes"] < 0.7 * 256 * 1000
    assert_close(run_onnxruntime(g.model(), g.feeds), g.expected())


def narrow_integers(g, *shape, dtype):
    limits = ml_dtypes.iinfo(dtype)
    return g.integers(*shape, low=limits.min, high=limits.max + 1, dtype=dtype)


NARROW = [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8]


@pytest.mark.parametrize("dtype", NARROW[:2])
def test_inputs_and_outputs_of_4_bits(dtype):
    g = Graph(opset=21)
    x, wide = narrow_integers(g, 5, 19, dtype=dtype), np.arange(-20, 21, dtype=np.int32)
    name = g.input("x", x, ["rows", 19])
    code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    outputs = g.Cast(name, to=1), g.Transpose(name), g.Cast(g.input("wide", wide), to=code)
    check(g.returns(*outputs, known=[x.astype(np.float32), x.T, wide.astype(dtype)]))


@pytest.mark.parametrize("dtype", NARROW[:2])
def test_gathers_of_4_bit_types(dtype):
    g = Graph(opset=21)
    outputs, ids = [], g.input("ids", np.array([2, 0, -1]))
    for shape, axis, gathered, has_zeros in [
        ((5, 40), 1, 0, True),
        ((5, 33), 1, 0, False),
        ((40, 6), 0, 1, True),
        ((3, 20, 4), 1, 2, False),
    ]:
        blocks = [-(-size // 16) if each == axis else size for each, size in enumerate(shape)]
        zeros = narrow_integers(g, *blocks, dtype=dtype) if has_zeros else ""
        operands = narrow_integers(g, *shape, dtype=dtype), ids, g.normal(*blocks), zeros
        given = {"block_size": 16, "quantize_axis": axis, "gather_axis": gathered}
        outputs.append(g.microsoft("GatherBlockQuantized", *operands, **given))
    check(g.returns(*outputs))


@pytest.mark.parametrize("dtype", NARROW)
def test_blocked_dequantize_linear_stays_narrow(dtype, tmp_path):
    g = Graph(opset=21)
    x, outputs = g.input("x", g.normal(3, 200)), []
    for axis, block, has_zeros in [(0, 32, True), (1, 48, False)]:
        shape, blocks = ([size, 64][:: 1 - 2 * axis] for size in (200, -(-200 // block)))
        zeros = narrow_integers(g, *blocks, dtype=dtype) if has_zeros else ""
        operands = narrow_integers(g, *shape, dtype=dtype), g.normal(*blocks), zeros
        weights = g.DequantizeLinear(*operands, axis=axis, block_size=block)
        outputs.append(g.Gemm(x, weights, transB=axis))
    model = fuse_mlir.compile(g.returns(*outputs).save(tmp_path))
    assert_close(model.run(g.feeds), g.expected())
    assert model.report()["weights_bytes"] < 2 * 200 * 64 * (ml_dtypes.iinfo(dtype).bits + 3) / 8


def test_a_matrix_that_others_read_too():
    g = Graph(opset=21)
    integers = narrow_integers(g, 32, 6, dtype=ml_dtypes.int4)
    weights = g.DequantizeLinear(integers, g.normal(2, 6), axis=0, block_size=16)
    check(g.returns(g.MatMul(g.input("x", g.normal(2, 32)), weights), weights))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bits": 3}, "'bits' must be 2, 4 or 8, not 3"),
        ({"block_size": 24}, "'block_size' must be a power of two from 16, not 24"),
        ({"N": 17}, "number of elements in B differ: 512 and 544"),
        ({"K": 63}, "the sizes to sum over differ: 64 and 63"),
        ({"weight_prepacked": 1}, "packed for a GPU"),
    ],
)
def test_refusals(change, message):
    g = Graph()
    model = side_by_side(g, [Layer(g, 64, 16)], 1).model()
    (node,) = model.graph.node
    given = {each.name: each.i for each in node.attribute} | change
    del node.attribute[:]
    node.attribute.extend(onnx.helper.make_attribute(*each) for each in given.items())
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(model)
