"""Random layers under one mask, and a pooling that may let them skip its padding."""

from __future__ import annotations

import math

import numpy as np

from cases.random_graphs.bounds import float_info
from cases.random_graphs.builder import Builder, Value
from cases.random_graphs.patterns import (
    PATTERNS,
    attend,
    dense,
    elementwise,
    gate,
    gelu,
    norm,
    siblings,
)

ROW_WISE = (dense, elementwise, gate, gelu, norm, siblings)


def pool(b: Builder, x: Value, mask: Value) -> Value:
    kind = b.pick(("sum", "sum", "max", "masked", "position"))
    if kind == "position":
        return b.node("Gather", (x.dims[0], 1, x.dims[2]), x, [b.pick((0, -1))], axis=1)
    real = b.node("Unsqueeze", (*mask.dims, 1), b.usually(mask, b.input(mask.dims, np.bool_)), [2])
    if kind == "max":
        return b.reduce("ReduceMax", b.map("Where", real, x, -100.0), [1])
    weights = b.cast(real, x.dtype)
    masked = b.map("Mul", x, b.map("Add", weights, 0.5) if b.mutates() else weights)
    return masked if kind == "masked" else b.reduce("ReduceSum", masked, [1])


def padded_layers(b: Builder, is_dynamic: bool) -> Value:
    tokens = ("b", "s") if is_dynamic else (b.pick((1, 2, 5, 7)), b.pick((2, 5, 7, 17, 33, 40)))
    x, mask = b.input((*tokens, b.pick((4, 7, 16)))), b.input(tokens, np.bool_)
    b.masks.append(mask)

    def hide() -> Value:
        keys = b.node("Unsqueeze", (tokens[0], 1, 1, tokens[1]), mask, [1, 2])
        lowest = float(float_info(b.dtype).min)
        return b.map("Where", keys, 0.0, b.usually(b.pick((-math.inf, lowest)), -1e4, -3.0))

    for _ in range(b.pick((1, 2))):
        b.start_pattern()
        x = attend(b, x, hide)
        for _ in range(b.pick((0, 1, 2))):
            b.start_pattern()
            x = b.pick(PATTERNS if b.chance(0.25) else ROW_WISE)(b, x)
            if x.rank != 3 or x.dims[:2] != tokens:
                return x
    return pool(b, x, mask)
