"""With `precision=bf16`, attention rounds the factors of its products and nothing else."""

import platform

import ml_dtypes
import numpy as np
import pytest

from cases.check import assert_close
from cases.graph import Graph
from cases.retarget import compile_as

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for Zen 4")


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float64)


def compile_attention(folder, queries, keys, depth, transposed):
    g = Graph()
    shapes = {"q": (2, queries, depth), "v": (2, keys, 21), "m": (keys,)}
    shapes["k"] = (2, depth, keys) if transposed else (2, keys, depth)
    q, v, m, k = (
        g.input(name, g.normal(*(3 if isinstance(size, str) else size for size in shape)), shape)
        for name, shape in shapes.items()
    )
    scores = g.Add(g.MatMul(q, k if transposed else g.Transpose(k, perm=[0, 2, 1])), m)
    model, tiled = compile_as(
        "znver4", g.returns(g.MatMul(g.Softmax(scores), v)).save(folder), "precision=bf16"
    )
    assert [kernel["kind"] for kernel in model.report()["kernels"]] == ["attention"]
    assert "xbf16>" in tiled
    return model


def check(model, queries, keys, depth, transposed):
    rng = np.random.default_rng(keys)
    q, k = (rng.normal(0, 0.5, (2, n, depth)).astype(np.float32) for n in (queries, keys))
    v = rng.normal(size=(2, keys, 21)).astype(np.float32)
    mask = np.where(np.arange(keys) < 200, 0, -np.inf).astype(np.float32)
    mask[-1] = 2
    feeds = {"q": q, "k": k.swapaxes(1, 2) if transposed else k, "v": v, "m": mask}

    factor = np.float64 if depth % 2 else rounded
    powers = np.exp(factor(q) @ factor(k).swapaxes(1, 2) + mask)
    weights = powers / powers.sum(-1, keepdims=True)
    # Rounding a weight and a value moves their product by 2^-7 of it at most.
    assert (np.abs(model.run(feeds)[0] - weights @ v) <= 2**-7 * (weights @ np.abs(v))).all()

    # With one key open, its weight is 1, and a key that is dropped or doubled shows.
    for only in {0, keys // 2, keys - 1}:
        feeds["m"] = np.where(np.arange(keys) == only, 0, -np.inf).astype(np.float32)
        feeds["v"] = rounded(v).astype(np.float32)
        assert_close(model.run(feeds), [feeds["v"][:, [only] * queries]])


@pytest.mark.parametrize("sizes", [(37, 601, 34, False), (70, 38, 64, True), (5, 19, 17, False)])
def test_fixed_shapes(sizes, tmp_path):
    check(compile_attention(tmp_path, *sizes), *sizes)


def test_dynamic_shapes(tmp_path):
    model = compile_attention(tmp_path, "queries", "keys", 32, False)
    for queries, keys in [(1, 1), (3, 2), (33, 193), (70, 598)]:
        check(model, queries, keys, 32, False)
