"""Code for Arm gives right values in QEMU. scripts/test-aarch64 runs all, and others a share."""

import os
import platform
import shutil
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import test_models
import test_padding
from decoders import rename
from emulation import (
    ENVIRONMENT,
    INPUTS,
    TARGET,
    EmulatedModel,
    build_runner,
    cross_compile,
    emulate,
)
from test_blocked_weights import FORMS, Layer, returning, side_by_side

import fuse_mlir
from cases.check import assert_close
from cases.encoders import Encoder
from cases.feeds import random_feeds
from cases.graph import Graph
from cases.programs import BIN
from cases.traps import TRAPS
from cases.workloads import WORKLOADS, workload

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it cross-compiles")
N1, V1 = "neoverse-n1", "neoverse-v1"
RUNS_ALL = os.environ.get("FUSE_TEST_AARCH64") == "all"


def cases(names, *share, cpus=(N1, V1)):
    """Each of `names` on each CPU, or only the pairs in `share`."""
    pairs = [(name, cpu) for name in names for cpu in cpus]
    assert set(share) <= set(pairs)
    return pytest.mark.parametrize("name, cpu", pairs if RUNS_ALL else share)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return build_runner(tmp_path_factory.mktemp("runner"))


@pytest.fixture
def check(runner, tmp_path):
    def check(graph, cpu, **options):
        onnx.save(graph.model(), tmp_path / "model.onnx")
        model = EmulatedModel(tmp_path / "model.onnx", runner, cpu, **options)
        assert_close(model.run(graph.feeds), graph.expected())
        assert graph.kernels is None or model.kinds == list(graph.kernels)
        return model

    return check


@cases(
    WORKLOADS,
    ("dense_gelu_f16", N1),
    ("attention_8x128", V1),
    ("layer_norm_784x128", "generic"),
    cpus=(N1, V1, "generic"),
)
def test_workload(name, cpu, check):
    check(workload(name, small=True), cpu)


@cases(TRAPS, ("int8_extremes_do_not_saturate", N1), ("int8_extremes_do_not_saturate", V1))
def test_trap(name, cpu, check):
    check(TRAPS[name](), cpu)


@cases(test_models.EXPORTS, ("resnet.dynamo", N1))
def test_architecture(name, cpu, runner, tmp_path):
    model = EmulatedModel(
        shutil.copyfile(test_models.EXPORTS[name], tmp_path / "model.onnx"), runner, cpu
    )
    for sizes in test_models.SIZES[:3]:
        feeds = random_feeds(model.inputs, **sizes)
        assert_close(model.run(feeds), test_models.expected(name, feeds))


PADDED = {
    "mean": (Encoder(layers=1), "keep"),
    "relative": (Encoder(mask="inverted", pooling="max", bias="relative", layers=1), "keep"),
    "causal": (Encoder(mask="ids", pooling="last", bias="causal"), "keep"),
    "zero": (Encoder(pooling="none"), "zero"),
}


@cases(PADDED, ("mean", N1))
def test_padding_is_skipped(name, cpu, runner, tmp_path):
    encoder, padding = PADDED[name]
    graph = encoder.build()
    model = EmulatedModel(graph.save(tmp_path), runner, cpu, padding=padding)
    assert model.report["padding"]["skipped"]
    masks = test_padding.batches([(7, 37), (1, 1), (6, 2)])
    test_padding.compare(model, graph.model(), encoder, masks, padding)


BYTES = {
    ("uint8", "int8"): {N1: "sdot", V1: "usmmla"},
    ("int8", "int8"): {N1: "sdot", V1: "usmmla"},
    ("uint8", "uint8"): {N1: "udot", V1: "ummla"},
    ("int8", "uint8"): {N1: "udot", V1: "ummla"},
}


@cases(map("*".join, BYTES), ("int8*uint8", N1), ("uint8*int8", V1))
def test_bytes_are_exact(name, cpu, check):
    left, right = name.split("*")
    g = Graph()
    x, weights = g.bytes(7, 1101, dtype=left), g.bytes(1101, 37, dtype=right)
    x[:2], weights[:, :2] = [[np.iinfo(left).min], [np.iinfo(left).max]], np.iinfo(right).max
    weights[:, 0] = np.iinfo(right).min
    y = g.MatMulInteger(g.input("x", x, ["rows", 1101]), weights)
    model = check(g.returns(y, known=[x.astype(np.int32) @ weights]), cpu)
    assert f'"{BYTES[left, right][cpu]}"' in model.ir
    for rows in (0, 1, 2, 5, 17, 71):
        x = g.bytes(rows, 1101, dtype=left)
        assert_close(model.run({"x": x}), [x.astype(np.int32) @ weights])


