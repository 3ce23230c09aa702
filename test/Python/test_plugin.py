"""A stock mlir-opt compiles TOSA and linalg with the plugin, and the results equal NumPy's."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from cases.mlir_text import bind_weights, check_text
from cases.programs import SANITIZED, run_plugin

EXAMPLES = Path(__file__).parents[2] / "examples"
PIPELINE = "fuse-transformer-pipeline{offload=none}"

pytestmark = pytest.mark.skipif(SANITIZED, reason="mlir-opt has no sanitizer runtime")


def random_arguments(text, rows=None):
    signature = text[text.index("@main") :].split("->")[0]
    shapes = re.findall(r"tensor<(.*?)xf32>", signature.replace("?", str(rows)))
    random = np.random.default_rng(0)
    return [random.normal(0, 0.4, [*map(int, s.split("x"))]).astype(np.float32) for s in shapes]


def encoder_layer(x, mask, wq, bq, wk, bk, wv, bv, wo, bo, wu, bu, wd, bd, g1, b1, g2, b2):
    def heads(w, b):
        return (x @ w.T + b).reshape(2, 13, 2, 20).transpose(0, 2, 1, 3)

    def norm(h, gamma, beta):
        centred = h - h.mean(-1, keepdims=True)
        return centred / np.sqrt(h.var(-1, keepdims=True) + 1e-5) * gamma + beta

    powers = np.exp(heads(wq, bq) @ heads(wk, bk).swapaxes(2, 3) / math.sqrt(20) + mask)
    context = powers / powers.sum(-1, keepdims=True) @ heads(wv, bv)
    h = norm(context.transpose(0, 2, 1, 3).reshape(x.shape) @ wo.T + bo + x, g1, b1)
    up = h @ wu.T + bu
    gelu = up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
    return norm(gelu @ wd.T + bd + h, g2, b2)


def check_encoder_layer(passes, constant_weights):
    text = (EXAMPLES / "tosa_encoder_layer.mlir").read_text()
    feeds = random_arguments(text)
    feeds[1][...] = 0
    feeds[1][1, ..., 9:] = -1e4
    expected = encoder_layer(*(feed.astype(np.float64) for feed in feeds)).astype(np.float32)
    if constant_weights:
        text, feeds = bind_weights(text, feeds[:2], feeds[2:]), feeds[:2]
    compiled = run_plugin(text, passes)
    assert 'fuse.stage = "llvm"' in compiled
    return check_text(compiled, feeds, [expected])


@pytest.mark.parametrize("constant_weights", [True, False])
def test_tosa_encoder_layer(constant_weights):
    kernels = check_encoder_layer(PIPELINE, constant_weights)
    assert kernels == ["dense", "attention", "dense", "layer_norm", "dense", "dense", "layer_norm"]


def test_encoder_layer_after_upstreams_lowering_to_linalg():
    lowering = "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor"
    kernels = check_encoder_layer(f"func.func({lowering}),{PIPELINE}", constant_weights=True)
    assert kernels.count("layer_norm") == 2
    assert kernels.count("dense") == 4


@pytest.mark.parametrize("before", ["", "linalg-generalize-named-ops,"])
@pytest.mark.parametrize("constant_weights", [True, False])
def test_linalg_mlp(before, constant_weights):
    text = (EXAMPLES / "linalg_mlp.mlir").read_text()
    x, *weights = random_arguments(text, rows=23)
    w1, b1, w2, b2 = (array.astype(np.float64) for array in weights)
    expected = (np.maximum(x @ w1 + b1, 0) @ w2.T + b2).astype(np.float32)
    if constant_weights:
        text, weights = bind_weights(text, [x], weights), []
    compiled = run_plugin(text, before + PIPELINE)
    assert 'fuse.stage = "llvm"' in compiled
    assert ("fuse_main_prepare_run" in compiled) == constant_weights
    for rows in (23, 1):
        assert check_text(compiled, [x[:rows], *weights], [expected[:rows]]) == ["dense", "dense"]
