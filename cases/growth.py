"""Families of graphs of any size, on which compilers take more than linear time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cases.graph import Graph

WIDTH = 48
END = np.iinfo(np.int64).max


def matrix(g: Graph, dynamic: bool, rows: int = 4, columns: int = WIDTH) -> str:
    return g.input("x", g.normal(rows, columns), ["rows", columns] if dynamic else None)


def chain(size: int, dynamic: bool) -> Graph:
    """Scales, shifts and activations in a row. No two scales are equal, so no two kernels are."""
    g = Graph()
    x = matrix(g, dynamic)
    for scale in g.rng.uniform(0.8, 1, size).tolist():
        x = g.Tanh(g.Add(g.Mul(x, scale), g.normal(WIDTH, scale=0.1)))
    return g.returns(x)


def diamonds(size: int, dynamic: bool) -> Graph:
    """Each value is read by two branches, which join again."""
    g = Graph()
    x = matrix(g, dynamic)
    for _ in range(size):
        x = g.Add(g.Mul(x, 0.5), g.Sigmoid(x))
    return g.returns(x)


def transposed_diamonds(size: int, dynamic: bool) -> Graph:
    """Each value is read as it is and transposed."""
    g = Graph()
    x = g.input("x", g.normal(WIDTH, WIDTH), ["side", "side"] if dynamic else None)
    for _ in range(size):
        x = g.Add(g.Mul(x, 0.99), g.Mul(g.Transpose(x), 0.01))
    return g.returns(x)


def sliced_diamonds(size: int, dynamic: bool) -> Graph:
    """Each value is read by two slices, and the next is one column narrower."""
    g = Graph()
    x = matrix(g, dynamic, columns=size + WIDTH)
    for _ in range(size):
        x = g.Mul(g.Add(g.Slice(x, [0], [-1], [1]), g.Slice(x, [1], [END], [1])), 0.5)
    return g.returns(x)


def nested_diamonds(size: int, dynamic: bool) -> Graph:
    """The skip connections of a U-Net: the first value is read again by the last step."""
    g = Graph()
    skipped = [g.Softmax(matrix(g, dynamic))]
    for _ in range(size):
        skipped.append(g.Softmax(skipped[-1]))
    x = skipped.pop()
    while skipped:
        x = g.Softmax(g.Add(x, skipped.pop()))
    return g.returns(x)


def concat_of_slices(size: int, dynamic: bool) -> Graph:
    """Rectified slices of one input, joined in another order."""
    g = Graph()
    x = g.input("x", g.normal(2, size, 8), ["batch", size, 8] if dynamic else None)
    parts = [g.Relu(g.Slice(x, [i], [i + 1], [1])) for i in g.rng.permutation(size)]
    return g.returns(g.Concat(*parts, axis=1))


def concat_of_inputs(size: int, dynamic: bool) -> Graph:
    """Inputs that each have a length of their own."""
    g = Graph()
    parts = [
        g.input(f"x{i}", g.normal(length, 4), [f"length{i}", 4] if dynamic else None)
        for i, length in enumerate(g.rng.integers(0, 9, size))
    ]
    return g.returns(g.Concat(*parts, axis=0))


def sum_of_branches(size: int, dynamic: bool) -> Graph:
    """One value with many readers, all of which come before the sum of their results."""
    g = Graph()
    x = g.Tanh(matrix(g, dynamic))
    return g.returns(g.Sum(*[g.Mul(x, g.normal(WIDTH)) for _ in range(size)]))


def recurrence(size: int, dynamic: bool) -> Graph:
    """An unrolled recurrent layer, whose steps are slices of one product."""
    g = Graph()
    x = g.input("x", g.normal(2, size, 16), ["batch", size, 16] if dynamic else None)
    steps, weights = g.MatMul(x, g.normal(16, 16)), g.operand(g.normal(16, 16, scale=0.1))
    states = [g.Slice(steps, [0], [1], [1])]
    for i in range(1, size):
        step = g.Slice(steps, [i], [i + 1], [1])
        states.append(g.Tanh(g.Add(g.MatMul(states[-1], weights), step)))
    return g.returns(g.Concat(*states, axis=1))


FAMILIES: dict[str, Callable[[int, bool], Graph]] = {
    family.__name__: family
    for family in (
        chain,
        diamonds,
        transposed_diamonds,
        sliced_diamonds,
        nested_diamonds,
        sum_of_branches,
        concat_of_slices,
        concat_of_inputs,
        recurrence,
    )
}
