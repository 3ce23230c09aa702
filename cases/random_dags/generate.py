"""Makes the graph for a seed."""

from __future__ import annotations

import numpy as np

from cases.random_dags import (
    blocked,
    caches,
    control_flow,
    elementwise,
    functions,
    fused,
    layout,
    places,
    products,
    qlinear,
    quantized,
    reductions,
    sampling,
    statistics,
    windows,
)
from cases.random_dags.builder import Builder
from cases.random_graphs.case import Case

FAMILIES = (
    blocked,
    caches,
    control_flow,
    elementwise,
    functions,
    fused,
    layout,
    places,
    products,
    qlinear,
    quantized,
    reductions,
    sampling,
    statistics,
    windows,
)
STEPS, _WEIGHTS = zip(*(item for family in FAMILIES for item in family.STEPS.items()), strict=True)
# A graph has at least this many nodes, and ends with the step that reaches them.
NODE_COUNTS = range(3, 9)
# A step that often proposes what is invalid would else be rare.
ATTEMPTS = 3


def generate(seed: int) -> Case:
    b = Builder(seed)
    options = b.options() | {"offload": b.pick(("auto", "none", "all"))}
    # Each graph has its own favourite steps, so that they also meet themselves and each other.
    weights = np.array(_WEIGHTS) * b.rng.exponential(size=len(STEPS))
    b.take()
    count = b.pick(NODE_COUNTS)
    while len(b.graph.nodes) < count or not b.unused:
        step = STEPS[b.rng.choice(len(STEPS), p=weights / weights.sum())]
        any(b.attempt(step) for _ in range(ATTEMPTS))

    # An intermediate that is an output too must survive every fusion.
    outputs = b.unused + [b.pick(b.values).name for _ in range(b.pick((0, 0, 0, 1, 2)))]
    calls = [{name: arrays[call] for name, arrays in b.feeds.items()} for call in range(b.calls)]
    return Case(b.graph, calls, options, b.may_need_shapes).returning(dict.fromkeys(outputs))
