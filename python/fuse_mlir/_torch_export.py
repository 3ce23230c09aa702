"""Takes a graph from Dynamo through PyTorch's ONNX export, and compiles it with given weights."""

from __future__ import annotations

import contextlib
import functools
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Interpreter, Node

from fuse_mlir._compile import compile
from fuse_mlir._library import Error
from fuse_mlir._model import Array, Model
from fuse_mlir._torch_call import Call
from fuse_mlir._torch_operators import refusal, replacement
from fuse_mlir._torch_signature import Signature
from fuse_mlir._torch_source import calling_line

_OPSET = 20
_MAX_SHAPES = 256
_Shapes = tuple[tuple[int, ...], ...]


class _Replay(Interpreter):  # type: ignore[misc]
    """Runs the graph with wrapped floats as numbers, and keeps every value."""

    def __init__(self, graph: GraphModule, numbers: Mapping[Node, Any]) -> None:
        super().__init__(graph, garbage_collect_values=False)
        self.extra_traceback = False
        self._numbers = numbers

    def run_node(self, node: Node) -> Any:
        if node.target == "item" and node.args[0] in self._numbers:
            return self._numbers[node.args[0]]
        if node.target is torch._C._autograd._get_data_attr:
            # The export cannot follow `.data`.
            return self.env[node.args[0]].detach()
        if node.target is torch._C._set_grad_enabled:
            # No result requires gradients, and the export would make a subgraph of each region.
            return None
        return super().run_node(node)


class _DenseFunction(torch.nn.Module):  # type: ignore[misc]
    """The graph as a function from its signature's inputs to its results."""

    def __init__(self, graph: GraphModule, signature: Signature, numbers: Sequence[Any]) -> None:
        super().__init__()
        self._parts = graph, signature, dict(zip(signature.numbers, numbers, strict=True))

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        graph, signature, numbers = self._parts
        arguments = dict(numbers)
        for position, number in numbers.items():
            users = signature.arguments[position].users
            if isinstance(number, float) and any(user.target != "item" for user in users):
                arguments[position] = torch.tensor(number, dtype=torch.float64)
        for input, tensor in zip(signature.inputs, tensors, strict=True):
            arguments[input.position] = _permute(tensor, np.argsort(input.order).tolist())
        for position, (tensor, axis) in signature.sizes.items():
            arguments[position] = arguments[tensor].size(axis)
        replay = _Replay(graph, {signature.arguments[p]: n for p, n in numbers.items()})
        replay.run(initial_env={signature.arguments[p]: value for p, value in arguments.items()})
        return tuple(_permute(replay.env[r.node], r.order) for r in signature.results)


def _permute(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    return tensor if list(order) == sorted(order) else tensor.permute(order)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's advice is about a call that the user did not make."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _admit(graph: GraphModule) -> None:
    """Refuses a call that is not proved, and decomposes those that the exporter gets wrong."""
    for node in graph.graph.nodes:
        if node.op != "call_function":
            continue
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda n: n.meta.get("val"))
        call = Call(node.target, args, kwargs, node.meta.get("val"))
        if reason := refusal(call):
            line = calling_line(node)
            raise Error(f"{reason} ({line})" if line else reason)
        # The exporter traces the graph once more, and so goes through a Python function.
        node.target = replacement(call)
    graph.recompile()


