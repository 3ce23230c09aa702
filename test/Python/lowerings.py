"""Runs a graph in each of the ways that it can be lowered."""

import numpy as np
import pytest
from test_emit_c import call
from test_kernels import TARGETS, describe_target

import fuse_mlir

every_lowering = pytest.mark.parametrize("lowering", ["fixed", "dynamic", "avx512", "scalar", "c"])


def run_as(lowering, graph, like, folder):
    """The graph's outputs, whose types and shapes are `like` those."""
    if lowering == "c":
        outputs = [np.empty(value.shape, value.dtype) for value in like]
        assert call(graph, folder, outputs) is None
        return outputs
    if lowering == "avx512":
        return fuse_mlir.compile(describe_target(graph, *TARGETS["avx512"])).run(graph.feeds)
    if lowering == "dynamic":
        for name, value in graph.feeds.items():
            graph.declared[name] = [f"n{size}" for size in value.shape]
    model = fuse_mlir.compile(graph.model(), offload="none", vectorize=lowering != "scalar")
    return model.run(graph.feeds)


def assert_same(outputs, expected):
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        np.testing.assert_array_equal(got, want, err_msg=f"output {index}", strict=True)
