"""Without VNNI, products of bytes are summed in 16 bits where the weights allow it, exactly."""

import platform
import re
import subprocess

import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph
from cases.programs import BIN
from cases.retarget import compile_as

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")

STRATEGY = """#ftensor.product_strategy<tile = [4, 16], lower_tiles = [3, 1], task_rows = 8, {more}
  lhs = <copied ui8>, rhs = [<packed i8>], inner_loop = <block = {block},
  micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>>>"""


def lower(source, stage):
    pipeline = f"--fuse-transformer-pipeline=cpu=x86-64-v3 offload=none stop-after={stage}"
    return subprocess.check_output([BIN / "fuse-opt", pipeline], input=source, text=True)


def planned(path):
    imported = subprocess.check_output([BIN / "fuse-translate", "--import-onnx", path], text=True)
    return lower(imported, "strategy")


def with_block(plan, block, more=""):
    edited, count = re.subn(
        r"(?m)^(#product_strategy\d* = ).*",
        lambda match: match[1] + STRATEGY.format(block=block, more=more),
        plan,
    )
    assert count > 0
    return edited


def blocks_of(text):
    """Of the loops with `vpmaddubsw`."""
    return {int(each) for each in re.findall(r'"vpmaddubsw"[^>]*-> i32>, block = (\d+)', text)}