def to_onnx(
    module: torch.nn.Module,
    tensors: Mapping[str, torch.Tensor],
    dynamic_axes: Sequence[Sequence[int]],
) -> tuple[Any, Any]:
    """The `ExportedProgram` and the `ModelProto` of a module that takes tensors like these."""
    try:
        from onnxscript import optimizer
    except ImportError:
        raise Error("PyTorch's ONNX export needs `pip install onnx onnxscript`") from None
    axes = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in dynamic_axes)
    try:
        with _quiet(), torch.inference_mode(False), torch.no_grad():
            # Never read or written, so they take no memory.
            examples = tuple(torch.empty(t.shape, dtype=t.dtype) for t in tensors.values())
            # So that a refusal can name the user's line.
            with torch.fx.traceback.preserve_node_meta():
                program = torch.export.export(
                    module, examples, dynamic_shapes=(axes,) if any(axes) else None, strict=False
                )
            _admit(program.graph_module)
            exported = torch.onnx.export(
                program,
                input_names=list(tensors),
                opset_version=_OPSET,
                dynamo=True,
                # Its rewrites are approximate: they drop the addition of 1e-9.
                optimize=False,
                verbose=False,
            )
            optimizer.inline(exported.model)
            optimizer.fold_constants(exported.model, onnx_shape_inference=True)
            optimizer.remove_unused_nodes(exported.model)
            model = exported.model_proto
    except Error:
        raise
    except Exception as error:  # The exporter's errors have no common base.
        raise Error(f"PyTorch cannot export it to ONNX: {_first_cause(error)}") from error
    specs = exported.exported_program.graph_signature.output_specs
    if any(spec.kind != OutputKind.USER_OUTPUT for spec in specs):
        raise Error("it changes an input, a parameter or a buffer in place")
    # The exporter itself adds these operators, which are not on the list.
    calls = (node for node in exported.exported_program.graph.nodes if node.op == "call_function")
    if any("scatter" in str(call.target) for call in calls):
        raise Error("it changes a part of a tensor in place")
    return program, model


class Export:
    """The graph in ONNX, for the given values of its numbers. Its weights are still inputs."""

    def __init__(
        self,
        graph: GraphModule,
        signature: Signature,
        numbers: Sequence[Any],
        arguments: Sequence[Any],
        dynamic: bool,
    ) -> None:
        # As text, in which -0.0 is not 0.0, and NaN is itself.
        self._numbers = repr(numbers)
        tensors = {i.name: arguments[i.position].permute(i.order) for i in signature.inputs}
        axes = [input.dynamic_axes if dynamic else () for input in signature.inputs]
        program, self._onnx = to_onnx(_DenseFunction(graph, signature, numbers), tensors, axes)
        self._accepts = _shape_guard(program, signature, [tuple(t.shape) for t in tensors.values()])

    def is_for(self, numbers: Sequence[Any], shapes: _Shapes) -> bool:
        """`shapes` are those of the inputs that have dynamic axes."""
        return repr(numbers) == self._numbers and self._accepts(shapes)

    def compile(self, weights: Mapping[str, Array], options: Mapping[str, Any]) -> Model:
        """`weights` become constants. They go through a file, as a protobuf ends at 2 GB."""
        import onnx

        model = onnx.ModelProto()
        model.CopyFrom(self._onnx)
        types = {input.name: input.type.tensor_type.elem_type for input in model.graph.input}
        with tempfile.TemporaryDirectory(prefix="fuse-torch-") as folder:
            with Path(folder, "weights").open("wb") as file:
                for name, array in weights.items():
                    place = {"location": "weights", "offset": file.tell(), "length": array.nbytes}
                    model.graph.initializer.add(
                        name=name,
                        data_type=types[name],
                        dims=array.shape,
                        data_location=onnx.TensorProto.EXTERNAL,
                        external_data=[{"key": k, "value": str(v)} for k, v in place.items()],
                    )
                    file.write(array.ravel().view(np.uint8).data)
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            try:
                return compile(path, **options)
            except Error as error:
                # The files are about to go.
                message = str(error).partition("\nto reproduce")[0]
                raise Error(message.replace(f"{path}: ", "")) from None


def _shape_guard(
    program: Any, signature: Signature, traced: Sequence[tuple[int, ...]]
) -> Callable[[_Shapes], bool]:
    """An export may assume more about the shapes than Dynamo's guards ensure."""
    positions = [index for index, input in enumerate(signature.inputs) if input.dynamic_axes]
    if not program.range_constraints:
        return tuple(traced[index] for index in positions).__eq__
    names = program.graph_signature.user_inputs
    placeholders = [node for node in program.graph.nodes if node.name in names]
    fakes = [placeholders[index].meta["val"] for index in positions]
    environment = fakes[0].fake_mode.shape_env
    condition = environment.produce_guards_expression(fakes, ignore_static=False) or "True"

    @functools.lru_cache(_MAX_SHAPES)
    def accepts(shapes: _Shapes) -> bool:
        tensors = [torch.empty(shape, device="meta") for shape in shapes]
        return bool(environment.evaluate_guards_expression(condition, tensors))

    return accepts
