"""Cuts a failing case down to what its fault needs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from cases.random_graphs.bounds import UndefinedError
from cases.random_graphs.case import Case, Fault
from cases.random_graphs.reference import evaluate


def _results(case: Case) -> list[str]:
    return [name for node in case.graph.nodes for name in node.output]


def _with_one_call(case: Case) -> Iterator[Case]:
    if len(case.calls) > 1:
        for feeds in case.calls:
            yield replace(case, calls=[feeds])


def _with_fewer_outputs(case: Case) -> Iterator[Case]:
    outputs = list(case.graph.outputs)
    for name in _results(case):
        if [name] != outputs:
            yield case.returning([name])
    if len(outputs) > 2:
        for index in range(len(outputs)):
            yield case.returning(outputs[:index] + outputs[index + 1 :])


def _with_fewer_options(case: Case) -> Iterator[Case]:
    for dropped in case.options:
        yield replace(case, options={k: v for k, v in case.options.items() if k != dropped})


def _with_value_given(case: Case) -> Iterator[Case]:
    """A node's result becomes an input, or a constant if no input's values reach it."""
    if len(case.calls) > 1:
        return
    values = evaluate(case.graph, case.calls[0])
    data = set(case.calls[0])
    for node in case.graph.nodes:
        if node.op_type not in ("Shape", "Size") and data.intersection(node.input):
            data.update(node.output)
    is_dynamic = any(
        not isinstance(n, int) for name in case.calls[0] for n in case.graph.declared[name]
    )
    for name in reversed(_results(case)):
        if name in case.graph.outputs:
            continue
        with np.errstate(all="ignore"):
            array = values[name].low.astype(values[name].dtype)
        for dims in [array.shape, (None,) * array.ndim][: 1 + (is_dynamic and name in data)]:
            graph = copy.deepcopy(case.graph)
            graph.feeds = dict(case.calls[0])
            given = f"{name}_given"
            if name in data:
                graph.input(given, array, dims)
            else:
                graph.initializers.append(numpy_helper.from_array(array, given))
            for node in graph.nodes:
                node.input[:] = [given if each == name else each for each in node.input]
            smaller = replace(case, graph=graph, calls=[graph.feeds]).returning(graph.outputs)
            if len(smaller.graph.nodes) < len(case.graph.nodes):
                yield smaller


def _is_defined(case: Case) -> bool:
    try:
        for feeds in case.calls:
            evaluate(case.graph, feeds)
    except UndefinedError:
        return False
    return True


def shrink(case: Case, fault: Fault, check: Callable[[Case], Fault | None]) -> tuple[Case, Fault]:
    """Takes the first simpler case with the same kind of fault, for as long as there is one."""
    for simpler in (_with_one_call, _with_fewer_outputs, _with_value_given, _with_fewer_options):
        candidates = simpler(case)
        while candidate := next(candidates, None):
            if _is_defined(candidate) and (found := check(candidate)) and found.kind == fault.kind:
                case, fault = candidate, found
                candidates = simpler(case)
    return case, fault
