"""If, Loop and Scan. A subgraph is a function from its inputs to its outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cases.random_graphs.bounds import Bounded, integers, require

Subgraph = Callable[..., list[Bounded]]


def _holds(condition: Bounded) -> bool:
    (flag,) = integers(condition)
    return bool(flag)


def if_(condition: Bounded, then_branch: Subgraph, else_branch: Subgraph) -> list[Bounded]:
    return (then_branch if _holds(condition) else else_branch)()


def _stack(rows: Sequence[Bounded], axis: int = 0) -> Bounded:
    require(rows, "without an iteration, a scan output has no shape")
    low, high = np.stack([x.low for x in rows], axis), np.stack([x.high for x in rows], axis)
    return Bounded(low, high, rows[0].dtype)


def loop(
    count: Bounded | None,
    condition: Bounded | None,
    *initial: Bounded,
    body: Subgraph,
    outputs: int,
) -> list[Bounded]:
    goes_on, carried = condition or Bounded.of(np.array(True)), list(initial)
    stacks: list[list[Bounded]] = [[] for _ in range(outputs - len(initial))]
    for counter in range(*integers(count)) if count else itertools.count():
        if not _holds(goes_on):
            break
        goes_on, *results = body(Bounded.of(np.array(counter, np.int64)), goes_on, *carried)
        carried = results[: len(initial)]
        for rows, row in zip(stacks, results[len(initial) :], strict=True):
            rows.append(row)
    return [*carried, *map(_stack, stacks)]


def _rows(x: Bounded, axis: int, is_reversed: int) -> list[Bounded]:
    pairs = zip(np.moveaxis(x.low, axis, 0), np.moveaxis(x.high, axis, 0), strict=True)
    return [Bounded(low, high, x.dtype) for low, high in pairs][:: -1 if is_reversed else 1]


def scan(
    *inputs: Bounded, body: Subgraph, num_scan_inputs: int, outputs: int, **ways: list[int]
) -> list[Bounded]:
    def each(name: str) -> Any:
        return ways.get(f"scan_{name}", itertools.repeat(0))

    states, scanned = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    stacks: list[list[Bounded]] = [[] for _ in range(outputs - len(states))]
    sequences = map(_rows, scanned, each("input_axes"), each("input_directions"))
    for elements in zip(*sequences, strict=True):
        results = body(*states, *elements)
        for rows, row in zip(stacks, results[len(states) :], strict=True):
            rows.append(row)
        states = results[: len(states)]
    arranged = zip(stacks, each("output_axes"), each("output_directions"), strict=False)
    return [*states, *(_stack(rows[:: -1 if way else 1], axis) for rows, axis, way in arranged)]


OPERATORS: dict[str, Callable[..., Any]] = {"If": if_, "Loop": loop, "Scan": scan}
