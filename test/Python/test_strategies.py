"""An edited strategy gives the graph's results, or is refused by name."""

import functools
import os
import random
import re
import subprocess

import numpy as np
import pytest
from test_quantization import integer_product

import fuse_mlir
from cases.check import assert_close
from cases.graph import Catalog, Graph
from cases.programs import BIN

SEEDS = range(*map(int, os.environ.get("FUSE_STRATEGY_SEEDS", "0:3").split(":")))
GRAPHS = Catalog()


@GRAPHS.add()
def dense(g):
    product = g.MatMul(g.input("x", g.normal(23, 70), ["rows", 70]), g.normal(70, 37))
    return g.returns(g.Relu(g.Add(product, g.normal(37))))


@GRAPHS.add()
def batched(g):
    lhs = g.input("a", g.normal(3, 11, 19), [3, 11, "depth"])
    return g.returns(g.MatMul(lhs, g.input("b", g.normal(3, 19, 21), [3, "depth", 21])))


@GRAPHS.add()
def convolution(g):
    image = g.input("x", g.normal(2, 5, 9, 11), ["batch", 5, 9, 11])
    return g.returns(g.Conv(image, g.normal(7, 5, 3, 2), g.normal(7), pads=[1, 0, 1, 1]))


@GRAPHS.add()
def pooling(g):
    image = g.input("x", g.normal(2, 5, 9, 19))
    return g.returns(g.MaxPool(image, kernel_shape=[2, 3], strides=[1, 2], pads=[0, 1, 0, 1]))


@GRAPHS.add()
def norm(g):
    x = g.input("x", g.normal(13, 45), ["rows", 45])
    return g.returns(g.LayerNormalization(x, g.normal(45), g.normal(45)))


@GRAPHS.add()
def reduction(g):
    x = g.input("x", g.normal(11, 37, 9), [11, "length", 9])
    return g.returns(g.Tanh(g.ReduceSum(x, [1], keepdims=0)), g.ArgMax(x, axis=2))


@GRAPHS.add()
def transposition(g):
    x = g.input("x", g.normal(21, 35), [21, "columns"])
    return g.returns(g.Add(g.Transpose(x), g.normal(21)))


@GRAPHS.add()
def gather(g):
    indices = g.input("ids", g.integers(9, low=-20, high=20), ["count"])
    return g.returns(g.Gather(g.normal(20, 27), indices))


@GRAPHS.add()
def running_sum(g):
    return g.returns(g.CumSum(g.input("x", g.normal(5, 13, 21), ["n", 13, 21]), np.int64(1)))


GRAPHS["bytes"] = lambda: integer_product(np.uint8, np.int8, 13, 67, 37, rows="rows")


@functools.cache
def planned(name):
    graph = GRAPHS[name]()
    text = subprocess.check_output(
        [BIN / "fuse-translate", "--import-onnx"], input=graph.model().SerializeToString()
    )
    pipeline = "--fuse-transformer-pipeline=stop-after=strategy offload=none"
    text = subprocess.check_output([BIN / "fuse-opt", pipeline], input=text)
    return graph, graph.expected(), text.decode()


def with_parameter(text, owner, name, value):
    """Sets a parameter of each `owner<...>` to `value(what follows the bracket)`."""

    def edit(line):
        pieces = line[0].split(f"{owner}<")
        for i, piece in enumerate(pieces[1:], 1):
            rest = re.sub(rf"(, |^){name} = (\[[^]]*\]|\w+)", "", piece, count=1)
            pieces[i] = f"{name} = {value(piece)}, {rest.removeprefix(', ')}"
        return f"{owner}<".join(pieces)

    return re.sub(rf".*{owner}<.*", edit, text)


def edit_randomly(text, rng):
    def pick(*values):
        return lambda _: rng.choice(values)

    def count_loops(piece):
        return re.search(r"tasks = \[([^]]*)\]", piece)[1].count(",") + 1

    def tasks(piece):
        old = re.search(r"tasks = \[([^]]*)\]", piece)[1].split(", ")
        return [rng.choice([0, 1, 3, 7]) if size != "0" else 0 for size in old]

    def vector(piece):
        sizes = [1] * count_loops(piece)
        for _ in range(rng.choice([1, 1, 1, 2])):
            sizes[rng.randrange(len(sizes))] = rng.choice([2, 4, 16])
        return sizes

    edits = {
        "map_strategy": {"tasks": tasks, "vector": vector},
        "reduction_strategy": {
            "tasks": tasks,
            "vector": vector,
            "accumulators": pick(1, 1, 4),
            "sum_block": pick(0, 1, 3),
        },
        "product_strategy": {
            "tile": lambda _: [rng.choice([3, 4, 8]), rng.choice([16, 32])],
            "lower_tiles": pick([], [1], [2], [2, 1]),
            "task_rows": pick(1, 5, 8, 100),
            "depth_block": pick(0, 1, 5, 16),
            "sum_block": pick(0, 0, 3),
        },
        "inner_loop = ": {"block": pick(0, 0, 1, 7), "unroll": pick(1, 2, 3)},
        "line_strategy": {"outer": pick(1, 2, 9), "inner": pick(1, 5, 64), "vector": pick(0, 1, 4)},
    }
    choices = [(owner, *edit) for owner in edits if owner in text for edit in edits[owner].items()]
    for choice in rng.sample(choices, min(3, len(choices) - 1)):
        text = with_parameter(text, *choice)
    return text


