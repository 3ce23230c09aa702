"""Checks many nodes in one model, whose first input has dynamic sizes."""

import numpy as np
from onnx.reference import ReferenceEvaluator

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime


def run_reference(model, feeds):
    with np.errstate(all="ignore"):
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]


def check_forms(build, dims, sizes, opset=21, dtype=np.float32, oracle=run_onnxruntime, **options):
    """`build(g, x)` lists the results. Each of `sizes` has a number for each name in `dims`.

    One compilation serves them all, and another has the first as fixed sizes.
    """
    g = Graph(opset=opset, dtype=dtype)

    def draw(numbers):
        given = iter(numbers)
        return g.normal(*(next(given) if isinstance(d, str) else d for d in dims), scale=3)

    model = g.returns(*build(g, g.input("x", draw(sizes[0]), dims))).model()
    dynamic = fuse_mlir.compile(model, **options)
    fixed = fuse_mlir.compile(model, shapes={"x": g.feeds["x"].shape}, **options)
    assert_close(fixed.run(g.feeds), oracle(model, g.feeds))
    for numbers in sizes:
        feeds = g.feeds | {"x": draw(numbers)}
        assert_close(dynamic.run(feeds), oracle(model, feeds))
    return dynamic


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]
