"""Has Fuse serve the sessions that libraries make with ONNX Runtime.

The patch is on the class's constructor, not on its name, so it reaches modules that imported the
name before. A session that Fuse takes changes its class to one that derives from both.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from fuse_mlir import _probes
from fuse_mlir._library import Error
from fuse_mlir._model import Array
from fuse_mlir._session import InferenceSession, adapt, check_keywords
from fuse_mlir._session_options import CPU, Providers, name_providers


class OnnxRuntimeFallbackWarning(UserWarning):
    """Under `patch_onnxruntime`, ONNX Runtime runs a model or a call that Fuse refuses."""

    __module__ = "fuse_mlir"


def _onnxruntime() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise Error("onnxruntime is not installed; use fuse_mlir.InferenceSession") from None


def _warn(what: str, refusal: Error) -> None:
    message = f"Fuse leaves {what} to ONNX Runtime: {refusal}"
    warnings.warn(message, OnnxRuntimeFallbackWarning, stacklevel=3)


def _prefers_cpu(providers: Providers) -> bool:
    if isinstance(providers, str):
        return False
    available = _onnxruntime().get_available_providers()
    return next((name for name in name_providers(providers) if name in available), CPU) == CPU


class _ServedSession(InferenceSession):
    """Gives ONNX Runtime the calls that Fuse refuses, so callers get the errors they know."""

    # ONNX Runtime's constructor, and what the library passed to it.
    _initialize: Callable[..., None]
    _arguments: dict[str, Any]
    _given_class: type
    _fallback: Any = None
    _has_warned = False

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Array]:
        try:
            return super().run(output_names, input_feed, run_options)
        except Error as error:
            refusal = error
        names = output_names or list(self._positions)
        outputs: list[Array] = self._get_fallback(refusal).run(names, input_feed, run_options)
        if not self._has_warned:
            self._has_warned = True
            _warn(f"a call of {self._model_path or 'a model'}", refusal)
        return outputs

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        if not _prefers_cpu(providers):
            moved = self._make_original(providers=providers, provider_options=provider_options)
            self.__class__ = self._given_class
            vars(self).update(vars(moved), fuse_model=None, _overriding=None, _fallback=None)

    def __getattr__(self, name: str) -> Any:
        # The rest of ONNX Runtime's methods end here, for want of its fields.
        raise AttributeError(
            f"a session that Fuse runs has no '{name}'; make this one outside patch_onnxruntime"
        )

    def _make_original(self, **changes: Any) -> Any:
        original = object.__new__(_onnxruntime().InferenceSession)
        self._initialize(original, **{**self._arguments, "path_or_bytes": self._source, **changes})
        return original

    def _get_fallback(self, refusal: Error) -> Any:
        with self._compiling:
            if self._fallback is None:
                if self._has_source_changed():
                    raise refusal
                try:
                    self._fallback = self._make_original()
                except Exception as error:
                    raise refusal from error
            return self._fallback


@functools.cache
def _get_served_class(given: type) -> type:
    """Puts Fuse's methods between ONNX Runtime's and those of a library's subclass."""
    theirs = _onnxruntime().InferenceSession
    bases = (_ServedSession, theirs) if given is theirs else (given, _get_served_class(theirs))
    return type(given.__name__, bases, {"__module__": "fuse_mlir"})


def _patch_constructor(initialize: Callable[..., None]) -> Callable[..., None]:
    own_keywords = inspect.signature(InferenceSession).parameters.keys()

    @functools.wraps(initialize)
    def construct(
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        arguments = {
            "path_or_bytes": path_or_bytes,
            "sess_options": sess_options,
            "providers": providers,
            "provider_options": provider_options,
            **kwargs,
        }
        latest = _patches[-1:]
        # Its quantizer and optimizer make sessions to write files, or to measure its own results.
        # Fuse's probes must reach it too.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_tool = caller.startswith(("onnxruntime.", _probes.__name__)) or getattr(
            sess_options, "optimized_model_filepath", None
        )
        if not latest or is_tool or not _prefers_cpu(providers):
            return initialize(session, **arguments)
        known = {name: arguments[name] for name in own_keywords & arguments.keys()}
        known["providers"] = None
        try:
            served = InferenceSession(**known, **latest[0].options)
        except Error as error:
            refusal = error
        else:
            given: type = type(session)
            session.__class__ = _get_served_class(given)
            vars(session).update(
                vars(served), _initialize=initialize, _arguments=arguments, _given_class=given
            )
            return None
        # First, since a model that both refuse needs only ONNX Runtime's error.
        initialize(session, **arguments)
        return _warn(session._model_path or "a model", refusal)

    return construct


class Patch:
    """What `patch_onnxruntime` returns. Leaving it as a context undoes it."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def undo(self) -> None:
        """Later sessions are ONNX Runtime's again. Those that Fuse runs go on working."""
        with _patching, contextlib.suppress(ValueError):
            _patches.remove(self)
            if not _patches:
                theirs = _onnxruntime().InferenceSession
                theirs.__init__ = theirs.__init__.__wrapped__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


# Those in force. The last one's options count.
_patches: list[Patch] = []
_patching = threading.Lock()


def patch_onnxruntime(**options: Any) -> Patch:
    """From now on, in all threads, Fuse runs each new `onnxruntime.InferenceSession` that it can.

    The options are those of `compile`, but for `outputs`, `slices` and `carry`. ONNX Runtime keeps
    a model that Fuse refuses, with an `OnnxRuntimeFallbackWarning`.
    """
    for name in ("outputs", "slices", "carry"):
        if options.get(name) is not None:
            raise TypeError(
                f"patch_onnxruntime has no option '{name}', since a model or a call that is left "
                "to ONNX Runtime would have other outputs; pass it to fuse_mlir.InferenceSession"
            )
    check_keywords(options)
    onnxruntime, patch = _onnxruntime(), Patch(options)
    with _patching:
        adapt(onnxruntime)
        if not _patches:
            theirs = onnxruntime.InferenceSession
            theirs.__init__ = _patch_constructor(theirs.__init__)
        _patches.append(patch)
    return patch
