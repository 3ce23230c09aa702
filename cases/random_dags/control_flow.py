"""If, Loop and Scan, whose subgraphs are made of the other steps.

The first result keeps the shape of an earlier value, so later steps may take it. The sizes of the
others may depend on data, which not every operator allows, so they become outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from cases.random_dags import elementwise, layout, products, reductions, sizes
from cases.random_dags.builder import MAX_RANK, Builder, Origin, Step, Value, allowed_types
from cases.random_graphs import reference
from cases.random_graphs.bounds import BOOL, F32, INT64, Bounded, require

MAX_DEPTH = 2
MAX_ITERATIONS = 12


def _subgraph(
    b: Builder, build: Callable[..., Sequence[Value]], *first: Sequence[Bounded]
) -> onnx.GraphProto:
    """`first` has each input's value in the first iteration of each call."""
    require(b.graph.depth < MAX_DEPTH, "too deep")
    outside = list(b.values), list(b.unused), list(b.parameters)

    def append(*names: str) -> list[str]:
        inputs = [Value(name, Origin.DATA, list(xs)) for name, xs in zip(names, first, strict=True)]
        b.parameters += inputs
        return [b.node("Identity", x).name for x in build(*inputs)]

    try:
        return b.graph.subgraph(append, [(xs[0].dtype, None) for xs in first])
    finally:
        b.values[:], b.unused, b.parameters = outside


def _run(b: Builder, op: str, count: int, *operands: Value | None, **attributes: Any) -> Value:
    """Appends the node, and returns its first result."""
    given = {name: value for name, value in attributes.items() if value is not None}
    getattr(b.graph, op)(*(x.name if x else "" for x in operands), results=count, **given)
    calls = [
        reference.evaluate(
            b.graph,
            {name: arrays[call] for name, arrays in b.feeds.items()},
            {x.name: x.results[call] for x in b.parameters},
        )
        for call in range(b.calls)
    ]
    names = b.graph.nodes[-1].output
    made = [Value(name, Origin.DATA, [values[name] for values in calls]) for name in names]
    require(all(x.dtype in allowed_types(op, b.opset, of="outputs") for x in made), "the type")
    b.unused += names[1:]
    return made[0]


def _arbitrary(b: Builder, x: Value) -> Value:
    """What a step or two make of `x` and of the values around it."""
    families = (elementwise, layout, products, reductions)
    steps = [step for family in families for step in family.STEPS]
    b.values.append(x)
    for _ in range(b.pick((1, 1, 2))):
        b.attempt(b.pick(list(STEPS) if b.chance(0.15) else steps))
    return b.values[-1]


def _update(b: Builder, x: Value) -> Value:
    """Another value of the same shape."""
    if b.chance(0.2):
        return x
    return b.node(b.pick(("Add", "Sub", "Mul")), x, b.partner(x, may_grow=False))


def _length(b: Builder) -> Value:
    x = b.take(ranks=range(1, MAX_RANK + 1))
    return b.node("Gather", sizes.read(b, x, b.between(0, x.rank - 1)), 0)


def _condition(b: Builder) -> Value:
    if b.chance(0.6):
        return b.tensor([b.fixed(1)] * b.pick((0, 0, 1)), BOOL, constant=0.15)
    return b.node(b.pick(("Less", "Greater")), _length(b), b.constant(b.between(0, 4), INT64))


def branch(b: Builder) -> Value:
    require(b.opset >= 11, "the branches must give equal shapes")
    condition, x = _condition(b), b.take("Add")

    def build() -> list[Value]:
        kept = _update(b, x)
        return [kept, b.node("Flatten", b.cast(_arbitrary(b, kept), F32), axis=0)]

    first, second = _subgraph(b, build), _subgraph(b, build)
    return _run(b, "If", 2, condition, then_branch=first, else_branch=second)


def loop(b: Builder) -> Value:
    stacks, grows, ends_early = b.chance(0.6), b.chance(0.3), b.chance(0.4)
    count = None
    if not ends_early or b.chance(0.6):
        is_fed = b.chance(0.7)
        count = b.tensor([], INT64, lambda *_: b.between(stacks, 3)) if is_fed else _length(b)
        require(max(sizes.numbers(count)) <= MAX_ITERATIONS, "too long")
    starts = b.maybe(b.constant(True) if stacks else b.tensor([], BOOL), 0.7)
    x = b.take("Add", ranks=range(grows, MAX_RANK))

    def build(counter: Value, goes_on: Value, state: Value, *rows: Value) -> list[Value]:
        if ends_early:
            goes_on = b.node("Less", counter, b.tensor([], INT64, lambda *_: b.between(0, 9)))
        if b.chance(0.3):
            state = b.node("Add", state, b.cast(counter, state.dtype))
        state = _update(b, state)
        longer = [b.node("Concat", each, state, axis=0) for each in rows]
        return [goes_on, state, *longer, *([_arbitrary(b, state)] if stacks else [])]

    initial = [x] * (1 + grows)
    constants = ([Bounded.of(np.array(first))] * b.calls for first in (0, True))
    body = _subgraph(b, build, *constants, *(each.results for each in initial))
    return _run(b, "Loop", len(initial) + stacks, count, starts, *initial, body=body)


def scan(b: Builder) -> Value:
    x = b.take("Add", ranks=range(1, MAX_RANK + 1))
    axis, is_reversed = b.between(0, x.rank - 1), b.flag()
    require(all(0 < n <= MAX_ITERATIONS for n in x.dims[axis]), "too short or too long")
    initial = b.operand(x.dims[:axis] + x.dims[axis + 1 :], x.dtype)
    ranks = []

    def build(state: Value, row: Value) -> list[Value]:
        state = _update(b, b.node("Add", state, row))
        stacked = _arbitrary(b, b.pick((state, row)))
        ranks.append(stacked.rank + 1)
        return [state, stacked]

    rows = [each.move(lambda array: np.take(array, 0, axis)) for each in x.results]
    return _run(
        b,
        "Scan",
        2,
        initial,
        x,
        body=_subgraph(b, build, initial.results, rows),
        num_scan_inputs=1,
        scan_input_axes=[b.spell_axis(axis, x.rank)],
        scan_input_directions=None if is_reversed is None else [is_reversed],
        scan_output_axes=b.maybe([b.axis(ranks[0])]),
        scan_output_directions=b.maybe([1], 0.3),
    )


STEPS: dict[Step, float] = {branch: 3, loop: 3, scan: 2}
