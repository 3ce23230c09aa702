"""The benchmark of operators misses none, and times nothing whose outputs are wrong."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from bench.operators.__main__ import PAGE, PEERS, Timing, check_row, publish, race
from bench.operators.rows import ROWS
from bench.process import ROOT
from cases.node_tests import documented_operators


def test_every_operator_has_a_row():
    tables = "".join(path.read_text() for path in ROOT.glob("lib/Target/ONNX/*Operators.cpp"))
    imported = set(re.findall(r'\{"([\w.]+)", \d+,', tables))
    assert {row.operator for row in ROWS.values()} == imported == documented_operators()


def test_both_peers_take_each_turn():
    options = SimpleNamespace(threads=1, dynamic=True, rounds=2, seconds=0)
    timings = dict(race(["Shape", "TopK/2-of-8-experts"], options))
    assert [(len(t.fuse), len(t.onnxruntime)) for t in timings.values()] == [(2, 2), (2, 2)]


def test_outputs_that_differ_are_refused(tmp_path):
    for size, peer in enumerate(PEERS):
        np.savez(tmp_path / f"{peer}.npz", np.int64(size))
    with pytest.raises(AssertionError):
        check_row("Size", [], tmp_path, dynamic=False)


def test_publishing_replaces_only_the_figures(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(PAGE.read_text())
    for own in (1e-3, 3e-3):
        publish({"Relu": Timing([own], [2e-3])}, 2, page)
    method, _, figures = page.read_text().partition("## Figures")
    assert PAGE.read_text().startswith(method)
    assert figures.count("| `Relu` |") == 1
    assert "| `Relu` | 8x128x768 | 3,000 | 2,000 | 1.50 |" in figures
