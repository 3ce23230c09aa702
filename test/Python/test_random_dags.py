"""A share of the arbitrary graphs, and checks on their generator, reference and shrinker."""

import itertools
import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

from cases.graph import operator_name, run_onnxruntime
from cases.random_dags.builder import MAX_RANK, TYPES
from cases.random_dags.generate import generate
from cases.random_graphs.case import Fault, find_mismatch
from cases.random_graphs.reference import OPERATORS, evaluate
from cases.random_graphs.runner import Generator, Run
from cases.random_graphs.shrink import shrink
from cases.random_graphs.worker import CRASH, Worker
from cases.traps import onnxruntime_saturates

IMPORTER = Path(__file__).parents[2] / "lib" / "Target" / "ONNX"
PRODUCTS_OF_BYTES = {"MatMulInteger", "QLinearMatMul", "QLinearConv", "QGemm", "QAttention"}
PRODUCTS_OF_BYTES |= {"MatMulIntegerToFloat", "DynamicQuantizeMatMul"}


def test_graphs():
    run = Run(Generator(generate), shrinks=False)
    run.check(range(250), jobs=2)
    assert not run.failures


@pytest.fixture(scope="module")
def cases():
    return [generate(seed) for seed in range(700)]


def test_every_operator_is_generated(cases):
    tables = "".join(path.read_text() for path in IMPORTER.glob("*.cpp"))
    imported = set(re.findall(r'^ +\{"([\w.]+)", \d+,', tables, re.MULTILINE))
    assert set(OPERATORS) == imported
    # Some operators exist in only one opset, and take more graphs to turn up.
    missing = set(imported)
    for case in itertools.chain(cases, map(generate, range(len(cases), 5000))):
        missing -= {operator_name(node) for node in case.graph.nodes}
        if not missing:
            break
    assert not missing


def test_every_type_rank_and_odd_size_is_generated(cases):
    inputs = [array for case in cases for feeds in case.calls for array in feeds.values()]
    assert {array.dtype for array in inputs} == set(TYPES)
    assert {array.ndim for array in inputs} >= set(range(MAX_RANK + 1))

    named = defaultdict(set)
    for seed, case in enumerate(cases):
        for call, feeds in enumerate(case.calls):
            for name, array in feeds.items():
                for dim, size in zip(case.graph.declared[name], array.shape, strict=True):
                    if isinstance(dim, str):
                        named[seed, call, dim].add(size)
    assert {0} in named.values() and {1} in named.values()
    assert any(len(sizes) > 1 for sizes in named.values()), "no name stands for two sizes"


def test_a_seed_fixes_its_graph(cases):
    assert all(generate(seed).graph.model() == cases[seed].graph.model() for seed in range(20))


def test_graphs_are_valid(cases):
    for case in cases:
        onnx.shape_inference.infer_shapes(case.graph.model(), check_type=True, strict_mode=True)


def test_reference_leaves_little_open(cases):
    shares = []
    for case in cases[:300]:
        values = evaluate(case.graph, case.calls[0])
        outputs = [values[name] for name in case.graph.outputs]
        shares += [(x.is_open & ~x.is_known).mean() for x in outputs if x.low.size]
    assert np.mean(shares) < 0.03


def onnxruntime_may_differ(node, operands, result):
    """Where ONNX leaves the result undefined, or ONNX Runtime is known to depart from it."""
    if any(attribute.HasField("g") for attribute in node.attribute):
        return True  # Any of the below may be inside.
    if any(x.is_float and not np.isfinite(x.magnitude).all() for x in operands):
        return node.op_type not in ("Add", "Sub", "Mul", "Div", "IsInf", "IsNaN", "Where")
    # It computes on f16 in f32, and does not round between the nodes.
    if any(x.dtype == np.float16 and not x.is_known.all() for x in operands):
        return result.dtype != np.float16 or node.op_type in ("Ceil", "Floor", "Round", "Mod")
    x = operands[0] if operands else result
    if node.op_type in ("Cast", "CastLike") and x.is_float and result.dtype.kind in "iu":
        return (np.trunc(x.held().low) != result.low).any()
    if node.op_type == "FastGelu":  # In other types it expands to nodes that each round.
        return x.dtype != np.float32
    if node.op_type == "ReduceProd" and not x.is_float:  # It saturates, where Fuse wraps.
        return np.log2(np.maximum(x.real().magnitude, 1)).sum() >= 31
    if node.op_type == "MatMulNBits" and node.input[3:4] not in ([], [""]):
        # On 8 bits in int8, it ignores zero points that are not initializers.
        given = {attribute.name: attribute.i for attribute in node.attribute}
        is_fed = not re.fullmatch(r"c\d+", node.input[3])
        return is_fed and (given["bits"], given.get("accuracy_level")) == (8, 4)
    if node.op_type in ("Div", "Mod") and not x.is_float:
        return (operands[1].low <= 0).any()
    return False


def test_reference_admits_onnxruntime(cases):
    inexact = PRODUCTS_OF_BYTES if onnxruntime_saturates() else set()
    compared = []
    for case in cases[:400]:
        graph, feeds = case.graph, case.calls[0]
        values = evaluate(graph, feeds)
        if any(x.dtype.name == "bfloat16" or not x.low.size for x in values.values()) or any(
            node.op_type in inexact
            or onnxruntime_may_differ(
                node, [values[n] for n in node.input if n], values[node.output[0]]
            )
            for node in graph.nodes
        ):
            continue
        try:
            outputs = run_onnxruntime(graph.model(), feeds)
        except (
            onnxruntime_errors.NotImplemented,
            onnxruntime_errors.InvalidArgument,
            onnxruntime_errors.Fail,
            onnxruntime_errors.RuntimeException,
        ):
            continue  # It lacks the latest opsets, and some types and forms of most operators.
        assert find_mismatch(graph, feeds, outputs) is None, graph.name
        compared.append((graph, feeds, outputs))
    assert len(compared) > 120

    caught = [
        find_mismatch(graph, feeds, [y * np.float32(1.001) for y in outputs]) is not None
        for graph, feeds, outputs in compared
        if all(y.dtype == np.float32 for y in outputs)
    ]
    assert np.mean(caught) > 0.9


def test_shrinking_leaves_the_node_at_fault(cases):
    def check(case):
        return Fault("wrong") if any(n.op_type == "Gemm" for n in case.graph.nodes) else None

    for case in [case for case in cases if check(case)][:5]:
        shrunk, _ = shrink(case, Fault("wrong"), check)
        assert [node.op_type for node in shrunk.graph.nodes] == ["Gemm"]
        assert (len(shrunk.calls), shrunk.options) == (1, {})


def test_worker_outlives_a_crash():
    worker = Worker()
    assert worker.run(os._exit, 1) == CRASH
    assert worker.run(Fault, "next") == Fault("next")
    worker.close()
