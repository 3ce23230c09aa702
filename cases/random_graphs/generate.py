"""Makes the chain of patterns for a seed."""

from __future__ import annotations

import numpy as np

from cases.random_graphs.builder import Builder, Dims, Value
from cases.random_graphs.case import Case
from cases.random_graphs.padded import padded_layers
from cases.random_graphs.patterns import PATTERNS, ranking

MAX_PATTERNS = 6
# One seed in so many is a padded batch.
PADDED_EVERY = 10


def chain(b: Builder, is_dynamic: bool) -> Value:
    dims: Dims = ()
    for name in ("b", "s", "", "")[: b.pick((0, 1, 1, 2, 2, 2, 3))]:
        dims += (name if name and is_dynamic and b.chance(0.8) else b.size((*dims, 100)),)
    x = b.input((*dims, b.size(dims)))
    # Bounds on narrow types grow too fast for long chains to be checked closely.
    longest = MAX_PATTERNS if b.dtype == np.float32 else 2
    for _ in range(int(b.rng.integers(longest)) + 1):
        b.start_pattern()
        x = b.pick(PATTERNS)(b, x)
    return x


def generate(seed: int) -> Case:
    b = Builder(seed)
    options = b.options()
    is_dynamic = b.chance(0.3)
    x = (padded_layers if seed % PADDED_EVERY == 0 else chain)(b, is_dynamic)
    outputs = ranking(b, x) if b.chance(0.08) else [x.name]
    # An intermediate with another use must survive every fusion.
    outputs += [b.pick(b.values).name for _ in range(b.pick((0, 0, 0, 1, 2))) if b.values]
    needed = b.graph.returns(*dict.fromkeys(outputs)).drop_unused()
    b.inputs = [value for value in b.inputs if value.name in needed]
    calls = [b.make_feeds() for _ in range(2 if is_dynamic else 1)]
    for value in b.inputs:
        b.graph.input(value.name, calls[0][value.name], value.dims)
    return Case(b.graph, calls, options)
