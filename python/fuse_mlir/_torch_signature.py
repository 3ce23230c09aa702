"""What a graph from Dynamo takes and returns, in the terms of a function on dense arrays.

Fuse reads and writes dense arrays. PyTorch's tensors are strided views, which may share memory. So
a tensor crosses with its axes in the order of memory, and outputs are rebuilt as eager's views.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from fuse_mlir._library import Error

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MAX_LAYOUTS = 256
_Type = tuple[torch.dtype, list[int]]
# The export would drop or misread these.
_REFUSED = {
    "_assert_async": "it asserts on a tensor's values",
    "_enter_autocast": "it uses autocast",
    "_enter_inference_mode": "it enters inference mode",
}


def example(node: Node) -> Any:
    """The fake tensor or the symbol that Dynamo traced with."""
    return node.meta.get("example_value")


def _expression(value: Any) -> Any:
    return value.node.expr if isinstance(value, _SYMBOLIC) else value


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, _SYMBOLIC) and not value.node.expr.is_number


def _is_wrapped_float(node: Node) -> bool:
    """Dynamo passes a Python float that may change as a tensor."""
    value = example(node)
    is_double = value.ndim == 0 and value.dtype == torch.float64
    return bool(is_double and node.op == "placeholder" and node.meta["grapharg"].pass_arg_as_tensor)


def _is_weight(graph: GraphModule, node: Node, tensor: torch.Tensor) -> bool:
    """A parameter or a module's buffer, and not a cache that only has a static address."""
    if node.op == "placeholder":
        source = node.meta["grapharg"].source
    else:
        source = graph._param_name_to_source.get(node.target)
    return isinstance(tensor, torch.nn.Parameter) or bool(source and "._buffers[" in source.name)


def _memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes, outermost first. Those of size 1 or stride 0 stay where they are."""
    sizes, strides = (
        [value.node.hint if isinstance(value, _SYMBOLIC) else value for value in values]
        for values in (tensor.shape, tensor.stride())
    )
    movable = [axis for axis in range(tensor.ndim) if sizes[axis] > 1 and strides[axis] > 0]
    moved = iter(sorted(movable, key=lambda axis: -strides[axis]))
    return tuple(next(moved) if axis in movable else axis for axis in range(tensor.ndim))


def _check_tensor(tensor: torch.Tensor) -> None:
    if tensor.device.type != "cpu":
        raise Error(f"a tensor is on the device '{tensor.device}'")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_neg():
        raise Error("a tensor is sparse, nested, quantized or lazily negated")
    if tensor.is_complex():
        raise Error("a tensor is complex")


def _check(graph: GraphModule, arguments: Sequence[Any]) -> None:
    for argument in arguments:
        if type(argument) not in (torch.Tensor, torch.nn.Parameter, int, torch.SymInt):
            raise Error(f"an input is a {type(argument).__name__}")
    if torch.is_autocast_enabled("cpu"):
        raise Error("autocast is on; see the option 'precision'")
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        raise Error("a function transform or forward differentiation is active")
    for node in graph.graph.find_nodes(op="call_module"):
        if graph.get_submodule(node.target).state_dict():
            raise Error("Dynamo keeps a module inside the graph, where a change would go unnoticed")
    grad_enabled = torch.is_grad_enabled()
    for node in graph.graph.nodes:
        name = getattr(node.target, "__name__", node.target)
        if node.op != "placeholder" and name in _REFUSED:
            raise Error(_REFUSED[name])
        if node.meta.get("unbacked_bindings"):
            raise Error("a shape or a Python number depends on a tensor's values")
        if node.target is torch._C._set_grad_enabled:
            grad_enabled = node.args[0]
        if isinstance(example(node), torch.Tensor):
            _check_tensor(example(node))
    if grad_enabled != torch.is_grad_enabled():
        raise Error("it switches gradients on or off")


@dataclass(frozen=True)
class Input:
    """A tensor among the graph's arguments."""

    position: int
    name: str
    order: tuple[int, ...]
    # Counted in `order`.
    dynamic_axes: tuple[int, ...]
    is_weight: bool


@dataclass(frozen=True)
class Result:
    """A tensor that the graph allocates, and that one or more of its outputs view."""

    node: Node
    order: tuple[int, ...]


