"""oneDNN takes products of bytes and of bf16 only where it gets them right."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from test_offload import _needs_onednn, backends, reasons  # noqa: F401

from cases.check import check
from cases.graph import Graph

FLAGS = set(Path("/proc/cpuinfo").read_text().split())


def byte_product(lhs, rhs, limit, rows=13, depth=67):
    """Its first row and column make the largest sums."""
    g = Graph()
    x = g.bytes(13, depth, dtype=lhs)
    weights = np.clip(g.bytes(depth, 70, dtype=rhs), 0, limit)
    x[0], weights[:, 0] = np.iinfo(lhs).max, limit
    sums = g.MatMulInteger(g.input("x", x, (rows, depth)), weights, lhs(3))
    return g.returns(sums, known=[(x.astype(np.int32) - 3) @ weights.astype(np.int32)])


@pytest.mark.parametrize("rows", [13, "rows"])
@pytest.mark.parametrize("lhs", [np.uint8, np.int8])
def test_small_weights_are_offloaded(lhs, rows):
    model = check(byte_product(lhs, np.int8, 64, rows), offload="all")
    assert backends(model) == [("dense", "onednn"), ("elementwise", "generated")]
    assert "a post-op would round the integer sums" in reasons(model)


@pytest.mark.parametrize("depth", [67, 2051])
@pytest.mark.parametrize("limit", [64, 65, 127])
@pytest.mark.parametrize("lhs", [np.uint8, np.int8])
def test_sums_are_exact_wherever_they_run(lhs, limit, depth):
    model = check(byte_product(lhs, np.int8, limit, depth=depth), offload="all")
    assert ("dense", "onednn") in backends(model) or "saturates or rounds" in reasons(model)


def test_saturating_instructions_are_refused(tmp_path):
    script = "import fuse_mlir, sys; print(fuse_mlir.compile(sys.argv[1], offload='all').report())"
    path = byte_product(np.uint8, np.int8, 65).save(tmp_path)
    environment = {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, path]
    report = subprocess.check_output(command, env=os.environ | environment, text=True)
    assert "saturates or rounds" in report


def test_unsigned_weights_stay():
    model = check(byte_product(np.uint8, np.uint8, 64), offload="all")
    assert backends(model) == [("dense", "generated")]


def test_auto_offers_no_integers():
    assert "only offload=all or tuning" in reasons(check(byte_product(np.uint8, np.int8, 64)))


def test_bfloat16():
    g = Graph(dtype=ml_dtypes.bfloat16)
    x, weights, bias = g.normal(13, 67), g.normal(67, 70), g.normal(70)
    exact = (x.astype(np.float64) @ weights.astype(np.float64) + bias.astype(np.float64)) * 2
    y = g.Mul(g.Add(g.MatMul(g.input("x", x), weights), bias), 2.0)
    model = check(g.returns(y, known=[exact.astype(x.dtype)]), offload="all")
    if "avx512_bf16" in FLAGS:
        assert backends(model)[0] == ("dense", "onednn")
    else:
        assert backends(model)[0] == ("dense", "onednn") or "implementation" in reasons(model)
