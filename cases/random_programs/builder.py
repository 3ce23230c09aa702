"""Writes a program as MLIR, and beside it as NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Environment = dict[str, Any]
Step = Callable[[Environment], None]


@dataclass(frozen=True, eq=False)
class Rows:
    """A number of rows. Tensors that share this object have equally many."""

    fixed: int | None = None


@dataclass(frozen=True)
class Kind:
    """A scalar, or with `rows` a matrix."""

    element: str
    rows: Rows | None = None
    columns: int = 0

    def __str__(self) -> str:
        if self.rows is None:
            return self.element
        rows = "?" if self.rows.fixed is None else self.rows.fixed
        return f"tensor<{rows}x{self.columns}x{self.element}>"


@dataclass(frozen=True)
class Value:
    name: str
    kind: Kind

    def __str__(self) -> str:
        return self.name


def names(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))


def types(values: Sequence[Value]) -> str:
    return ", ".join(str(value.kind) for value in values)


@dataclass
class Block:
    arguments: list[Value]
    lines: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def text(self, exit: str) -> str:
        end = f"{exit} {names(self.results)} : {types(self.results)}"
        return "\n".join([*self.lines, end])

    def run(self, environment: Environment, arguments: Sequence[Any]) -> list[Any]:
        environment.update(zip(map(str, self.arguments), arguments, strict=True))
        for step in self.steps:
            step(environment)
        return [environment[value.name] for value in self.results]


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        # What the next op may read.
        self.visible: list[Value] = []
        self._blocks: list[Block] = []
        self._numbers = itertools.count()

    def choose(self, options: Sequence[Any]) -> Any:
        return options[int(self.random.integers(len(options)))]

    def pick(self, accepts: Callable[[Kind], bool]) -> Value:
        """Mostly a recent value, so that little is unused."""
        found = [value for value in self.visible if accepts(value.kind)]
        value: Value = self.choose(found[-2:] if self.random.random() < 0.6 else found)
        return value

    def fresh(self, kind: Kind) -> Value:
        return Value(f"%v{next(self._numbers)}", kind)

    @contextmanager
    def block(self, kinds: Sequence[Kind] = ()) -> Iterator[Block]:
        outer = self.visible
        self._blocks.append(Block([self.fresh(kind) for kind in kinds]))
        self.visible = outer + self._blocks[-1].arguments
        yield self._blocks[-1]
        self._blocks.pop()
        self.visible = outer

    def add(
        self, text: str, kinds: Sequence[Kind], run: Callable[[Environment], Sequence[Any]]
    ) -> list[Value]:
        results = [self.fresh(kind) for kind in kinds]
        self._blocks[-1].lines.append(f"{names(results)} = {text}" if results else text)
        self._blocks[-1].steps.append(
            lambda found: found.update(zip(map(str, results), run(found), strict=True))
        )
        self.visible += results
        return results

    def op(self, text: str, kind: Kind, compute: Callable[..., Any], *operands: Value) -> Value:
        """In `text`, `{0}` is the first operand, `{0.kind}` its type, and `$` the result's."""
        text = text.format(*operands).replace("$", str(kind))
        return self.add(text, [kind], lambda found: [compute(*(found[x.name] for x in operands))])[
            0
        ]
