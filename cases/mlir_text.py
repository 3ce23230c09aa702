"""Writes functions in MLIR's upstream dialects, with types taken from NumPy arrays."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import fuse_mlir
from cases.check import assert_close
from cases.graph import Array


def element_type(array: Array) -> str:
    kind = {"f": "f", "i": "i", "u": "ui"}.get(array.dtype.kind)
    return f"{kind}{array.itemsize * 8}" if kind else "i1"


def tensor_type(array: Array, dynamic: Collection[int] = ()) -> str:
    sizes = ("?" if axis in dynamic else size for axis, size in enumerate(array.shape))
    return f"tensor<{''.join(f'{size}x' for size in sizes)}{element_type(array)}>"


def dense(array: Array) -> str:
    return f'dense<"0x{array.tobytes().hex()}"> : {tensor_type(array)}'


@dataclass(frozen=True)
class Value:
    name: str
    type: str

    def __str__(self) -> str:
        return self.name


def typed(*values: Value) -> str:
    """`%a, %b : A, B`"""
    return f"{', '.join(map(str, values))} : {', '.join(value.type for value in values)}"


@dataclass
class Function:
    """The function `main`, with an array for each of its arguments."""

    arguments: list[Value] = field(default_factory=list)
    feeds: dict[str, Array] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def input(self, array: Array, dynamic: Collection[int] = ()) -> Value:
        name = f"arg{len(self.arguments)}"
        self.feeds[name] = array
        self.arguments.append(Value(f"%{name}", tensor_type(array, dynamic)))
        return self.arguments[-1]

    def op(self, text: str, type: str) -> Value:
        """Adds an op with one result, whose type `text` may call `$`."""
        result = Value(f"%v{len(self.lines)}", type)
        self.lines.append(f"{result} = {text.replace('$', type)}")
        return result

    def constant(self, array: Array) -> Value:
        return self.op(f"arith.constant {dense(array)}", tensor_type(array))

    def text(self, results: Sequence[Value]) -> str:
        arguments = ", ".join(f"{value}: {value.type}" for value in self.arguments)
        types = ", ".join(value.type for value in results)
        body = "".join(f"  {line}\n" for line in [*self.lines, f"return {typed(*results)}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}}}\n"


def bind_weights(text: str, feeds: Sequence[Array], weights: Sequence[Array]) -> str:
    """Makes the last arguments of the function `main` in `text` constants."""
    signature = re.search(r"@main\((.*?)\) -> (\S+) \{", text, re.DOTALL)
    assert signature
    types = re.findall(r"tensor<.*?>", signature[1])
    caller = Function([Value(f"%arg{i}", type) for i, type in enumerate(types[: len(feeds)])])
    operands = ", ".join(map(str, [*caller.arguments, *map(caller.constant, weights)]))
    result = caller.op(f"call @layers({operands}) : ({', '.join(types)}) -> $", signature[2])
    return text.replace("@main", "private @layers") + caller.text([result])


def check_text(
    text: str, feeds: Sequence[Array], expected: Sequence[Array], **options: Any
) -> list[str]:
    """Runs `text`, compares its results, and returns the kinds of its kernels."""
    model = fuse_mlir.compile(text.encode(), **{"offload": "none", **options})
    assert_close(model.run({f"arg{i}": feed for i, feed in enumerate(feeds)}), expected)
    return [kernel["kind"] for kernel in model.report()["kernels"]]
