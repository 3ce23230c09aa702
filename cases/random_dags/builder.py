"""The state of one random graph, which is evaluated for all its calls as it grows.

There is no algebra of sizes here. A size is a list of numbers, one for each call, and a node is
valid if the reference can evaluate it in every call. A step that proposes another is taken back.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from cases.graph import Array, Graph
from cases.random_dags.schemas import onnxruntime_schema
from cases.random_graphs import reference
from cases.random_graphs.bounds import (
    BOOL,
    F32,
    INT64,
    Bounded,
    DType,
    UndefinedError,
    is_float,
    limits,
    require,
)
from cases.random_graphs.choices import Choices, T

Size = tuple[int, ...]
Dims = tuple[Size, ...]

FLOATS = tuple(map(np.dtype, (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)))
INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
TYPES = (*FLOATS, *INTEGERS, BOOL)
OPSETS = (*range(9, 30), 13, 14, 17, 17, 18, 20, 21, 23, 23, 23, 24, 24, 25, 25, 29, 29)
MAX_RANK = 5
SMALL_SIZES = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8)
# Around the widths of vectors and tiles.
LARGE_SIZES = (9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 130)


class Origin(enum.IntEnum):
    """The most that a value depends on."""

    CONSTANTS = 0
    SHAPES = 1
    DATA = 2


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    origin: Origin
    # One for each call.
    results: list[Bounded]

    @property
    def dtype(self) -> DType:
        return self.results[0].dtype

    @property
    def rank(self) -> int:
        return self.results[0].rank

    @property
    def dims(self) -> Dims:
        return tuple(zip(*(x.shape for x in self.results), strict=True))


def is_fixed(*sizes: Size) -> bool:
    return all(len(set(size)) == 1 for size in sizes)


def count_elements(dims: Sequence[Size]) -> int:
    """In the call with the most. An empty axis counts as 1, since a reduction may remove it."""
    return max(
        (math.prod(max(n, 1) for n in shape) for shape in zip(*dims, strict=True)), default=1
    )


def each(function: Callable[..., int], *sizes: Size) -> Size:
    return tuple(map(function, *sizes))


def type_code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@functools.cache
def schema(op: str, opset: int) -> onnx.defs.OpSchema:
    if not onnx.defs.has(op):
        return onnxruntime_schema(op)
    require(onnx.defs.has(op, opset), f"opset {opset} has no {op}")
    return onnx.defs.get_schema(op, opset)


@functools.cache
def allowed_types(op: str, opset: int, index: int = 0, of: str = "inputs") -> list[DType]:
    ports = getattr(schema(op, opset), of)
    names = ports[min(index, len(ports) - 1)].types
    return [
        t
        for t in TYPES
        if f"tensor({onnx.TensorProto.DataType.Name(type_code(t)).lower()})" in names
    ]


class Builder(Choices):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.opset = self.pick(OPSETS)
        self.dtype = self.pick([F32] * 14 + [*FLOATS, *FLOATS, *TYPES])
        self.graph = Graph(f"dag{seed}", self.opset)
        self.has_special_values = self.chance(0.12)
        self.max_elements = self.pick((300, 1000, 1000, 3000, 3000, 20_000))
        self._empty_rate = self.pick((0.005,) * 9 + (0.15,))
        self.calls = 4 if self.chance(0.6) else 1
        self.symbols = self._choose_symbols() if self.calls > 1 else []
        self.feeds: dict[str, list[Array]] = {}
        self._names: dict[Size, str] = {}
        # What later steps may take as an operand, and the names of those that none has taken yet.
        self.values: list[Value] = []
        self.unused: list[str] = []
        self.may_need_shapes = False
        # The inputs of the subgraphs that are being built.
        self.parameters: list[Value] = []

    def _choose_symbols(self) -> list[Size]:
        """Two calls have ordinary sizes, one has sizes of 1, and one usually has sizes of 0."""
        least = 0 if self.chance(0.65) else 1
        order = self.rng.permutation(self.calls)
        symbols = []
        for index in range(self.pick((1, 2, 2, 3))):
            sizes = [self.pick((2, 3, 4, 5, 6)), self.pick((2, 3, 4, 7, 8, 9, 12, 17, 35, 70))]
            sizes += [
                n if not index or self.chance(0.4) else self.pick((1, 2, 3)) for n in (1, least)
            ]
            symbols.append(tuple(sizes[call] for call in order))
        return symbols

    def maybe(self, value: T, probability: float = 0.5) -> T | None:
        return value if self.chance(probability) else None

    def flag(self) -> int | None:
        return self.pick((None, 0, 1, 1))

    def between(self, least: int, most: int) -> int:
        require(least <= most, "nothing to choose from")
        return int(self.rng.integers(least, most + 1))

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return [items[index] for index in self.rng.permutation(len(items))]

    def axis(self, rank: int) -> int:
        return self.spell_axis(
            rank - 1 if rank and self.chance(0.3) else self.between(0, rank - 1), rank
        )

    def axes(self, rank: int) -> list[int]:
        count = min(rank, self.pick((1, 1, 1, 2, 2, MAX_RANK)))
        return [self.spell_axis(axis, rank) for axis in self.shuffled(range(rank))[:count]]

    def spell_axis(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def fixed(self, size: int) -> Size:
        return (size,) * self.calls

    def size(self, others: Sequence[Size] = ()) -> Size:
        """For a new axis. Equal sizes are likely, since they let a wrong axis hide."""
        if self.symbols and self.chance(0.45):
            size = self.pick(self.symbols)
        elif others and self.chance(0.2):
            size = self.pick(others)
        elif self.chance(self._empty_rate):
            size = self.fixed(0)
        else:
            size = self.fixed(self.pick(LARGE_SIZES if self.chance(0.25) else SMALL_SIZES))
        fits = count_elements([*others, size]) <= self.max_elements
        return size if fits else self.fixed(1)

    def dims(self, rank: int) -> Dims:
        dims: Dims = ()
        for _ in range(rank):
            dims = (self.size(dims), *dims)
        return dims

    def sometimes_one(self, size: Size) -> Size:
        """A size that broadcasts to `size`: in no call, in some, or in all."""
        if self.chance(0.25):
            return self.fixed(1)
        return each(lambda n: self.pick((1, n)), size) if self.chance(0.12) else size

    def random_array(self, shape: Sequence[int], dtype: DType, style: float) -> Array:
        """`style`, from 0 to 1, chooses a distribution."""
        if dtype == BOOL:
            return np.asarray(self.rng.random(shape) < 0.2 + 0.7 * style)
        if not is_float(dtype):
            least, most = limits(dtype)
            if style > (0.4 if dtype.itemsize == 1 else 0.85):
                return np.asarray(self.rng.integers(least, most, shape, dtype, endpoint=True))
            array = np.asarray(self.rng.integers(max(least, -6), 9, shape, dtype))
            specials: Sequence[Any] = (least, most, 0)
        else:
            array = np.asarray(self.rng.standard_normal(shape))
            if style < 0.2:  # With ties, and exact results.
                array = np.asarray(np.rint(array * 4) / 2)
            elif style < 0.35:
                array = np.asarray(np.abs(array) + 0.1)
            elif style > 0.92:
                array = np.asarray(array * 100)
            specials = (np.nan, np.inf, -np.inf, 0.0, 100.0, -100.0)
        if array.size and self.has_special_values and self.chance(0.5):
            for _ in range(self.pick((1, 1, 2, 3))):
                array.flat[self.rng.integers(array.size)] = self.pick(specials)
        return array.astype(dtype)

    def _declare(self, size: Size) -> int | str | None:
        if is_fixed(size) and not (self.symbols and self.chance(0.08)):
            return size[0]
        if self._names and self.chance(0.06):
            return self.pick(list(self._names.values()))  # It may be the name of another size.
        return self.maybe(self._names.setdefault(size, f"n{len(self._names)}"), 0.85)

    def tensor(
        self,
        dims: Sequence[Size],
        dtype: DTypeLike,
        fill: Callable[[tuple[int, ...], int], ArrayLike] | None = None,
        constant: float = 0.5,
        static: Sequence[int] = (),
    ) -> Value:
        """A new input, or by chance a constant. `fill` is given a call's shape and number.

        The `static` axes are declared so. Others may be declared dynamic even if they never vary.
        """
        require(count_elements(dims) <= 4 * self.max_elements, "too many elements")
        style = self.rng.random()
        shapes = [tuple(size[call] for size in dims) for call in range(self.calls)]
        arrays = [
            np.asarray(fill(shape, call)).astype(dtype)
            if fill
            else self.random_array(shape, np.dtype(dtype), style)
            for call, shape in enumerate(shapes)
        ]
        if is_fixed(*dims) and self.chance(constant):
            return self.constant(arrays[0])
        declared = [*map(self._declare, dims)]
        for axis in static:
            declared[axis] = dims[axis][0]
        name = self.graph.input(f"x{len(self.feeds)}", arrays[0], declared)
        self.feeds[name] = arrays
        return Value(name, Origin.DATA, [*map(Bounded.of, arrays)])

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(values) if dtype is None else np.asarray(values).astype(dtype)
        if self.chance(0.1) and array.dtype in allowed_types("Constant", self.opset, of="outputs"):
            is_list = array.ndim <= 1 and array.size > 0
            if self.opset >= 12 and array.dtype in (F32, INT64) and is_list and self.chance(0.5):
                name = ("value_float" if array.dtype == F32 else "value_int") + "s" * array.ndim
                return self.node("Constant", **{name: array.tolist()})
            return self.node("Constant", value=numpy_helper.from_array(array))
        results = [reference.constant(array)] * self.calls
        return Value(self.graph.operand(array), Origin.CONSTANTS, results)

    def operand(self, dims: Sequence[Size], dtype: DType, constant: float = 0.5) -> Value:
        """An earlier value of this shape, or a new one."""
        earlier = [value for value in self.values if value.dims == tuple(dims)]
        if earlier and self.chance(0.5):
            return self.cast(self._use(self.pick(earlier)), dtype)
        return self.tensor(dims, dtype, constant=constant)

    def _use(self, value: Value) -> Value:
        self.unused = [name for name in self.unused if name != value.name]
        return value

    def take(
        self,
        op: str = "Identity",
        ranks: Sequence[int] = range(MAX_RANK + 1),
        fits: Callable[[Value], bool] = lambda value: True,
    ) -> Value:
        """A first operand for `op`: usually the latest value, and else any, or a new input."""
        types = allowed_types(op, self.opset)
        fitting = [value for value in self.values if value.rank in ranks and fits(value)]
        if fitting and not self.chance(0.04):
            value = self._use(fitting[-1] if self.chance(0.65) else self.pick(fitting))
            return value if value.dtype in types else self.cast(value, self.type_among(types))
        rank = self.pick([rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5) if rank in ranks])
        value = self.tensor(self.dims(rank), self.type_among(types), constant=0.08)
        self.values.append(value)
        return value

    def type_among(self, types: Sequence[DType]) -> DType:
        if self.dtype in types:
            return self.dtype
        return F32 if F32 in types and self.chance(0.6) else self.pick(types)

    def partner(self, x: Value, dtype: DType | None = None, may_grow: bool = True) -> Value:
        """A value that broadcasts with `x`."""

        def fits(value: Value) -> bool:
            pairs = zip(reversed(value.dims), reversed(x.dims), strict=False)
            return (may_grow or value.rank <= x.rank) and all(
                n in (m, 1) or (may_grow and m == 1)
                for a, b in pairs
                for n, m in zip(a, b, strict=True)
            )

        dtype = dtype or x.dtype
        earlier = [
            value for value in self.values if fits(value) and (value is not x or self.chance(0.3))
        ]
        if earlier and self.chance(0.55):
            return self.cast(self._use(self.pick(earlier)), dtype)
        if self.chance(0.3):
            return self.scalar(dtype, rank=self.pick((0, 0, 0, min(1, x.rank), x.rank)))
        dims = [*map(self.sometimes_one, x.dims[self.pick((0, self.between(0, x.rank))) :])]
        if may_grow and self.chance(0.25):
            grown = x.dims[x.rank - len(dims) :]
            dims = [
                each(lambda n, m: m if n == 1 else n, size, self.size(x.dims)) for size in grown
            ]
            if len(dims) == x.rank < MAX_RANK and self.chance(0.5):
                dims.insert(0, self.size(dims))
        return self.tensor(dims, dtype)

    def scalar(self, dtype: DType, rank: int = 0) -> Value:
        """A constant that simplifications look for, or one near it."""
        choices = (0, 1, 1, -1, 2, 3, 7, *((0.5, -0.5, 0.1, 2.5, -0.0) if is_float(dtype) else ()))
        return self.constant(np.full((1,) * rank, self.pick(choices)), dtype)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return x if x.dtype == dtype else self.node("Cast", x, to=type_code(dtype))

    def node(self, op: str, *operands: Any, **named: Any) -> Value:
        return self.nodes(op, 1, *operands, **named)[0]

    def nodes(self, op: str, results: int, *operands: Any, **named: Any) -> list[Value]:
        """Appends a node. A list of integers becomes a constant.

        Each of `named` becomes an attribute or an input, as the opset has it. It is left out if it
        is `None`, or if the opset has no such thing.
        """
        definition, inputs, attributes = schema(op, self.opset), list(operands), {}
        positions = {port.name: index for index, port in enumerate(definition.inputs)}
        for name, given in named.items():
            if given is not None and name in positions:
                inputs += [None] * (positions[name] + 1 - len(inputs))
                inputs[positions[name]] = given
            elif given is not None and name in definition.attributes:
                require(not isinstance(given, Value) and given != [], "that is no attribute")
                attributes[name] = given
        while inputs and inputs[-1] is None:
            inputs.pop()
        require(
            len(inputs) <= definition.max_input and results <= definition.max_output, "too many"
        )
        values = [
            x if x is None or isinstance(x, Value) else self.constant(x, INT64) for x in inputs
        ]
        self._check_types(op, "inputs", values)

        getattr(self.graph, op)(
            *(x.name if x else "" for x in values), results=results, **attributes
        )
        node = self.graph.nodes[-1]
        origin = max((x.origin for x in values if x), default=Origin.CONSTANTS)
        origin = Origin.SHAPES if op in ("Shape", "Size") else origin
        calls = [
            reference.evaluate_node(
                node, self.opset, [x.results[call] if x else None for x in values]
            )
            for call in range(1 if origin == Origin.CONSTANTS else self.calls)
        ]
        calls *= self.calls // len(calls)
        made = [
            Value(name, origin, list(xs)) for name, *xs in zip(node.output, *calls, strict=True)
        ]
        self._check_types(op, "outputs", made)
        for value in made:
            require(len({x.rank for x in value.results}) == 1, "the rank depends on the call")
            require(count_elements(value.dims) <= 4 * self.max_elements, "too many elements")
        return made

    def _check_types(self, op: str, of: str, values: Sequence[Value | None]) -> None:
        ports = getattr(schema(op, self.opset), of)
        bound: dict[str, DType] = {}
        for index, value in enumerate(values):
            if value:
                require(
                    value.dtype in allowed_types(op, self.opset, index, of), "not for this type"
                )
                port = ports[min(index, len(ports) - 1)]
                first = bound.setdefault(port.type_str, value.dtype)
                require(first == value.dtype or not port.is_homogeneous, "the types differ")

    def static_sizes(self, x: Value) -> list[bool]:
        """Which sizes of `x` are static, according to ONNX's own inference."""
        (output,) = self.graph.returns(self.graph.Identity(x.name)).model().graph.output
        self.graph.nodes.pop()
        dims = output.type.tensor_type.shape.dim
        is_static = [dim.HasField("dim_value") for dim in dims] or [False] * x.rank
        return [known and is_fixed(size) for known, size in zip(is_static, x.dims, strict=True)]

    def attempt(self, step: Callable[[Builder], Value | list[Value]]) -> bool:
        """Takes the step, or leaves everything as it was."""
        graph = self.graph
        lists: Sequence[list[Any]] = (graph.nodes, graph.initializers, self.values)
        lengths, inputs, unused = [*map(len, lists)], len(self.feeds), list(self.unused)
        needed_shapes = self.may_need_shapes
        try:
            made = step(self)
            made = made if isinstance(made, list) else [made]
            require(all(value.rank <= MAX_RANK for value in made), "the rank is too high")
        except UndefinedError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            for name in list(self.feeds)[inputs:]:
                del self.feeds[name], graph.feeds[name]
            self.unused, self.may_need_shapes = unused, needed_shapes
            return False
        self.values += made
        self.unused += [value.name for value in made if len(made) == 1 or self.chance(0.75)]
        return True


Step = Callable[[Builder], Value | list[Value]]