@cases(["int8", "float"], ("int8", N1), ("int8", V1))
def test_blocked_weights(name, cpu, check):
    g = Graph()
    forms = [*FORMS, (64, 20, 8, 32, "default"), (64, 20, 8, 32, "float")]
    layers = [Layer(g, *form, name == "int8") for form in (forms if RUNS_ALL else forms[1:7:5])]
    model = check(side_by_side(g, layers, 7), cpu)
    assert (name == "int8") == ({N1: '"sdot"', V1: '"smmla"'}[cpu] in model.ir)


@cases([2, 4, 8], (8, V1))
def test_the_largest_sums_of_a_block_are_exact(name, cpu, check):
    g = Graph()
    layer = Layer(g, 256, 16, name, 256, "packed", int8=True)
    layer.fields[:8], layer.fields[8:], layer.scales[:] = 2**name - 1, 0, 1
    x = np.full((2, 256), [[127], [-127]], np.float32)
    model = check(returning(g, [(layer.product(g.input("x", x)), layer.times(x))]), cpu)
    np.testing.assert_array_equal(model.run(g.feeds)[0], x.astype(np.float64) @ layer.matrix().T)


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


@cases(["bfmmla", "bfdot"], ("bfmmla", V1), cpus=[V1])
def test_bf16_rounds_only_the_factors(name, cpu, check):
    g, depth = Graph(), {"bfmmla": 68, "bfdot": 70}[name]
    x, weights = g.normal(11, depth), g.normal(depth, 37)
    y = g.MatMul(g.input("x", x, ["rows", depth]), weights)
    expected = (rounded(x) @ rounded(weights)).astype(np.float32)
    assert f'"{name}"' in check(g.returns(y, known=[expected]), cpu, precision="bf16").ir


@cases([67, "keys"], ("keys", V1), cpus=[V1])
def test_attention_in_bf16(name, cpu, runner, tmp_path):
    g = Graph()
    q = g.input("q", g.normal(2, 37, 64, scale=0.2))
    k, v = (g.input(each, g.normal(2, 67, 64), [2, name, 64]) for each in "kv")
    g.returns(g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v))
    model = EmulatedModel(g.save(tmp_path), runner, cpu, precision="bf16")
    assert model.kinds == ["attention"] and '"bfmmla"' in model.ir
    q, k, v = g.feeds.values()
    powers = np.exp(rounded(q) @ rounded(k).swapaxes(1, 2))
    weights = powers / powers.sum(-1, keepdims=True)
    # Rounding a weight and a value moves their product by 2^-7 of it at most.
    assert (np.abs(model.run(g.feeds)[0] - weights @ v) <= 2**-7 * (weights @ np.abs(v))).all()


def test_an_object_checks_the_cpu(check):
    model = check(workload("multiply_add"), V1)
    model.cpu = N1
    with pytest.raises(RuntimeError, match=r"'neoverse-v1' cannot run .* lacks .*sve.*i8mm, bf16"):
        model.run(workload("multiply_add").feeds)


