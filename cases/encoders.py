"""Small encoders with masks and poolings in the forms that exporters write, and their batches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from cases.graph import Array, Graph

HEADS, DEPTH, WORDS, POSITIONS = 3, 10, 50, 256
WIDTH = HEADS * DEPTH
LOWEST = float(np.finfo(np.float32).min)
PAD_ID = 1


def make_masks(rng: np.random.Generator, batch: int, length: int) -> Array:
    """Rows that are padded on the right, on the left and on both sides, have holes, are full, and
    have no real token, in that order and then again."""
    positions = np.arange(length)

    def row(index: int) -> Array:
        low, high = sorted(rng.integers(0, max(length, 1), 2))
        kinds = (positions <= high, positions >= low, (low <= positions) & (positions <= high))
        return (*kinds, rng.random(length) < 0.6, positions >= 0, positions < 0)[index % 6]

    return np.array([row(index) for index in range(batch)], np.int64).reshape(batch, length)


@dataclass
class Encoder:
    """Each field selects a form. `between` is applied to the first layer's result."""

    mask: str = "additive"
    pooling: str = "mean"
    hidden: float = LOWEST
    bias: str = "none"
    layers: int = 2
    embeds: bool = True
    is_quantized: bool = False
    shares_keys: bool = False
    between: Callable[[Graph, str], str] = lambda _, x: x

    def build(self) -> Graph:
        self.g = g = Graph("encoder", opset=18)
        for name, value in self.feeds(np.ones((2, 5), np.int64)).items():
            g.input(name, value, ("batch", "length", WIDTH)[: value.ndim])
        length = g.Gather(g.Shape("x"), 1)
        self.positions = g.Range(0, length, 1)
        x = "x"
        if self.embeds:
            places = g.Gather(g.normal(POSITIONS, WIDTH), self.positions)
            x = self._norm(g.Add(g.Gather(g.normal(WORDS, WIDTH), x), places))
        for layer in range(self.layers):
            x = self._norm(g.Add(x, self._dense(self._attention(x), WIDTH, WIDTH)))
            inner = g.Relu(self._dense(x, WIDTH, 37))
            x = self._norm(g.Add(x, self._dense(inner, 37, WIDTH)))
            x = self.between(g, x) if layer == 0 else x
        return g.returns(self._pool(x))

    def feeds(self, real: Array, seed: int = 0) -> dict[str, Array]:
        """`real` is 0 for padding."""
        rng = np.random.default_rng(seed)
        x: Array = rng.standard_normal((*real.shape, WIDTH), np.float32)
        if self.embeds:
            x = rng.integers(PAD_ID + 1, WORDS, real.shape)
        if self.mask == "ids":
            return {"x": np.where(real, x, PAD_ID)}
        return {"x": x, "mask": real == 0 if self.mask == "inverted" else real}

    def _real(self) -> str:
        g = self.g
        if self.mask == "ids":
            return str(g.Not(g.Equal("x", PAD_ID)))
        return str(
            g.Not("mask") if self.mask == "inverted" else g.Cast("mask", to=TensorProto.BOOL)
        )

    def _weights(self) -> str:
        source = "mask" if self.mask in ("additive", "swapped") else self._real()
        return str(self.g.Cast(source, to=TensorProto.FLOAT))

    def _norm(self, x: str) -> str:
        return str(self.g.LayerNormalization(x, self.g.normal(WIDTH), self.g.normal(WIDTH)))

    def _dense(self, x: str, rows: int, columns: int) -> str:
        g = self.g
        if not self.is_quantized:
            product = g.MatMul(x, g.normal(rows, columns, scale=rows**-0.5))
            return str(g.Add(product, g.normal(columns)))
        narrow, scale, zero = g.DynamicQuantizeLinear(x, results=3)
        # ONNX Runtime's pairs of products do not saturate with such weights.
        weights = g.integers(rows, columns, low=-60, high=60, dtype=np.int8)
        sums = g.Cast(g.MatMulInteger(narrow, weights, zero), to=TensorProto.FLOAT)
        return str(g.Add(g.Mul(sums, g.Mul(scale, 0.005)), g.normal(columns)))

    def _hide(self, scores: str) -> str:
        g = self.g
        if self.mask in ("additive", "swapped"):
            term = g.Mul(g.Sub(1.0, g.Unsqueeze(self._weights(), [1, 2])), self.hidden)
            return str(g.Add(term, scores) if self.mask == "swapped" else g.Add(scores, term))
        sees = g.Unsqueeze(self._real(), [1, 2])
        if self.mask == "lengths":
            lengths = g.ReduceSum("mask", [1])
            sees = g.Unsqueeze(g.Less(self.positions, lengths), [1, 2])
        if self.mask == "square":
            sees = g.And(sees, g.Unsqueeze(self._real(), [1, 3]))
        return str(g.Where(sees, scores, self.hidden))

    def _attention(self, x: str) -> str:
        g = self.g

        def by_head(heads: int, *order: int) -> str:
            split = g.Reshape(self._dense(x, WIDTH, heads * DEPTH), [0, 0, heads, DEPTH])
            return str(g.Transpose(split, perm=order))

        shared = 1 if self.shares_keys else HEADS
        scores = g.MatMul(by_head(HEADS, 0, 2, 1, 3), by_head(shared, 0, 2, 3, 1))
        scores = g.Mul(scores, DEPTH**-0.5)
        distance = g.Sub(g.Unsqueeze(self.positions, [1]), self.positions)
        if self.bias == "relative":
            table = g.normal(HEADS, 2 * POSITIONS)
            scores = g.Add(scores, g.Gather(table, g.Add(distance, POSITIONS), axis=1))
        if self.bias in ("causal", "strict"):
            scores = g.Where(g.GreaterOrEqual(distance, int(self.bias == "strict")), scores, LOWEST)
        mixed = g.MatMul(g.Softmax(self._hide(scores)), by_head(shared, 0, 2, 1, 3))
        return str(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH]))

    def _pool(self, x: str) -> str:
        g = self.g
        weights = g.Unsqueeze(self._weights(), [2])
        poolings: dict[str, Callable[[], str]] = {
            "none": lambda: x,
            "masked": lambda: g.Mul(weights, x),
            "mean": lambda: g.Div(
                g.ReduceSum(g.Mul(x, weights), [1], keepdims=0),
                g.Max(g.ReduceSum(weights, [1], keepdims=0), 1e-9),
            ),
            "normalized": lambda: g.ReduceSum(g.Mul(g.Div(x, g.ReduceL2(x, [2])), weights), [1]),
            "product": lambda: g.MatMul(g.Unsqueeze(self._weights(), [1]), x),
            "max": lambda: g.ReduceMax(g.Where(g.Unsqueeze(self._real(), [2]), x, -1e9), [1]),
            "first": lambda: g.Tanh(self._dense(g.Gather(x, 0, axis=1), WIDTH, 3)),
            "last": lambda: g.Gather(x, -1, axis=1),
            "unmasked": lambda: g.ReduceMean(x, [1]),
            "reversed": lambda: g.ReduceSum(
                g.Mul(x, g.Slice(weights, [-1], [-(2**62)], [1], [-1])), [1]
            ),
        }
        return poolings[self.pooling]()
