"""A quick run of the random graphs, and checks on the reference that judges them."""

import numpy as np
import pytest

from cases.graph import run_onnxruntime
from cases.random_graphs.generate import find_fault, find_mismatch, generate


@pytest.mark.parametrize("seed", range(150))
def test_graph(seed):
    fault = find_fault(generate(seed))
    assert not fault, f"{fault}\npython -m cases.random_graphs --seed={seed} --save=build/graphs"


@pytest.fixture(scope="module")
def f32_results():
    graphs = [case.graph for case in map(generate, range(200)) if case.graph.dtype == np.float32]
    return [(graph, run_onnxruntime(graph.model(), graph.feeds)) for graph in graphs]


def test_bounds_admit_onnxruntime(f32_results):
    for graph, outputs in f32_results:
        assert find_mismatch(graph, graph.feeds, outputs) is None, graph.name


def test_bounds_catch_small_errors(f32_results):
    caught = [
        find_mismatch(graph, graph.feeds, [y * np.float32(1.001) for y in outputs]) is not None
        for graph, outputs in f32_results
        if all(y.dtype == np.float32 for y in outputs)
    ]
    assert np.mean(caught) > 0.9