def trained(depth, columns, spread, seed=0):
    """As a scale for the whole tensor leaves weights: small, but for a column and a few others."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, spread, (depth, columns))
    weights[: depth // 16, columns // 2] *= 8
    weights.flat[rng.integers(weights.size, size=4)] = 127, -128, 127, -128
    weights[np.arange(4) * (depth // 4), -1] = -128, -128, 127, 127
    return weights.round().clip(-128, 127).astype(np.int8)


def hardest_rows(weights, count, dtype=np.uint8):
    """Rows that take the sums of one column each to their extremes, then random ones."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.random.default_rng(1).integers(low, high + 1, (count, len(weights)))
    columns = weights.T[[-1, weights.shape[1] // 2]]
    chosen = np.vstack([np.ones_like(columns[0]), columns > 0, columns < 0])[:count]
    x[: len(chosen)] = np.where(chosen, high, low)
    return x.astype(dtype)


def product(x, weights, rows=None):
    g = Graph()
    y = g.MatMulInteger(g.input("x", x, (rows or len(x), len(weights))), weights)
    return g.returns(y, known=[x.astype(np.int32) @ weights.astype(np.int32)])


def run(graph, tmp_path, cpu="x86-64-v3"):
    model, tiled = compile_as(cpu, graph.save(tmp_path))
    assert_close(model.run(graph.feeds), graph.expected())
    return model, tiled


def at_the_bound(block, total, depth=64):
    """Column `c` has weights that add up to `total` in one half of each block's groups."""
    weights = np.zeros((4, depth // 4 // block, block, 32), np.int64)
    rng = np.random.default_rng(block)
    for column in range(32):
        parts = 1 + rng.multinomial(abs(total) - 2 * block, [0.5 / block] * 2 * block)
        weights[column % 2 * 2 :][:2, ..., column] = np.sign(total) * parts.reshape(2, 1, block)
    return weights.reshape(depth, 32).astype(np.int8)


@pytest.mark.parametrize("block", [1, 2, 4, 8])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_bound_is_met_and_missed_by_one(block, sign, tmp_path):
    for total, chosen in ((128, {block}), (129, {block // 2} - {0})):
        weights = at_the_bound(block, sign * total)
        graph = product(hardest_rows(weights, 8), weights)
        plan = planned(graph.save(tmp_path))
        assert blocks_of(plan) == chosen
        model = fuse_mlir.compile(with_block(plan, block).encode())
        assert_close(model.run(graph.feeds), graph.expected())


@pytest.mark.parametrize(
    ("block", "more"),
    [(1, ""), (3, "depth_block = 6,"), (8, "depth_block = 8, task_panels = 2,"), (16, "")],
)
def test_any_weights_are_exact_in_any_block(block, more, tmp_path):
    rng = np.random.default_rng(block)
    weights = rng.choice([-128, -127, 0, 1, 127], (83, 53)).astype(np.int8)
    weights[:, :3] = -128, -127, 127
    weights[:, 16:32] = trained(83, 16, 9)
    graph = product(hardest_rows(weights, 16), weights, rows="rows")
    plan = planned(graph.save(tmp_path))
    assert '"vpmaddwd"' in plan and not blocks_of(plan)
    model = fuse_mlir.compile(with_block(plan, block, more).encode())
    for rows in (16, 7, 1):
        assert_close(model.run({"x": graph.feeds["x"][:rows]}), [graph.expected()[0][:rows]])


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "spread", "block"),
    [
        (13, 259, 70, 2, 8),
        (130, 256, 48, 11, 4),
        (12, 1027, 128, 18, 2),
        (40, 2500, 19, 2, 8),
        (9, 301, 5, 2, 8),
        (1, 512, 256, 2, 8),
    ],
)
def test_trained_weights(rows, depth, columns, spread, block, tmp_path):
    weights = trained(depth, columns, spread)
    _, tiled = run(product(hardest_rows(weights, rows), weights), tmp_path)
    assert max(blocks_of(tiled)) == block


@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v4"])
def test_other_widths(cpu, tmp_path):
    weights = trained(259, 150, 3)
    assert blocks_of(run(product(hardest_rows(weights, 11), weights), tmp_path, cpu)[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_zero_points_and_dynamic_rows(dtype, tmp_path):
    g = Graph()
    weights = trained(262, 250, 10)
    x, zero, zeros = hardest_rows(weights, 300, dtype), dtype(113), g.bytes(250, dtype=np.int8)
    y = g.MatMulInteger(g.input("x", x, ("rows", 262)), weights, g.input("zero", zero), zeros)
    exact = (x.astype(np.int32) - 113) @ (weights.astype(np.int32) - zeros)
    model, tiled = run(g.returns(y, known=[exact]), tmp_path)
    assert blocks_of(tiled)
    for rows in (0, 1, 2, 7, 16, 17):
        assert_close(model.run({**g.feeds, "x": x[:rows]}), [exact[:rows]])


def test_siblings_on_parts_of_one_matrix_with_heads(tmp_path):
    g = Graph()
    weights = trained(128, 240, 4)
    rows = hardest_rows(weights, 14).reshape(2, 7, 128)
    x, stored = g.input("x", rows), np.ascontiguousarray(weights.T)
    outputs, known = [], []
    for start in (0, 120):
        part = g.Slice(stored, np.int64([start]), np.int64([start + 120]), np.int64([0]))
        heads = g.Reshape(g.MatMulInteger(x, g.Transpose(part)), np.int64([2, 7, 3, 40]))
        outputs.append(g.Transpose(heads, perm=[0, 2, 1, 3]))
        exact = rows.astype(np.int32) @ weights[:, start : start + 120].astype(np.int32)
        known.append(exact.reshape(2, 7, 3, 40).transpose(0, 2, 1, 3))
    assert blocks_of(run(g.returns(*outputs, known=known), tmp_path)[1])


def test_layers_with_different_outliers_share_a_function(tmp_path):
    g = Graph()
    matrices = [trained(256, 64, 2, seed) for seed in range(2)] + [np.zeros((256, 64), np.int8)]
    x = hardest_rows(matrices[0], 20)
    outputs = [g.MatMulInteger(g.input(f"x{i}", x), each) for i, each in enumerate(matrices)]
    g.returns(*outputs, known=[x.astype(np.int32) @ each.astype(np.int32) for each in matrices])
    run(g, tmp_path)
    assert lower(planned(g.save(tmp_path)), "linalg").count("ftensor.sparse_panels") == 1


@pytest.mark.parametrize("stage", ["strategy", "linalg"])
def test_weights_in_a_file_that_has_changed(stage, tmp_path):
    weights = trained(256, 64, 2)
    path, data = tmp_path / "model.onnx", tmp_path / "weights.bin"
    model = product(hardest_rows(weights, 8), weights).model()
    onnx.save(model, path, save_as_external_data=True, location=data.name)
    source = planned(path)
    if stage == "strategy":
        source = re.sub(r"(, )?ftensor.strategy = #\w+", "", source)
    data.write_bytes(b"\x7f" * weights.size)
    failed = subprocess.run(
        [BIN / "fuse-opt", "--fuse-select-strategy", "--fuse-tensor-to-linalg"],
        input=source,
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1
    assert "weights.bin': it has changed since the model was imported" in failed.stderr


def test_a_strategy_needs_a_block(tmp_path):
    weights = trained(64, 32, 2)
    plan = planned(product(hardest_rows(weights, 8), weights).save(tmp_path))
    with pytest.raises(fuse_mlir.Error, match="give its loop a 'block'"):
        fuse_mlir.compile(with_block(plan, 0).encode())


def test_layers_of_one_shape_choose_together(tmp_path):
    g = Graph()
    matrices = [trained(256, 64, spread) for spread in (2, 11, 11, 60)]
    x = hardest_rows(matrices[0], 8)
    outputs = [g.MatMulInteger(g.input(f"x{i}", x), each) for i, each in enumerate(matrices)]
    plan = planned(g.returns(*outputs).save(tmp_path))
    assert blocks_of(plan) == {4} and '"vpmaddwd"' in plan
