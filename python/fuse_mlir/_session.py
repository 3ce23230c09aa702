"""A compiled model behind the interface of ONNX Runtime's `InferenceSession`."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fuse_mlir._binding import IOBinding, to_ort_values
from fuse_mlir._compile import compile
from fuse_mlir._description import ModelMetadata, NodeArg, describe, spell_type, to_dtype
from fuse_mlir._library import Error
from fuse_mlir._model import Array, Model, Port
from fuse_mlir._probes import check_no_adapter, check_no_weights
from fuse_mlir._session_options import (
    CPU,
    Providers,
    check_providers,
    check_run_options,
    check_session_options,
)

# Each has weights of its own.
_MAX_OVERRIDING_MODELS = 2
# The keywords of `compile` that a session sets itself, or that leave nothing to run.
_OWN_KEYWORDS = {"model", "overridable", "entry", "abi", "stop_after"}


def check_keywords(options: Mapping[str, object]) -> None:
    known = inspect.signature(compile).parameters.keys() - _OWN_KEYWORDS
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"a session has no option '{unknown[0]}', only {', '.join(sorted(known))}")


@functools.cache
def adapt(onnxruntime: Any) -> None:
    """Has ONNX Runtime's `IOBinding` work with Fuse's sessions. Its own see no difference."""
    theirs = onnxruntime.IOBinding
    ours, initialize = type("IOBinding", (IOBinding, theirs), {}), theirs.__init__

    @functools.wraps(initialize)
    def bind(binding: Any, session: object) -> None:
        if isinstance(session, InferenceSession):
            binding.__class__ = ours
            IOBinding.__init__(binding, session)
        else:
            initialize(binding, session)

    theirs.__init__ = bind


def _identify(source: str | bytes) -> object:
    """Changes if a file is written or replaced."""
    if isinstance(source, bytes) or not os.path.exists(source):
        return None
    status = os.stat(source)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _merge(port: Port, declared: NodeArg) -> NodeArg:
    """The sizes that the compiler knows, and else the file's names, which callers compute with."""
    shape = list(port.shape)
    if len(shape) == len(declared.shape):
        for axis, size in enumerate(declared.shape):
            if size is not None and not isinstance(shape[axis], int):
                shape[axis] = size
    return NodeArg(port.name, spell_type(port.dtype), shape)


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Any number of threads may call it at once.

    Further keywords are those of `compile`. `fuse_model` is what that returned.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: int = 0,
        **options: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"expected a path or bytes, not {type(path_or_bytes).__name__}")
        check_keywords(options)
        if onnxruntime := sys.modules.get("onnxruntime"):
            adapt(onnxruntime)
        check_providers(providers)
        check_session_options(sess_options)
        if int(read_config_from_model):
            raise Error("Fuse cannot honour read_config_from_model: pass sess_options")
        if options.get("threads") is None:
            options["threads"] = getattr(sess_options, "intra_op_num_threads", 0) or None

        # Libraries read this under ONNX Runtime's name for it.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._source = (
            path_or_bytes
            if isinstance(path_or_bytes, bytes)
            else os.path.join(os.getcwd(), path_or_bytes)
        )
        self._source_identity = _identify(self._source)
        self._given_options, self._compile_options = sess_options, options
        self._description = describe(self._source)
        check_no_weights(sess_options, self._description)
        self.fuse_model = compile(self._source, **options)

        declared = {port.name: port for port in self._description.outputs}
        self._outputs = [
            _merge(port, declared.get(port.name, NodeArg("", "", [])))
            for port in self.fuse_model.outputs
        ]
        self._inputs = self._description.inputs
        if options.get("shapes"):
            self._inputs = list(map(_merge, self.fuse_model.inputs, self._inputs))
        self._positions = {port.name: index for index, port in enumerate(self._outputs)}
        self._overridable = frozenset(port.name for port in self._description.overridable)
        self._overriding: dict[frozenset[str], Model] = {}
        self._compiling = threading.Lock()

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._description.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._description.metadata

    def get_session_options(self) -> Any:
        """Those that were given, or else ONNX Runtime's defaults if it has been imported."""
        if self._given_options is None and (onnxruntime := sys.modules.get("onnxruntime")):
            return onnxruntime.SessionOptions()
        return self._given_options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Array]:
        """Returns the outputs of these names, or all if there are none."""
        if run_options is not None:
            check_run_options(run_options)
            # An adapter can only feed initializers that are inputs.
            if self._overridable:
                check_no_adapter(run_options)
        positions = self._find_outputs(output_names) if output_names else None
        if not isinstance(input_feed, Mapping):
            raise Error(f"expected the inputs by name, not a {type(input_feed).__name__}")
        if set(map(type, input_feed.values())) != {np.ndarray}:
            input_feed = {name: self._convert(name, value) for name, value in input_feed.items()}
        model = self.fuse_model
        if self._overridable and (overridden := self._overridable.intersection(input_feed)):
            model = self._compile_overriding(overridden)
        outputs = model.run(input_feed)
        return outputs if positions is None else [outputs[position] for position in positions]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        return to_ort_values(self.run(output_names, input_dict_ort_values, run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Has another thread call `callback(outputs, user_data, error)`. No error is ""."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise Error("an IOBinding must be used with the session that it was made for")
        iobinding._run(self, run_options)

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise Error(f"output_names must be a list, such as ['{names}']")
        try:
            return [self._positions[name] for name in names]
        except KeyError as name:
            known = ", ".join(map(repr, self._positions))
            raise Error(f"the model has no output {name}; it gives {known}") from None

    def _convert(self, name: str, value: Any) -> Any:
        """Lists take the input's type, as in ONNX Runtime."""
        if type(value).__name__ == "OrtValue":
            return value.numpy()
        ports = (*self._inputs, *self._description.overridable) if type(value) is list else ()
        try:
            return next((np.array(value, to_dtype(p.type)) for p in ports if p.name == name), value)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"the input '{name}' is not an array: {error}") from None

    def _has_source_changed(self) -> bool:
        return _identify(self._source) != self._source_identity

    def _compile_overriding(self, names: frozenset[str]) -> Model:
        """Initializers stay constants, which are folded and packed, until a call feeds them."""
        with self._compiling:
            model = self._overriding.pop(names, None)
            if model is None:
                if self._has_source_changed():
                    raise Error(
                        f"feeding '{min(names)}' needs another compilation, but "
                        f"'{self._model_path}' has changed or is gone; make a new session"
                    )
                model = compile(self._source, overridable=sorted(names), **self._compile_options)
            self._overriding[names] = model
            if len(self._overriding) > _MAX_OVERRIDING_MODELS:
                del self._overriding[next(iter(self._overriding))]
            return model
