"""Arithmetic on shapes. Each size is a vector of one int64 that depends on no input's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cases.random_dags.builder import Builder, Size, Value, each, is_fixed
from cases.random_graphs.bounds import F16, F32, F64, INT32, INT64, UINT8, integers, require

# A size as the graph computes it, as numbers for the calls, or as one number for all.
Term = Value | Size | int


def numbers(size: Value) -> Size:
    return tuple(integers(result)[0] for result in size.results)


def _part_of_shape(b: Builder, x: Value, start: int, end: int) -> Value:
    if b.opset >= 15 and b.chance(0.3):
        return b.node("Shape", x, start=b.spell_axis(start, x.rank), end=end)
    shape = b.node("Shape", x)
    if end - start == x.rank:
        return shape
    if b.chance(0.3):
        return b.node("Slice", shape, starts=[start], ends=[end])
    if end - start == 1 and b.chance(0.4):
        return b.node("Unsqueeze", b.node("Gather", shape, b.spell_axis(start, x.rank)), axes=[0])
    return b.node("Gather", shape, list(range(start, end)))


def read(b: Builder, x: Value, axis: int) -> Value:
    return _part_of_shape(b, x, axis % x.rank, axis % x.rank + 1)


def as_scalar(b: Builder, size: Value) -> Value:
    if b.chance(0.5):
        return b.node("Squeeze", size, axes=b.maybe([0], 0.8))
    return b.node("Gather", size, 0)


def _through_floats(b: Builder, size: Value) -> Value:
    dtype = b.pick((F32, F32, F32, F64, F16))
    real = b.cast(size, dtype)

    def by(op: str, *choices: float) -> Value:
        return b.node(op, real, b.constant(b.pick(choices), dtype))

    formulas: Sequence[Callable[[], Value]] = (
        lambda: by("Div", 2, 3, 4, 1.5),
        lambda: by("Mul", 0.5, 1.5, 2, 0.1, 0.7, -0.5),
        lambda: by("Add", 0.5, -0.5, -1.5),
        lambda: by("Pow", 2, 0.5, 1),
        lambda: b.node("Sqrt", real),
        lambda: b.node("Pow", b.constant(2, dtype), b.node("Ceil", b.node("Sqrt", real))),
        lambda: b.node("Log", by("Add", 1.5)),
    )
    real = b.pick(formulas)()
    rounding = b.pick(("Ceil", "Ceil", "Floor", "Round", None))
    return b.cast(b.node(rounding, real) if rounding else real, INT64)


def _reduced(b: Builder, size: Value) -> Value:
    op = b.pick(("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "CumSum", "ArgMax"))
    if b.chance(0.1):  # Over as many elements as the size says.
        b.may_need_shapes = True
        several = b.node("Range", 0, as_scalar(b, size), 1)
        return b.node("ReduceSum", b.node("Min", several, [1]), keepdims=1)
    others = b.node("Shape", b.pick(b.values)) if b.chance(0.6) else b.constant([b.between(0, 4)])
    several = b.node("Concat", size, others, axis=0)
    if op == "CumSum":
        return b.node("Gather", b.node(op, several, 0), [-1])
    return b.cast(b.node(op, b.cast(several, b.pick((INT64, INT64, F32))), keepdims=1), INT64)


def _compared(b: Builder, size: Value) -> Value:
    condition = b.node(b.pick(("Equal", "Less", "Greater")), size, _small(b))
    if b.chance(0.3):
        condition = b.node("Not", condition)
    if b.chance(0.3):
        return b.cast(condition, INT64)
    return b.node("Where", condition, *b.shuffled([size, _small(b)]))


def _small(b: Builder) -> Value:
    return computed(b, 0) if b.chance(0.35) else b.constant([b.between(1, 4)])


def _on_integers(b: Builder, size: Value) -> Value:
    op = b.pick(("Add", "Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Pow", "Neg"))
    if op == "Neg":
        return b.node(b.pick(("Abs", "Relu", "Sign", "Identity")), b.node("Sub", _small(b), size))
    if op == "Pow":
        return b.node(op, size, [2])
    if op in ("Div", "Mod"):
        size = b.node("Neg", size) if op == "Mod" and b.chance(0.3) else size
        divisor = _small(b)
        require(all(numbers(divisor)), "ONNX does not divide by 0")
        return b.node(op, size, divisor, fmod=b.maybe(1, 0.2))
    dtype = b.pick((INT64,) * 5 + (INT32, UINT8))
    operands = (b.cast(x, dtype) for x in b.shuffled([size, _small(b)]))
    return b.cast(b.node(op, *operands), INT64)


def computed(b: Builder, depth: int | None = None) -> Value:
    """Any formula of the sizes of earlier values. It may be negative."""
    if depth is None:
        depth = b.pick((0, 1, 1, 1, 2))
    if depth:
        change = b.pick((_on_integers,) * 4 + (_through_floats,) * 3 + (_reduced, _compared))
        return change(b, computed(b, depth - 1))
    axes = [(x, axis) for x in b.values for axis in range(x.rank)]
    require(axes, "there are no sizes")
    if b.chance(0.06):
        return b.node("Reshape", b.node("Size", b.pick(b.values)), [1])
    varying = [(x, axis) for x, axis in axes if not is_fixed(x.dims[axis])]
    return read(b, *b.pick(varying if varying and b.chance(0.8) else axes))


def count(b: Builder, most: int) -> Value:
    """A formula that is not negative, and whose product with anything stays small."""
    size = computed(b)
    if not all(0 <= n <= most for n in numbers(size)):
        if b.opset >= 12 and b.chance(0.5):
            return b.node("Clip", size, 0, most)
        return b.node("Mod", size, [most + 1])
    return size


def spell(b: Builder, term: Term) -> Value:
    """A formula for a size that is wanted."""
    if isinstance(term, Value):
        return term
    size = b.fixed(term) if isinstance(term, int) else term
    axes = [(x, axis) for x in b.values for axis in range(x.rank)]
    same = [(x, axis) for x, axis in axes if x.dims[axis] == size]
    if is_fixed(size) and not (same and b.chance(0.25)):
        return b.constant(size[:1], INT64)
    if same:
        result = read(b, *b.pick(same))
    elif min(size) < 0:
        return b.node("Sub", spell(b, each(lambda n: n - min(size), size)), [-min(size)])
    else:
        result = _from_two(b, size, axes) or read(b, b.tensor([size], b.dtype, constant=0), 0)
    if b.chance(0.12):
        real = b.cast(result, F32)
        return b.cast(b.node(b.pick(("Ceil", "Identity", "Abs")), real), INT64)
    return result


def _from_two(b: Builder, size: Size, axes: Sequence[tuple[Value, int]]) -> Value | None:
    known = {x.dims[axis]: (x, axis) for x, axis in axes}
    for first, place in known.items():
        for second in (*known, *map(b.fixed, (1, 2, 3))):
            for op, function in (("Mul", int.__mul__), ("Add", int.__add__), ("Sub", int.__sub__)):
                if each(function, first, second) == size:
                    return b.node(op, read(b, *place), spell(b, second))
    return None


def vector(b: Builder, terms: Sequence[Term]) -> Value | list[int]:
    """A shape, or another list of sizes."""
    sizes = tuple(b.fixed(term) if isinstance(term, int) else term for term in terms)
    plain = [size[0] for size in sizes if not isinstance(size, Value) and is_fixed(size)]
    if len(plain) == len(sizes) and (not sizes or b.chance(0.8)):
        return plain
    for x in b.shuffled(b.values):
        for start in range(x.rank):
            if x.dims[start : start + len(sizes)] == sizes and b.chance(0.7):
                return _part_of_shape(b, x, start, start + len(sizes))
    parts = [spell(b, size) for size in sizes]
    return parts[0] if len(parts) == 1 else b.node("Concat", *parts, axis=0)


def setting(b: Builder, values: Sequence[int]) -> Value | list[int]:
    """Axes or steps, which are the same in every call. They need not be written as constants."""
    if not values or not b.chance(0.04):
        return list(values)
    size = computed(b, 0)
    return b.node("Add", b.node("Sub", size, size), list(values))
