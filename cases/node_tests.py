"""Runs the onnx package's node tests through `fuse_mlir.backend`, at that package's tolerances."""

from __future__ import annotations

import argparse
import fnmatch
import functools
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import fuse_mlir
from cases.graph import run_onnxruntime
from fuse_mlir import backend

Verdict = Literal["passed", "refused", "disputed", "random", "wrong"]

MIN_PASSED = 0.95
# Where the expected values are in doubt, and ONNX Runtime's must be met if they are not.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode adds as padding, which ONNX Runtime and PyTorch do not"
    )
}
# Tests of these expect what NumPy happened to draw, so only types and shapes can be checked.
RANDOM = {"Bernoulli", "RandomUniformLike"}
TYPES = {
    TensorProto.DataType.Value(name)
    for name in ["BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)]
}


@functools.cache
def documented_operators() -> set[str]:
    """A row whose family names `com.microsoft` lists operators of that domain."""
    page = (Path(__file__).parents[1] / "docs" / "onnx.md").read_text(encoding="utf-8")
    table = page.partition("| Family | Operators |")[2].partition("\n\n")[0]
    return {
        "com.microsoft." * ("com.microsoft" in family) + name
        for family, names in (row.split("|")[1:3] for row in table.strip().splitlines())
        for name in re.findall(r"\b[A-Z]\w+", names)
    }


def load() -> list[TestCase]:
    with warnings.catch_warnings():  # The cases overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return list(load_model_tests(kind="node"))


def _element_types(graph: onnx.GraphProto) -> Iterator[int]:
    yield from (port.type.tensor_type.elem_type for port in [*graph.input, *graph.output])
    yield from (tensor.data_type for tensor in graph.initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name == "to":
            yield attribute.i
        elif attribute.HasField("t"):
            yield attribute.t.data_type


def is_in_scope(case: TestCase) -> bool:
    """Whether the case uses only the operators and types that the manual lists."""
    assert case.model
    graph = case.model.graph
    return TYPES.issuperset(_element_types(graph)) and all(
        node.domain in ("", "ai.onnx") and node.op_type in documented_operators()
        for node in graph.node
    )


def to_arrays(values: Any) -> list[Any]:
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]


def _compare(case: TestCase, outputs: Any, expected: Any) -> str | None:
    try:
        Runner.assert_similar_outputs(to_arrays(expected), outputs, case.rtol, case.atol)
    except AssertionError as error:
        return str(error)
    return None


def judge(case: TestCase, **options: Any) -> tuple[Verdict, str]:
    assert case.model and case.data_sets
    ((inputs, expected),) = case.data_sets
    try:
        outputs = backend.prepare(case.model, **options).run(to_arrays(inputs))
    except fuse_mlir.Error as error:
        return "refused", str(error)
    if any(node.op_type in RANDOM for node in case.model.graph.node):
        got, wanted = ([(y.dtype, y.shape) for y in ys] for ys in (outputs, to_arrays(expected)))
        return ("random", "its values cannot be compared") if got == wanted else ("wrong", str(got))
    if not (difference := _compare(case, outputs, expected)):
        return "passed", ""
    if case.name in DISPUTED:
        feeds = dict(zip([port.name for port in case.model.graph.input], inputs, strict=True))
        if not _compare(case, outputs, run_onnxruntime(case.model, feeds)):
            return "disputed", DISPUTED[case.name]
    return "wrong", difference


def main() -> int:
    parser = argparse.ArgumentParser("python -m cases.node_tests", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'test_softmax_*'")
    parser.add_argument("--offload", choices=("auto", "none", "all"), default="auto")
    args = parser.parse_args()

    counts: Counter[Verdict] = Counter()
    for case in filter(is_in_scope, load()):
        if any(fnmatch.fnmatch(case.name, pattern) for pattern in args.patterns):
            verdict, message = judge(case, offload=args.offload)
            counts[verdict] += 1
            if verdict != "passed":
                print(f"{case.name}: {verdict}: {message}", flush=True)
    if not counts:
        parser.error("no test has such a name")
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict)))
    return 1 if counts["wrong"] or counts["passed"] < MIN_PASSED * counts.total() else 0


if __name__ == "__main__":
    sys.exit(main())
