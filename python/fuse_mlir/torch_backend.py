"""The backend of `torch.compile(model, backend="fuse")`. See docs/pytorch.md."""

from __future__ import annotations

import inspect
import logging
import re
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

import torch
import torch._inductor.config
from torch.fx import GraphModule

from fuse_mlir._compile import compile
from fuse_mlir._library import Error
from fuse_mlir._model import Model
from fuse_mlir._torch_export import Export
from fuse_mlir._torch_memory import as_array, as_tensor
from fuse_mlir._torch_signature import Input, Signature
from fuse_mlir._torch_source import traced_function

__all__ = ["EagerFallbackWarning", "backend"]

_log = logging.getLogger(__name__)
_KEYWORDS = inspect.signature(compile).parameters.keys()
# These are about a model's inputs and outputs, which the backend chooses.
_OF_PORTS = {"shapes", "outputs", "overridable", "slices", "carry"}
_OPTIONS = _KEYWORDS - _OF_PORTS - {"model", "abi", "stop_after", "entry"} | {"freeze"}
_MAX_EXPORTS = 8
# Freezing is a compilation. It stops once this many sets of weights went after a single call.
_MAX_WASTED_FREEZES = 3
# PyTorch's export is not thread-safe.
_lock = threading.RLock()


class EagerFallbackWarning(UserWarning):
    """A graph runs in eager PyTorch and not in Fuse."""


@dataclass
class _Instance:
    """A model for one set of frozen weights. All instances of a module's class share a graph."""

    model: Model
    # They tell when a weight is gone, before another tensor can take its id.
    references: list[weakref.ref[torch.Tensor]]
    calls: int = 0


class _Models:
    """The compiled models of one export."""

    def __init__(self, export: Export, options: Mapping[str, Any]) -> None:
        self.export, self._options = export, options
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._wasted = 0

    def select(self, frozen: Sequence[Input], arguments: Sequence[Any]) -> Model:
        """A model that has the `frozen` arguments as constants, or else takes them as inputs."""
        key = tuple([id(arguments[weight.position]) for weight in frozen])
        if key not in self._instances and self._wasted >= _MAX_WASTED_FREEZES:
            key, frozen = (), ()
        if key not in self._instances:
            tensors = {weight: arguments[weight.position] for weight in frozen}
            references = [weakref.ref(t, lambda _: self._discard(key)) for t in tensors.values()]
            self._instances[key] = _Instance(self._compile(tensors), references)
        instance = self._instances[key]
        instance.calls += 1
        return instance.model

    def _discard(self, key: tuple[int, ...]) -> None:
        instance = self._instances.pop(key, None)
        if instance and instance.calls == 1:
            self._wasted += 1

    def _compile(self, constants: Mapping[Input, torch.Tensor]) -> Model:
        arrays = {w.name: as_array(t).transpose(w.order) for w, t in constants.items()}
        model = self.export.compile(arrays, self._options)
        if _log.isEnabledFor(logging.INFO):
            counts = len(model.report()["kernels"]), len(model.inputs), len(constants)
            _log.info("compiled %d kernels, with %d inputs and %d constant weights", *counts)
        return model


class _CompiledGraph:
    """Exports and compiles in its first call, since Dynamo is still tracing when it is made."""

    def __init__(
        self,
        graph: GraphModule,
        signature: Signature,
        options: Mapping[str, Any],
        freeze: bool,
        warn: Callable[[Exception], None],
    ) -> None:
        self._graph, self._signature, self._options, self._warn = graph, signature, options, warn
        self._inputs = {input.name: input for input in signature.inputs}
        self._frozen = [input for input in signature.inputs if freeze and input.is_weight]
        self._dynamic = any(input.dynamic_axes for input in signature.inputs)
        self._exports: list[_Models] = []
        # Why no further export is tried.
        self._refusal: str | None = None

    def __call__(self, *given: Any) -> Any:
        arguments = (*given, *self._signature.attributes)
        try:
            with _lock:
                model = self._select(arguments)
            inputs = [self._inputs[port.name] for port in model.inputs]
            feeds = {i.name: as_array(arguments[i.position]).transpose(i.order) for i in inputs}
            results = [as_tensor(array) for array in model.run(feeds)]
            return self._signature.outputs(arguments, results)
        except (Error, OSError) as error:
            reason = error
        # If the call is at fault, this raises PyTorch's own error, and there is nothing to say.
        outputs = self._graph(*given)
        self._warn(reason)
        return outputs

    def _select(self, arguments: Sequence[Any]) -> Model:
        numbers = [arguments[position] for position in self._signature.numbers]
        numbers = [n.item() if isinstance(n, torch.Tensor) else n for n in numbers]
        shapes = tuple(
            [
                tuple([arguments[input.position].size(axis) for axis in input.order])
                for input in self._signature.inputs
                if input.dynamic_axes
            ]
        )
        for models in self._exports:
            if models.export.is_for(numbers, shapes):
                return models.select(self._frozen, arguments)
        if self._refusal is None and len(self._exports) == _MAX_EXPORTS:
            self._refusal = (
                f"it needs a compilation for each shape or number, and had {_MAX_EXPORTS}"
            )
        while self._refusal is None:
            try:
                export = Export(self._graph, self._signature, numbers, arguments, self._dynamic)
                models = _Models(export, self._options)
                model = models.select(self._frozen, arguments)
            except Error as error:
                # What fails with dynamic shapes may work with fixed ones.
                self._refusal, self._dynamic = None if self._dynamic else str(error), False
            else:
                self._exports.append(models)
                return model
        raise Error(self._refusal)


class _Backend:
    __name__ = "fuse"

    def __init__(self) -> None:
        self._warned: set[tuple[str, str, str]] = set()

    def __call__(
        self,
        graph: GraphModule,
        arguments: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Callable[..., Any]:
        """`options` are `freeze` and keywords of `fuse_mlir.compile`. Modes are Inductor's."""
        options = {"threads": torch.get_num_threads(), **(options or {})}
        if unknown := sorted(options.keys() - _OPTIONS):
            raise Error(f"unknown option '{unknown[0]}'; there are {', '.join(sorted(_OPTIONS))}")
        freeze = options.pop("freeze", torch._inductor.config.freezing)
        if not isinstance(freeze, bool):
            raise Error(f"the option 'freeze' must be True or False, not {freeze!r}")
        code = traced_function(graph)
        eager: Callable[..., Any] = graph.forward
        try:
            signature = Signature(graph, arguments)
        except Error as error:
            self._warn(code, error)
            return eager
        if not signature.results:
            # It only makes views or changes its inputs, so there is nothing to compile.
            return eager
        return _CompiledGraph(graph, signature, options, freeze, partial(self._warn, code))

    def reset(self) -> None:
        """Called by `torch.compiler.reset`."""
        self._warned.clear()

    def _warn(self, code: CodeType, reason: Exception) -> None:
        """Once for a function and a reason, however often Dynamo splits or retraces it."""
        name = re.sub(r"torch_dynamo_resume_in_(\w+?)(_at_\d+)+", r"\1", code.co_qualname)
        if (key := (code.co_filename, name, str(reason))) not in self._warned:
            self._warned.add(key)
            message = f"Fuse leaves a graph of {name} to eager PyTorch: {reason}"
            warnings.warn_explicit(
                message, EagerFallbackWarning, code.co_filename, code.co_firstlineno
            )


backend = _Backend()
