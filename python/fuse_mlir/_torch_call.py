"""A call of an operator in an exported graph, and what sets it apart from the plainest one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

# Traits of a call.
EMPTY, SCALAR, MIXED = "an empty tensor", "a tensor of rank 0", "operands of different types"
NUMBER_FIRST = "a Python number in place of its first tensor"

# They choose elements, and are no operands.
_SELECTORS = {"attn_mask", "condition", "index", "indices", "mask"}
# They change no value.
_PLACEMENTS = {"copy", "device", "layout", "memory_format", "non_blocking", "pin_memory"}
# The types of parameters that take a Python number as an operand.
_NUMBER_TYPES = {"Tensor", "number", "Optional[number]"}


def _tensors(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _is_same(value: Any, default: Any) -> bool:
    """Comparing a dynamic size would make the export depend on its value."""
    is_plain = all(isinstance(leaf, int | float | str | None) for leaf in tree_leaves(value))
    return is_plain and (list(value) if isinstance(value, list | tuple) else value) == default


class Call:
    """An operator with its arguments and its result, whose tensors may be fake."""

    def __init__(
        self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> None:
        self.operator, self.result = operator, result
        schema = getattr(operator, "_schema", None)
        if schema:
            self.name: str = str(operator).removeprefix("aten.").removesuffix(".default")
            self._parameters = {parameter.name: parameter for parameter in schema.arguments}
        else:
            is_on_sizes = isinstance(result, int | float | torch.SymInt | torch.SymFloat)
            self.name, self._parameters = "size." * is_on_sizes + operator.__name__, {}
        # Only those that are given.
        self.arguments: dict[str, Any] = dict(zip(self._parameters, args, strict=False)) | dict(
            kwargs
        )

    def operands(self) -> list[torch.Tensor]:
        return _tensors([value for name, value in self.arguments.items() if name not in _SELECTORS])

    def types(self) -> set[torch.dtype]:
        """Those of its operands, and of results that are not truths or positions."""
        operands = {tensor.dtype for tensor in self.operands()}
        results = {tensor.dtype for tensor in _tensors(self.result)}
        return operands | results - {torch.bool, torch.int64} if operands else results

    def traits(self) -> set[str]:
        given, results = _tensors(self.arguments), _tensors(self.result)
        found = {
            EMPTY: any(statically_known_true(t.numel() == 0) for t in (*given, *results)),
            SCALAR: any(tensor.ndim == 0 for tensor in given or results),
            MIXED: len({tensor.dtype for tensor in self.operands()}) > 1,
            NUMBER_FIRST: "self" in self.arguments
            and str(self._parameters["self"].type) == "Tensor"
            and not isinstance(self.arguments["self"], torch.Tensor),
        }
        return {trait for trait, is_found in found.items() if is_found}

    def options(self) -> set[str]:
        """The optional arguments that differ from their defaults."""
        return {
            name
            for name, value in self.arguments.items()
            if name not in _PLACEMENTS
            and self._parameters[name].has_default_value()
            and not _is_same(value, self._parameters[name].default_value)
        }

    def overflows(self) -> list[int]:
        """Python integers that are out of the range of an integer tensor beside them."""
        types = self.types()
        if any(dtype.is_floating_point or dtype == torch.bool for dtype in types):
            return []
        numbers = [
            value
            for name, value in self.arguments.items()
            if type(value) is int and str(self._parameters[name].type) in _NUMBER_TYPES
        ]
        limits = [torch.iinfo(dtype) for dtype in types]
        return [n for n in numbers if not all(each.min <= n <= each.max for each in limits)]
