"""The bundled encoder layer compiles once and runs at any batch and length."""

import math
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close

EXAMPLE = Path(__file__).parents[2] / "examples" / "encoder_layer.mlir"


@pytest.fixture(scope="module")
def model():
    return fuse_mlir.compile(EXAMPLE)


def make_feeds(model, batch, length):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.standard_normal((batch, length, 384), np.float32)}
    for port in model.inputs[1:]:
        scale = port.shape[0] ** -0.5 if len(port.shape) == 2 else 1
        feeds[port.name] = rng.standard_normal(port.shape, np.float32) * scale
    return feeds


def reference(feeds):
    given = {name: value.astype(np.float64) for name, value in feeds.items()}
    x = given["x"]

    def dense(name, x):
        return x @ given[f"{name}_weights"] + given[f"{name}_bias"]

    def norm(name, x):
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return unit * given[f"{name}_scale"] + given[f"{name}_shift"]

    query, key, value = (
        dense(name, x).reshape(*x.shape[:2], 12, 32).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    weights = np.exp(query @ key.swapaxes(2, 3) / math.sqrt(32))
    context = weights / weights.sum(-1, keepdims=True) @ value
    middle = norm("norm1", dense("out", context.swapaxes(1, 2).reshape(x.shape)) + x)
    up = dense("up", middle)
    gelu = up * (1 + np.vectorize(math.erf, "d")(up / math.sqrt(2))) / 2
    return norm("norm2", dense("down", gelu) + middle).astype(np.float32)


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (3, 37), (8, 128), (0, 5), (2, 0)])
def test_matches_numpy(model, batch, length):
    feeds = make_feeds(model, batch, length)
    assert_close(model.run(feeds), [reference(feeds)])


def test_has_the_kernels_of_fixed_shapes(model):
    text = EXAMPLE.read_text().replace("[%batch, %length,", "[3, 37,")
    text = text.replace("<?x", "<3x").replace("?", "37")
    fixed = fuse_mlir.compile(text.encode())
    assert fixed.inputs[0].shape == (3, 37, 384)

    def kernels(model):
        return [(kernel["kind"], kernel["nodes"]) for kernel in model.report()["kernels"]]

    assert kernels(model) == kernels(fixed)
    kinds = [kind for kind, _ in kernels(model)]
    assert kinds.count("layer_norm") == 2
    assert not {"copy", "elementwise", "reduce"} & set(kinds)
    feeds = make_feeds(model, 3, 37)
    assert_close(fixed.run(feeds), [reference(feeds)])


def test_reports_the_workspace_of_the_latest_call(model):
    sizes = []
    for length in (64, 1):
        model.run(make_feeds(model, 1, length))
        sizes.append(model.report()["workspace_bytes"])
    assert sizes[0] > sizes[1] > 0