def quantized_decoder(tokens, int8, layers, seed):
    """A Llama in 4 bits as ONNX Runtime GenAI writes it, its logits from float64, and how
    near any activation comes to halfway between two steps of int8."""
    g, depth, hidden, count = Graph(opset=21, seed=seed), 16, 64, len(tokens)
    ids = g.input("input_ids", tokens[None], ["batch", "length"])
    mask = g.input("attention_mask", np.ones((1, count), np.int64), ["batch", "total"])
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1]), [1]), to=onnx.TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), np.int64(1)), to=onnx.TensorProto.INT32)
    angles = np.arange(count)[:, None] * 0.7 ** np.arange(depth // 2)
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    margins = []

    def multiply(layer, x):
        blocks = x[1].reshape(-1, layer.block)
        margins.append(np.abs(127 * blocks / np.abs(blocks).max(-1, keepdims=True) % 1 - 0.5).min())
        return layer.product(x[0]), layer.times(x[1])

    # Each of these takes and returns a value's name with its contents.
    def dense(x, columns):
        layer = Layer(g, x[1].shape[-1], columns, int8=int8)
        layer.scales *= 0.4
        return multiply(layer, x)

    def norm(x):
        gains = 1 + g.normal(hidden, scale=0.1)
        name = g.SimplifiedLayerNormalization(x[0], gains, epsilon=1e-5)
        return name, gains * x[1] / np.sqrt((x[1] ** 2).mean(-1, keepdims=True) + 1e-5)

    def add(x, y):
        return g.Add(x[0], y[0]), x[1] + y[1]

    def attend(number, *parts):
        pasts = [f"past.{number}.{kind}" for kind in ("key", "value")]
        for past in pasts:
            g.input(past, g.normal(1, 2, 0, depth), ["batch", 2, "past", depth])
        operands = (*(name for name, _ in parts), *pasts, last, total, cos, sin)
        name, *presents = g.microsoft(
            "GroupQueryAttention", *operands, results=3, num_heads=4, kv_num_heads=2, do_rotary=1
        )
        names.update(
            {a: b.replace("past", "present") for a, b in zip(presents, pasts, strict=True)}
        )
        q, k, v = (x.reshape(count, -1, depth).swapaxes(0, 1) for _, x in parts)
        q, k = (
            np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)
            for a, b in (np.split(x, 2, -1) for x in (q, k))
        )
        powers = np.tril(np.exp(q @ k.repeat(2, 0).swapaxes(1, 2) / depth**0.5))
        heads = powers / powers.sum(-1, keepdims=True) @ v.repeat(2, 0)
        return name, heads.swapaxes(0, 1).reshape(count, hidden)

    table, names = Layer(g, hidden, 50, int8=int8), {}
    x = table.gather(ids), table.matrix()[tokens]
    for number in range(layers):
        y = norm(x)
        x = add(x, dense(attend(number, *(dense(y, n * depth) for n in (4, 2, 2))), hidden))
        y = norm(x)
        gate, up = dense(y, 96), dense(y, 96)
        gated = g.Mul(g.Mul(gate[0], g.Sigmoid(gate[0])), up[0])
        x = add(x, dense((gated, gate[1] / (1 + np.exp(-gate[1])) * up[1]), hidden))
    name, logits = multiply(table, norm(x))
    names = {name: "logits"} | names
    model = rename(g.returns(*names).model(), names)
    for port in model.graph.output:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, logits.astype(np.float32), min(margins)


@cases(["int8", "float"], ("int8", V1))
def test_a_library_decodes_in_4_bits(name, cpu, tmp_path):
    calls = [9, 1, 2]
    tokens = np.random.default_rng(0).integers(0, 50, sum(calls))
    model, logits, margin = quantized_decoder(tokens, name == "int8", layers=2, seed=95)
    assert name == "float" or margin > 3e-4, "f32 might round otherwise: find another seed"
    onnx.save(model, tmp_path / "model.onnx")
    flags = [f"--target={TARGET}", f"--cpu={cpu}", "--carry=auto"]
    command = [BIN / "fuse-compile", tmp_path / "model.onnx", *flags, "-o", tmp_path]
    subprocess.run(command, env=ENVIRONMENT, check=True)
    linking = ["-I.", "-L.", "-lmodel", "-Wl,-rpath,$ORIGIN", "-o", "run"]
    cross_compile(INPUTS / "run_decoder.c", *linking, folder=tmp_path)

    run = [tmp_path / "run", tmp_path / "model.weights", *map(str, calls)]
    printed = emulate(cpu, *run, given=tokens.tobytes())
    assert_close([np.frombuffer(printed, np.float32).reshape(logits.shape)], [logits])
    with pytest.raises(RuntimeError, match=f"'{cpu}' cannot run on this one, .* dotprod"):
        emulate("generic", *run)
    with pytest.raises(fuse_mlir.Error, match=r"code for aarch64.* cannot run on x86_64"):
        fuse_mlir.load(tmp_path)


def test_the_jit_refuses_another_target():
    with pytest.raises(fuse_mlir.Error, match=r"cannot run on x86_64.*fuse-compile"):
        fuse_mlir.compile(workload("multiply_add").model(), target=TARGET, cpu=N1)
