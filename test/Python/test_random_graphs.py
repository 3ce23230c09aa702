"""A quick run of the random chains, and checks on the reference that judges them."""

import numpy as np
import pytest

from cases.graph import run_onnxruntime
from cases.random_graphs.case import find_mismatch
from cases.random_graphs.generate import generate
from cases.random_graphs.runner import Generator
from cases.traps import onnxruntime_saturates


# At these sizes `auto` hardly differs from `none`, so the two share the seeds.
@pytest.mark.parametrize(
    ("seed", "offload"),
    [(seed, offload) for seed in range(120) for offload in ("all", ("auto", "none")[seed % 2])],
)
def test_graph(seed, offload):
    generator = Generator(generate, offload)
    fault = generator.check(seed)
    assert not fault, f"{fault}\n{generator.command(seed)}"


@pytest.mark.parametrize("seed", [2340, 2830], ids=["no real token", "masked output"])
def test_a_nan_in_the_padding_shows(seed):
    assert not Generator(generate).check(seed)


@pytest.fixture(scope="module")
def f32_results():
    graphs = [case.graph for case in map(generate, range(200)) if case.graph.dtype == np.float32]
    return [(graph, run_onnxruntime(graph.model(), graph.feeds)) for graph in graphs]


def test_bounds_admit_onnxruntime(f32_results):
    inexact = {"MatMulInteger", "QLinearMatMul"} if onnxruntime_saturates() else set()
    for graph, outputs in f32_results:
        ops = {node.op_type for node in graph.nodes}
        is_finite = all(np.isfinite(value).all() for value in graph.feeds.values())
        # Its ReduceMax skips NaN.
        if ops & inexact or ("ReduceMax" in ops and not is_finite):
            continue
        assert find_mismatch(graph, graph.feeds, outputs) is None, graph.name


def test_bounds_catch_small_errors(f32_results):
    caught = [
        find_mismatch(graph, graph.feeds, [y * np.float32(1.001) for y in outputs]) is not None
        for graph, outputs in f32_results
        if all(y.dtype == np.float32 for y in outputs)
    ]
    assert np.mean(caught) > 0.9
