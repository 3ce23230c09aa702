"""The state of one random graph, and the random choices that all patterns share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

from cases.encoders import make_masks
from cases.graph import Array, Graph
from cases.random_graphs.choices import Choices, T

# A name is a dynamic dimension, and names joined by "*" are the product of several.
Dims = tuple[int | str, ...]

# Around the widths of vectors and tiles.
SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 130, 257)
MAX_ELEMENTS = 60_000
MAX_DYNAMIC_SIZE = 17


@dataclass(frozen=True)
class Value:
    name: str
    dims: Dims
    dtype: np.dtype[Any]

    @property
    def rank(self) -> int:
        return len(self.dims)


def count_elements(dims: Dims) -> int:
    """With every dynamic dimension at its largest."""
    return math.prod(
        size if isinstance(size, int) else MAX_DYNAMIC_SIZE ** len(size.split("*")) for size in dims
    )


def broadcast(*shapes: Dims) -> Dims:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(reversed([next((size for size in sizes if size != 1), 1) for sizes in columns]))


class Builder(Choices):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.dtype = np.dtype(self.pick([np.float32] * 6 + [np.float16, ml_dtypes.bfloat16]))
        self.graph = Graph(f"seed{seed}", opset=23, dtype=self.dtype)
        self.has_special_values = self.chance(0.2)
        self.inputs: list[Value] = []
        self.values: list[Value] = []
        # The inputs that are fed as the masks of padded batches.
        self.masks: list[Value] = []
        self._mutation_rate = 0.0

    def size(self, others: Dims = ()) -> int:
        """A size for a new axis. Equal sizes are likely, since they let a wrong axis hide."""
        room = max(MAX_ELEMENTS // count_elements(others), 1)
        same = [size for size in others if isinstance(size, int) and size <= room]
        return self.pick(same if same and self.chance(0.3) else [n for n in SIZES if n <= room])

    def start_pattern(self) -> None:
        self._mutation_rate = 0.15 if self.chance(0.35) else 0.0

    def mutates(self) -> bool:
        """Whether to get this detail of a pattern wrong, making it a near miss."""
        return self.chance(self._mutation_rate)

    def usually(self, right: T, *wrong: T) -> T:
        return self.pick(wrong) if self.mutates() else right

    def input(self, dims: Dims, dtype: DTypeLike | None = None) -> Value:
        value = Value(f"x{len(self.inputs)}", dims, np.dtype(dtype or self.dtype))
        self.inputs.append(value)
        return value

    def constant(self, array: Array) -> Value:
        return Value(self.graph.operand(array), array.shape, array.dtype)

    def parameter(self, dims: Dims, dtype: DTypeLike, scale: float = 1.0) -> Value:
        """Random weights, which are sometimes an input instead."""
        sizes = [size for size in dims if isinstance(size, int)]
        if len(sizes) < len(dims) or (scale > 0.2 and self.chance(0.15)):
            return self.input(dims, dtype)
        return self.constant(np.asarray(self.rng.standard_normal(sizes) * scale).astype(dtype))

    def beside(self, x: Value) -> Value:
        """A parameter, or an earlier value, that broadcasts to `x`."""
        earlier = [v for v in self.values + self.inputs if (v.dims, v.dtype) == (x.dims, x.dtype)]
        if self.chance(0.3) and earlier:
            return self.pick(earlier)
        dims = x.dims[self.rng.integers(x.rank + 1) :]
        return self.parameter(tuple(1 if self.chance(0.3) else size for size in dims), x.dtype)

    def node(self, op: str, dims: Dims, *operands: Value | list[int], **attributes: Any) -> Value:
        """Appends a node whose result has `dims`, and the type of its first operand."""
        names = [x.name if isinstance(x, Value) else np.array(x, np.int64) for x in operands]
        first = operands[-1 if op == "Where" else 0]
        dtype = first.dtype if isinstance(first, Value) else np.dtype(np.int64)
        if op == "Cast":
            dtype = helper.tensor_dtype_to_np_dtype(attributes["to"])
        elif op in ("QuantizeLinear", "QLinearMatMul", "DequantizeLinear"):
            # A zero point has the type of what it quantizes, and a scale the type of the reals.
            like = operands[1 if op == "DequantizeLinear" else -1]
            dtype = like.dtype if isinstance(like, Value) else dtype
        elif op in ("Greater", "IsNaN", "Shape", "ArgMax"):
            dtype = np.dtype(np.bool_ if op in ("Greater", "IsNaN") else np.int64)
        value = Value(getattr(self.graph, op)(*names, **attributes), dims, dtype)
        if "float" in dtype.name:
            self.values.append(value)
        return value

    def map(self, op: str, *operands: Value | float, **attributes: Any) -> Value:
        """An elementwise node. Operands that commute come in either order."""
        like = [x for x in operands if isinstance(x, Value)][-1]
        dtype = self.dtype if like.dtype == np.bool_ else like.dtype
        shape = (1,) * int(self.rng.integers(like.rank + 1)) if self.chance(0.15) else ()
        values = [
            x if isinstance(x, Value) else self.constant(np.full(shape, x, dtype)) for x in operands
        ]
        if op in ("Add", "Mul", "Max", "Min") and self.chance(0.5):
            values.reverse()
        return self.node(op, broadcast(*(x.dims for x in values)), *values, **attributes)

    def multiply(self, first: Value, *others: Value | float) -> Value:
        """A product in any order and association."""
        factors = [first, *others]
        while len(factors) > 1:
            tensor = self.pick([i for i, x in enumerate(factors) if isinstance(x, Value)])
            left = factors.pop(tensor)
            factors.append(self.map("Mul", left, factors.pop(self.rng.integers(len(factors)))))
        assert isinstance(factors[0], Value)
        return factors[0]

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        if x.dtype == dtype and not self.chance(0.05):
            return x
        return self.map("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reduce(self, op: str, x: Value, axes: Sequence[int], keepdims: bool = True) -> Value:
        reduced = {axis % x.rank for axis in axes}
        dims = tuple(
            1 if axis in reduced else size
            for axis, size in enumerate(x.dims)
            if keepdims or axis not in reduced
        )
        listed = sorted(reduced) if self.chance(0.5) else list(axes)
        return self.node(op, dims, x, listed, keepdims=int(keepdims))

    def shape_of(self, dims: Dims, source: Value) -> Value | list[int]:
        """`dims` as a shape operand, read from the shape of `source` where they are dynamic."""
        sizes = [size for size in dims if isinstance(size, int)]
        if len(sizes) == len(dims):
            return sizes
        shape = self.node("Shape", (source.rank,), source)
        parts = [
            self.node("Gather", (1,), shape, [source.dims.index(size)], axis=0)
            if isinstance(size, str) and size in source.dims
            else [size if isinstance(size, int) else -1]
            for size in dims
        ]
        return self.node("Concat", (len(dims),), *parts, axis=0)

    def reshape(self, x: Value, dims: Dims, source: Value | None = None) -> Value:
        return self.node("Reshape", dims, x, self.shape_of(dims, source or x))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.node("Transpose", tuple(x.dims[axis] for axis in order), x, perm=list(order))

    def make_feeds(self) -> dict[str, Array]:
        """Random inputs, with new sizes for the dynamic dimensions."""
        named = {name: self.pick((1, 2, 3, 6, 7, 13, MAX_DYNAMIC_SIZE)) for name in ("b", "s")}
        feeds = {}
        for value in self.inputs:
            shape = [
                size if isinstance(size, int) else math.prod(named[n] for n in size.split("*"))
                for size in value.dims
            ]
            array = np.array(self.rng.standard_normal(shape))
            if value in self.masks:
                array = self.rng.permutation(make_masks(self.rng, shape[0] + 5, shape[1]))
                array = array[: shape[0]]
            elif value.dtype == np.bool_:
                array = np.array(array > -0.8)
            elif self.has_special_values and self.chance(0.6):
                for _ in range(self.pick((1, 1, 2, 3))):
                    special = self.pick((np.nan, np.inf, -np.inf, 0.0, 100.0, -100.0))
                    array.flat[self.rng.integers(array.size)] = special
            feeds[value.name] = array.astype(value.dtype)
        return feeds
