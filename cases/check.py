"""Compiles a `Graph`, and checks its results and its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import fuse_mlir
from cases.graph import Array, Graph

# The largest error allowed, as a fraction of the largest expected magnitude. Integers are exact.
TOLERANCE = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3.2e-2}


def assert_close(outputs: Sequence[Array], expected: Sequence[Array]) -> None:
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        where = f"output {index}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{where} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        )
        if want.dtype.name not in TOLERANCE:
            np.testing.assert_array_equal(got, want, err_msg=where)
            continue
        exact = want.astype(np.float64)
        bound = TOLERANCE[want.dtype.name] * np.abs(exact[np.isfinite(exact)]).max(initial=0)
        np.testing.assert_allclose(got.astype(np.float64), exact, 0, bound, err_msg=where)


def check(graph: Graph, **options: Any) -> fuse_mlir.Model:
    """Raises `AssertionError` on a wrong result, a changed input, or other kernels or memory."""
    model = fuse_mlir.compile(graph.model(), **options)
    feeds = {name: value.copy() for name, value in graph.feeds.items()}
    assert_close(model.run(feeds), graph.expected())
    for name, original in graph.feeds.items():
        assert feeds[name].tobytes() == original.tobytes(), f"the input {name} was overwritten"
    report = model.report()
    if graph.megabytes is not None:
        taken = (report["weights_bytes"] + report["workspace_bytes"]) / 2**20
        assert taken <= graph.megabytes, f"takes {taken:.1f} MB, and may take {graph.megabytes}"
    kernels = report["kernels"]
    # A library call may need its own kernels around it, so only generated code is counted.
    is_counted = options.get("fusion", True) and all(k["backend"] == "generated" for k in kernels)
    if graph.kernels is not None and is_counted:
        kinds = [kernel["kind"] for kernel in kernels]
        assert kinds == list(graph.kernels), f"compiled to {kinds}, not {graph.kernels}"
    return model