@pytest.mark.parametrize("name", GRAPHS)
def test_random_edits(name):
    graph, expected, text = planned(name)
    rng = random.Random(f"{name} {SEEDS.start}")
    applied = 0
    for _ in range(20 * len(SEEDS)):
        edited = edit_randomly(text, rng)
        try:
            model = fuse_mlir.compile(edited.encode())
        except fuse_mlir.Error as error:
            assert re.search(r"has a strategy that|: '\w+' (must|may|is for)", str(error))
            continue
        assert_close(model.run(graph.feeds), expected)
        applied += edited != text
        if applied == len(SEEDS):
            return
    pytest.fail("nearly all edits were refused")


def run_with(name, *replacements):
    graph, expected, text = planned(name)
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text)
        assert count > 0, pattern
    assert_close(fuse_mlir.compile(text.encode()).run(graph.feeds), expected)


MICRO_KERNEL = r'micro_kernel = <"\w+", [^>]*-> \w+>'


@pytest.mark.parametrize(
    ("name", "shape", "lhs", "rhs", "total"),
    [
        ("dense", "2, 4, 1", "f32", "f32", "f32"),
        ("bytes", "2, 2, 8", "ui8", "i8", "i32"),
        ("bytes", "2, 4, 4", "i8", "i8", "i32"),
        ("bytes", "1, 4, 4", "i16", "i16", "i32"),
    ],
)
def test_micro_kernels_of_any_shape(name, shape, lhs, rhs, total):
    run_with(
        name,
        (MICRO_KERNEL, f'micro_kernel = <"multiply_add", [{shape}], {lhs} * {rhs} -> {total}>'),
        (r"lhs = <(\w+) \w+", rf"lhs = <\1 {lhs}"),
        (r"tile = \[\d+", "tile = [6"),
        (r"lower_tiles = \[[^]]*\]", "lower_tiles = [3, 1]"),
    )


@pytest.mark.parametrize("layout", ["in_place f32", "copied f32", "copied f32, vector = [1, 4, 4]"])
def test_layouts(layout):
    run_with(
        "dense",
        ("<packed f32>", f"<{layout}>"),
        (r", prefetch_weights = <[^>]*>", ""),
        ("lhs = <in_place f32>", "lhs = <copied f32, vector = [1, 1, 8]>"),
    )


@pytest.mark.parametrize("name", ["dense", "convolution", "norm", "gather"])
def test_scalar_loops_among_vectors(name):
    run_with(name, (r"ftensor.strategy = #\w+", "ftensor.strategy = #ftensor.scalar_strategy"))


@pytest.mark.parametrize("quantized", [False, True])
def test_each_side_of_a_bound(quantized):
    """The rows are a product of two sizes. A quantizer has the kernel gather a range too."""

    def build(batch, length):
        g = Graph()
        weights, bias = g.normal(600, 37), g.normal(37)
        x = g.input("x", g.normal(batch, length, 600), ["batch", "length", 600])
        y = g.Add(g.MatMul(x, weights), bias)
        return g.returns(y, *([g.DynamicQuantizeLinear(y, results=3)[1]] if quantized else []))

    model = fuse_mlir.compile(build(2, 3).model(), offload="none")
    for shape in [(1, 1), (1, 3), (1, 16), (1, 17), (3, 21), (8, 8), (5, 13), (2, 150)]:
        graph = build(*shape)
        assert_close(model.run(graph.feeds), graph.expected())


def test_variants_of_different_kinds():
    graph, _, text = planned("norm")
    chosen = re.search(r"#reduction_strategy = (.*)", text)[1]
    others = (
        "#ftensor.scalar_strategy, #ftensor.reduction_strategy<tasks = [8, 0], vector = [4, 1]>"
    )
    variants = f"#ftensor.variants<loop = 0, up_to = [2, 9], strategies = [{others}, {chosen}]>"
    model = fuse_mlir.compile(text.replace(chosen, variants).encode())
    x = graph.feeds["x"]
    for rows in (0, 2, 3, 9, 10):
        assert_close(model.run({"x": x[:rows]}), [graph.expected()[0][:rows]])


def test_a_missing_instruction_is_refused():
    with pytest.raises(fuse_mlir.Error, match=r"\"smmla\".* which the CPU '.*' lacks"):
        run_with("bytes", (r'micro_kernel = <"\w+"', 'micro_kernel = <"smmla"'))