class Signature:
    """Raises `Error` for a graph that cannot be such a function."""

    def __init__(self, graph: GraphModule, arguments: Sequence[Any]) -> None:
        # Under Inductor's freezing flag, Dynamo keeps weights in the graph. They count as further
        # arguments.
        kept = [n for n in graph.graph.find_nodes(op="get_attr") if torch.is_tensor(example(n))]
        self.attributes = [operator.attrgetter(node.target)(graph) for node in kept]
        self.arguments: list[Node] = [*graph.graph.find_nodes(op="placeholder"), *kept]
        arguments = [*arguments, *self.attributes]
        _check(graph, arguments)
        self.inputs: list[Input] = []
        self.results: list[Result] = []
        # The positions of integers that are a tensor's size, with that tensor's position and axis.
        self.sizes: dict[int, tuple[int, int]] = {}
        # The positions of the other numbers, whose values an export depends on.
        self.numbers: list[int] = []
        self._symbols: dict[int, Any] = {}
        self._read_arguments(graph, arguments)

        self._owners: dict[torch.UntypedStorage, Node] = {}
        for node in graph.graph.nodes:
            if isinstance(example(node), torch.Tensor):
                self._owners.setdefault(example(node).untyped_storage(), node)
        self._outputs = [self._read_output(node) for node in graph.graph.output_node().args[0]]
        self._result_shapes = [
            [self._formula(example(result.node).size(axis)) for axis in result.order]
            for result in self.results
        ]
        self._layouts = functools.lru_cache(_MAX_LAYOUTS)(self._evaluate_layouts)

    def _read_arguments(self, graph: GraphModule, arguments: Sequence[Any]) -> None:
        axes: dict[Any, tuple[int, int]] = {}
        for position, (node, argument) in enumerate(zip(self.arguments, arguments, strict=True)):
            value = example(node)
            if not isinstance(argument, torch.Tensor):
                self._symbols[position] = value.node._expr
            elif _is_wrapped_float(node):
                self.numbers.append(position)
            else:
                order = _memory_order(value)
                dynamic = tuple(i for i, axis in enumerate(order) if _is_symbolic(value.size(axis)))
                is_weight = _is_weight(graph, node, argument) and not dynamic
                self.inputs.append(Input(position, node.name, order, dynamic, is_weight))
                for axis, size in enumerate(value.shape):
                    axes.setdefault(_expression(size), (position, axis))
        for position in self._symbols:
            if found := axes.get(_expression(example(self.arguments[position]))):
                self.sizes[position] = found
            else:
                self.numbers.append(position)

    def _read_output(self, node: Node) -> tuple[int | None, Any]:
        """Its base's position among the arguments and then the results, and its layout or value."""
        value = example(node) if isinstance(node, Node) else node
        if isinstance(value, (*_SYMBOLIC, int, float)):
            return None, self._formula(value)
        if not isinstance(value, torch.Tensor):
            raise Error(f"it returns a {type(value).__name__}")
        owner = node if node in self.arguments else self._owners[value.untyped_storage()]
        base, is_argument = example(owner), owner in self.arguments
        if value.requires_grad and (not is_argument or value is not base):
            raise Error("gradients are required; call it under torch.no_grad()")
        if value.dtype != base.dtype:
            raise Error("it returns a view with another element type")
        if is_argument:
            position = self.arguments.index(owner)
            if value is base:
                return position, None
            inputs = [example(self.arguments[input.position]) for input in self.inputs]
            if sum(x.untyped_storage() is base.untyped_storage() for x in inputs) > 1:
                # In a later call they may not, and nothing says whose view this is.
                raise Error("it returns a view of inputs that share memory")
        else:
            result = Result(owner, _memory_order(base))
            if base.storage_offset() != 0 or not base.permute(result.order).is_contiguous():
                raise Error("it returns a tensor with gaps")
            if result not in self.results:
                self.results.append(result)
            position = len(self.arguments) + self.results.index(result)
        offset = value.storage_offset() - base.storage_offset()
        layout = [self._formula(part) for part in (*value.shape, *value.stride(), offset)]
        return position, layout

    def _formula(self, value: Any) -> Callable[[dict[Any, int]], Any]:
        if not isinstance(value, _SYMBOLIC):
            return lambda _: value
        expression, kind = value.node.expr, value.node.pytype
        if not expression.free_symbols <= set(self._symbols.values()):
            raise Error(
                "it returns a number or a shape that does not follow from its inputs' shapes"
            )
        return lambda bindings: kind(expression.subs(bindings))

    def _evaluate_layouts(self, *integers: int) -> tuple[list[_Type], list[Any]]:
        """The types of the results, and the layouts of the outputs."""
        bindings = dict(zip(self._symbols.values(), integers, strict=True))
        types = [
            (example(result.node).dtype, [size(bindings) for size in shape])
            for result, shape in zip(self.results, self._result_shapes, strict=True)
        ]
        return types, [
            layout(bindings) if base is None else layout and [part(bindings) for part in layout]
            for base, layout in self._outputs
        ]

    def outputs(self, arguments: Sequence[Any], results: Sequence[torch.Tensor]) -> list[Any]:
        """What the graph returns, with the strides and the sharing of memory that eager gives."""
        bases = [*arguments, *results]
        types, layouts = self._layouts(*[arguments[position] for position in self._symbols])
        for result, (dtype, shape) in zip(results, types, strict=True):
            if (result.dtype, [*result.shape]) != (dtype, shape):
                raise Error(
                    f"its export returns {result.dtype} of shape {[*result.shape]}, "
                    f"where eager returns {dtype} of shape {shape}"
                )
        outputs = []
        for (position, _), layout in zip(self._outputs, layouts, strict=True):
            if position is None or layout is None:
                outputs.append(layout if position is None else bases[position])
                continue
            base, rank = bases[position], len(layout) // 2
            offset = base.storage_offset() + layout[-1]
            view = base.detach().as_strided(layout[:rank], layout[rank:-1], offset)
            outputs.append(view)
        return outputs
