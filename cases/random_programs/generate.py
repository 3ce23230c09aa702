"""Chooses a program's ops.

Only integers decide a branch or a size, so the reference takes the same path whatever is rounded.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cases.graph import Array
from cases.mlir_text import dense
from cases.random_programs.builder import (
    Block,
    Builder,
    Environment,
    Kind,
    Rows,
    Value,
    names,
    types,
)

INDEX, FLAG, FLOAT = Kind("index"), Kind("i1"), Kind("f32")
DTYPES = {"f32": "float32", "i1": "bool", "ui8": "uint8", "index": "int64"}
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "remui": operator.mod,
    "minsi": min,
}
MAX_DEPTH = 3
# The length of the input that holds integers, and a bound on each.
NUM_INTEGERS = 6


@dataclass(frozen=True)
class Program:
    text: str
    main: Block
    calls: list[list[Array]]
    options: dict[str, Any]

    def evaluate(self, inputs: list[Array]) -> list[Array]:
        wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
        results = self.main.run({}, wide)
        return [
            np.asarray(result).astype(DTYPES[value.kind.element])
            for value, result in zip(self.main.results, results, strict=True)
        ]


def _softmax(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)  # type: ignore[no-any-return]


class _Generator(Builder):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.columns: int = self.choose([3, 8, 19])
        self.rows = Rows(self.choose([None, None, 1, 5]))
        self.weights = [self.normal(self.columns, self.columns) / self.columns for _ in range(2)]
        self.functions: list[str] = []
        self.inputs: list[Value] = []

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape, np.float32)

    def matrix(self, element: str, rows: Rows) -> Kind:
        return Kind(element, rows, self.columns)

    def like(self, kind: Kind) -> Value:
        return self.pick(lambda other: other == kind)

    def tensor(self, element: str = "f32") -> Value:
        return self.pick(lambda kind: kind.element == element and kind.rows is not None)

    def constant(self, number: int) -> Value:
        return self.op(f"arith.constant {number} : index", INDEX, lambda: number)

    def integer_op(self, name: str, a: Value, b: Value) -> Value:
        return self.op(f"arith.{name} {{0}}, {{1}} : index", INDEX, ARITHMETIC[name], a, b)

    def below(self, limit: Value) -> Value:
        """A number from 0 to `limit - 1`."""
        return self.integer_op("remui", self.like(INDEX), limit)

    def up_to(self, limit: Value) -> Value:
        return self.below(self.integer_op("addi", limit, self.constant(1)))

    def count_rows(self, x: Value) -> Value:
        zero = self.constant(0)
        return self.op("tensor.dim {0}, {1} : {0.kind}", INDEX, lambda a, _: len(a), x, zero)

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        compute = {"slt": operator.lt, "eq": operator.eq, "ne": operator.ne}[predicate]
        return self.op(f"arith.cmpi {predicate}, {{0}}, {{1}} : index", FLAG, compute, a, b)

    def as_kind(self, kind: Kind, x: Value) -> Value:
        """`x` in rows that nothing else is known to share."""
        if str(x.kind) == str(kind):
            return x
        return self.op("tensor.cast {0} : {0.kind} to $", kind, lambda a: a, x)

    # Ops without regions.

    def read_integer(self) -> None:
        table, row = self.inputs[2], self.below(self.constant(NUM_INTEGERS))
        text = "tensor.extract {0}[{1}, {2}] : {0.kind}"
        number = self.op(text, Kind("i64"), lambda a, i, j: a[i, j], table, row, self.constant(0))
        self.op("arith.index_cast {0} : i64 to index", INDEX, int, number)

    def decide(self) -> None:
        other = self.count_rows(self.tensor()) if self.random.random() < 0.3 else self.like(INDEX)
        self.compare(self.choose(["slt", "eq", "ne"]), self.like(INDEX), other)

    def scale(self) -> None:
        x, factor = self.tensor(), self.like(FLOAT)
        if self.random.random() < 0.5:
            factor = self.op("math.cos {0} : f32", FLOAT, np.cos, factor)
        assert x.kind.rows
        sizes = "[{1}]" if x.kind.rows.fixed is None else ""
        splat = self.op(
            f"tensor.splat {{0}}{sizes} : $",
            x.kind,
            lambda a, rows: np.full((rows, self.columns), a),
            factor,
            self.count_rows(x),
        )
        self.op("arith.mulf {0}, {1} : $", x.kind, operator.mul, x, splat)

    def combine(self) -> None:
        x = self.tensor()
        y = self.op("fgraph.add {0}, {1} : ($, $) -> $", x.kind, np.add, x, self.like(x.kind))
        self.op("fgraph.sigmoid {0} : $", x.kind, lambda a: 1 / (1 + np.exp(-a)), y)

    def layer(self) -> None:
        x, w = self.tensor(), self.choose(self.weights)
        kind = self.matrix("f32", Rows(self.columns))
        weights = self.op(f"arith.constant {dense(w)}", kind, lambda: w.astype(np.float64))
        y = self.op("fgraph.dense {0}, {1} : ($, {1.kind}) -> $", x.kind, np.matmul, x, weights)
        self.op("fgraph.tanh {0} : $", x.kind, np.tanh, y)

    def softmax(self) -> None:
        x = self.tensor()
        self.op("fgraph.softmax {0} axis 1 : $", x.kind, _softmax, x)

    def mask(self) -> None:
        """Booleans and unsigned bytes are stored as another type."""
        flags = self.tensor("i1")
        flags = self.op("fgraph.not {0} : $", flags.kind, np.logical_not, flags)
        text = "fgraph.cast {0} : {0.kind} -> $"
        self.op(text, replace(flags.kind, element="ui8"), np.uint8, flags)
        small = self.tensor("ui8")
        self.op(text, replace(small.kind, element="f32"), np.float64, small)

    def window(self, x: Value) -> tuple[Value, Value]:
        rows = self.count_rows(x)
        start = self.up_to(rows)
        return start, self.up_to(self.integer_op("subi", rows, start))

    def slice(self, x: Value, start: Value, count: Value) -> Value:
        text = f"tensor.extract_slice {{0}}[{{1}}, 0] [{{2}}, {self.columns}] [1, 1]"
        kind = replace(x.kind, rows=Rows())
        return self.op(
            text + " : {0.kind} to $", kind, lambda a, i, n: a[i : i + n], x, start, count
        )

    def extract(self) -> None:
        x = self.tensor(self.choose(["f32", "f32", "i1"]))
        self.slice(x, *self.window(x))

    def insert(self) -> None:
        x, source = self.tensor(), self.tensor()
        start, room = self.window(x)
        count = self.integer_op("minsi", room, self.count_rows(source))
        part = self.slice(source, self.constant(0), count)
        self.op(
            f"tensor.insert_slice {{0}} into {{1}}[{{2}}, 0] [{{3}}, {self.columns}] [1, 1]"
            " : {0.kind} into $",
            x.kind,
            lambda a, whole, i, n: np.concatenate([whole[:i], a, whole[i + n :]]),
            *(part, x, start, count),
        )

    def grow(self) -> None:
        x = self.tensor()
        x = self.as_kind(replace(x.kind, rows=Rows()), x)
        text = "tensor.concat dim(0) {0}, {1} : ({0.kind}, {1.kind}) -> $"
        kind = replace(x.kind, rows=Rows())
        self.op(text, kind, lambda *parts: np.concatenate(parts), x, self.inputs[0])

    # Ops with regions.

    def fill(self, depth: int) -> None:
        plain = [self.read_integer, self.decide, self.scale, self.combine, self.layer, self.layer]
        plain += [self.softmax, self.mask, self.extract, self.insert, self.grow, self.either]
        nested = [self.branch, self.guarded, self.counted_loop, self.while_loop, self.call]
        for _ in range(self.random.integers(2, 5) if depth == 0 else self.random.integers(0, 3)):
            if depth < MAX_DEPTH and self.random.random() < 0.6 / (depth + 1):
                self.choose(nested)(depth + 1)
            else:
                self.choose(plain)()

    def choose_kinds(self) -> list[Kind]:
        """Those of the results of control flow. Some have rows of their own."""
        kinds = []
        for _ in range(self.random.integers(1, 4)):
            kind = self.choose([INDEX, FLOAT, self.tensor("i1").kind, *[self.tensor().kind] * 4])
            is_free = kind.rows is not None and self.random.random() < 0.3
            kinds.append(replace(kind, rows=Rows()) if is_free else kind)
        return kinds

    def provide(self, kinds: list[Kind], shared: set[Kind]) -> list[Value]:
        return [
            self.like(kind) if kind in shared else self.as_kind(kind, self.tensor(kind.element))
            for kind in kinds
        ]

    def get_kinds(self) -> set[Kind]:
        return {value.kind for value in self.visible}

    def add_branch(self, flag: Value, first: Block, second: Block, kinds: list[Kind]) -> None:
        self.add(
            f"scf.if {flag} -> ({types(first.results)}) {{\n{first.text('scf.yield')}\n"
            f"}} else {{\n{second.text('scf.yield')}\n}}",
            kinds,
            lambda found: (first if found[flag.name] else second).run(found, []),
        )

    def branch(self, depth: int) -> None:
        self.decide()
        flag, kinds, shared = self.like(FLAG), self.choose_kinds(), self.get_kinds()
        sides = []
        for _ in range(2):
            with self.block() as side:
                self.fill(depth)
                side.results = self.provide(kinds, shared)
            sides.append(side)
        self.add_branch(flag, sides[0], sides[1], kinds)

    def either(self) -> None:
        """Passes on one of two tensors, so a loop may hold one for many iterations."""
        self.decide()
        first = self.tensor()
        second = self.choose([value for value in self.visible if value.kind == first.kind][-4:])
        sides = [Block([], results=[value]) for value in (first, second)]
        self.add_branch(self.like(FLAG), sides[0], sides[1], [first.kind])

    def guarded(self, depth: int) -> None:
        """A branch that would fail wherever it is not taken."""
        x, end = self.tensor(), self.like(INDEX)
        flag, kind = self.compare("slt", end, self.count_rows(x)), replace(x.kind, rows=Rows())
        with self.block() as first:
            first.lines.append(f'cf.assert {flag}, "the branch was not to be taken"')
            self.slice(x, end, self.integer_op("subi", self.count_rows(x), end))
            self.below(self.count_rows(x))
            self.fill(depth)
            first.results = self.provide([kind], set())
        with self.block() as second:
            second.results = self.provide([kind], set())
        self.add_branch(flag, first, second, [kind])

    def counted_loop(self, depth: int) -> None:
        kinds, shared = self.choose_kinds(), self.get_kinds()
        starts = self.provide(kinds, shared)
        low, step = self.constant(self.choose([0, 0, 1])), self.constant(self.choose([1, 1, 2]))
        high = self.choose([self.up_to, lambda x: x])(self.constant(self.choose([0, 1, 4, 6])))
        with self.block([INDEX, *kinds]) as body:
            self.fill(depth)
            if self.random.random() < 0.5:
                self.layer()
                self.either()
            body.results = self.provide(kinds, shared)

        def run(found: Environment) -> list[Any]:
            carried = [found[value.name] for value in starts]
            for counter in range(found[low.name], found[high.name], found[step.name]):
                carried = body.run(found, [counter, *carried])
            return carried

        pairs = ", ".join(f"{a} = {b}" for a, b in zip(body.arguments[1:], starts, strict=True))
        self.add(
            f"scf.for {body.arguments[0]} = {low} to {high} step {step} iter_args({pairs})"
            f" -> ({types(starts)}) {{\n{body.text('scf.yield')}\n}}",
            [replace(kind, rows=Rows()) if kind not in shared else kind for kind in kinds],
            run,
        )

    def while_loop(self, depth: int) -> None:
        kinds, passed, shared = self.choose_kinds(), self.choose_kinds(), self.get_kinds()
        starts = [self.constant(0), *self.provide(kinds, shared)]
        limit = self.up_to(self.constant(3))
        with self.block([INDEX, *kinds]) as before:
            self.fill(depth)
            flag = self.compare("slt", before.arguments[0], limit)
            before.results = [before.arguments[0], *self.provide(passed, shared)]
        with self.block([INDEX, *passed]) as after:
            self.fill(depth)
            counter = self.integer_op("addi", after.arguments[0], self.constant(1))
            after.results = [counter, *self.provide(kinds, shared)]

        def run(found: Environment) -> list[Any]:
            values = before.run(found, [found[value.name] for value in starts])
            while found[flag.name]:
                values = before.run(found, after.run(found, values))
            return values

        pairs = ", ".join(f"{a} = {b}" for a, b in zip(before.arguments, starts, strict=True))
        self.add(
            f"scf.while ({pairs}) : ({types(starts)}) -> ({types(before.results)}) {{\n"
            f"{before.text(f'scf.condition({flag})')}\n}} do {{\n"
            f"^bb0({_declare(after.arguments)}):\n{after.text('scf.yield')}\n}}",
            [INDEX, *passed],
            run,
        )

    def call(self, depth: int) -> None:
        outer, inputs = self.visible, self.inputs
        operands = [*inputs, self.tensor(), self.like(INDEX)]
        self.visible = []
        with self.block([value.kind for value in operands]) as body:
            self.inputs = body.arguments[: len(inputs)]
            self.fill(depth)
            body.results = [self.tensor(), self.like(INDEX)]
        self.visible, self.inputs = outer, inputs
        name = f"@function{len(self.functions)}"
        self.functions.append(_define(f"private {name}", body))
        self.add(
            f"func.call {name}({names(operands)}) : ({types(operands)}) -> ({types(body.results)})",
            [value.kind for value in body.results],
            lambda found: body.run(found, [found[value.name] for value in operands]),
        )

    def make_inputs(self, rows: int) -> list[Array]:
        return [
            self.normal(rows, self.columns),
            self.normal(rows, self.columns) > 0,
            self.random.integers(NUM_INTEGERS, size=(NUM_INTEGERS, 1)),
            np.asarray(self.random.integers(NUM_INTEGERS)),
            self.normal(),
        ]

    def generate(self) -> Program:
        kinds = [self.matrix(element, self.rows) for element in ("f32", "i1")]
        with self.block([*kinds, Kind("i64", Rows(NUM_INTEGERS), 1), INDEX, FLOAT]) as main:
            self.inputs = main.arguments
            self.fill(depth=0)
            self.choose([self.branch, self.counted_loop, self.while_loop])(1)
            latest = self.visible[-3:]
            self.fill(depth=MAX_DEPTH)
            wanted = [value for value in latest if value.kind.element in DTYPES]
            main.results = [*wanted, self.tensor(), self.tensor()]
        counts = [7, 1, 0, 33] if self.rows.fixed is None else [self.rows.fixed] * 4
        options = self.choose(
            [{"offload": "none"}] * 3 + [{"offload": "all"}, {"fusion": False, "vectorize": False}]
        )
        text = "\n".join([*self.functions, _define("@main", main)])
        return Program(text, main, [self.make_inputs(rows) for rows in counts], options)


def _declare(arguments: list[Value]) -> str:
    return ", ".join(f"{value}: {value.kind}" for value in arguments)


def _define(name: str, body: Block) -> str:
    signature = f"({_declare(body.arguments)}) -> ({types(body.results)})"
    return f"func.func {name}{signature} {{\n{body.text('return')}\n}}\n"


def generate(seed: int) -> Program:
    return _Generator(seed).generate()
