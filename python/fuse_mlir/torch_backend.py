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
from types import CodeType
from typing import Any

import torch
from torch.fx import GraphModule

from fuse_mlir._compile import compile
from fuse_mlir._library import Error
from fuse_mlir._model import Model
from fuse_mlir._torch_export import Export
from fuse_mlir._torch_memory import as_array, as_tensor, fingerprint
from fuse_mlir._torch_signature import Input, Signature

__all__ = ["EagerFallbackWarning", "backend"]

_log = logging.getLogger(__name__)
_OPTIONS = inspect.signature(compile).parameters.keys() - {"model", "shapes", "stop_after", "entry"}
_MAX_EXPORTS = 8
# Packing weights is a compilation. Once that has been wasted this often, it waits until they have
# stayed the same for a number of calls.
_MAX_WASTED_PACKINGS = 3
_CALLS_BEFORE_REPACKING = 100
# PyTorch's export is not thread-safe, and neither is watching a tensor.
_lock = threading.RLock()


class EagerFallbackWarning(UserWarning):
    """A graph runs in eager PyTorch and not in Fuse."""


@dataclass
class _Instance:
    """One set of weights. Dynamo gives all instances of a module class the same graph."""

    fingerprints: list[object]
    # They tell when a weight is gone, before another tensor can take its id.
    references: list[weakref.ref[torch.Tensor]]
    calls: int = 0
    model: Model | None = None


class _Models:
    """The compiled models of one export."""

    def __init__(self, export: Export, options: Mapping[str, Any]) -> None:
        self.export, self._options = export, options
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._unpacked: Model | None = None
        self._wasted = 0

    def select(self, weights: Sequence[Input], arguments: Sequence[Any]) -> Model:
        """A model whose constants are the present values of the weights."""
        tensors = [arguments[weight.position] for weight in weights]
        key = tuple(map(id, tensors))
        fingerprints: list[object] = [fingerprint(tensor) for tensor in tensors]
        instance = self._instances.get(key)
        if instance is None or instance.fingerprints != fingerprints:
            self._discard(key)
            references = [weakref.ref(tensor, lambda _: self._discard(key)) for tensor in tensors]
            instance = self._instances[key] = _Instance(fingerprints, references)
        instance.calls += 1
        if instance.model is None and (
            self._wasted < _MAX_WASTED_PACKINGS or instance.calls > _CALLS_BEFORE_REPACKING
        ):
            watched = zip(weights, tensors, fingerprints, strict=True)
            instance.model = self._compile({w: t for w, t, known in watched if known})
        if instance.model:
            return instance.model
        self._unpacked = self._unpacked or self._compile({})
        return self._unpacked

    def _discard(self, key: tuple[int, ...]) -> None:
        instance = self._instances.pop(key, None)
        if instance and instance.calls <= _CALLS_BEFORE_REPACKING:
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
        warn: Callable[[Exception], None],
    ) -> None:
        self._graph, self._signature, self._options, self._warn = graph, signature, options, warn
        self._inputs = {input.name: input for input in signature.inputs}
        self._weights = [input for input in signature.inputs if input.is_weight]
        self._dynamic = any(input.dynamic_axes for input in signature.inputs)
        self._exports: list[_Models] = []
        # Why no further export is tried.
        self._refusal: str | None = None

    def __call__(self, *arguments: Any) -> Any:
        try:
            with _lock:
                model = self._select(arguments)
            inputs = [self._inputs[port.name] for port in model.inputs]
            feeds = {i.name: as_array(arguments[i.position]).transpose(i.order) for i in inputs}
            results = model.run(feeds)
        except (Error, OSError) as error:
            reason = error
        else:
            return self._signature.outputs(arguments, [as_tensor(array) for array in results])
        # If the call is at fault, this raises PyTorch's own error, and there is nothing to say.
        outputs = self._graph(*arguments)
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
                return models.select(self._weights, arguments)
        if self._refusal is None and len(self._exports) == _MAX_EXPORTS:
            self._refusal = (
                f"it needs a compilation for each shape or number, and had {_MAX_EXPORTS}"
            )
        while self._refusal is None:
            try:
                export = Export(self._graph, self._signature, numbers, arguments, self._dynamic)
                models = _Models(export, self._options)
                model = models.select(self._weights, arguments)
            except Error as error:
                # What fails with dynamic shapes may work with fixed ones.
                self._refusal, self._dynamic = None if self._dynamic else str(error), False
            else:
                self._exports.append(models)
                return model
        raise Error(self._refusal)


def _traced_function() -> CodeType:
    """The outermost, apart from wrappers, which take `*args, **kwargs`."""
    codes: list[CodeType] = torch._guards.TracingContext.get_traced_code()
    variadic = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return next((code for code in codes if code.co_flags & variadic != variadic), codes[0])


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
        """`options` are keywords of `fuse_mlir.compile`. The modes are Inductor's, and ignored."""
        options = {"threads": torch.get_num_threads(), **(options or {})}
        if unknown := sorted(options.keys() - _OPTIONS):
            raise Error(f"unknown option '{unknown[0]}'; there are {', '.join(sorted(_OPTIONS))}")
        code = _traced_function()
        eager: Callable[..., Any] = graph.forward
        try:
            signature = Signature(graph, arguments)
        except Error as error:
            self._warn(code, error)
            return eager
        if not signature.results:
            # It only makes views or changes its inputs, so there is nothing to compile.
            return eager
        return _CompiledGraph(graph, signature, options, lambda error: self._warn(code, error))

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
