"""Reads ONNX Runtime's options, and refuses those that Fuse cannot honour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuse_mlir._library import Error

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None

CPU = "CPUExecutionProvider"
# It runs no operator, but some builds list it first, and libraries then ask for it.
_IDLE_PROVIDER = "AzureExecutionProvider"

_REFUSED_ATTRIBUTES = {
    "optimized_model_filepath": "it writes no ONNX files",
    "enable_profiling": "use session.fuse_model.profile",
}
_REFUSED_ENTRIES = {
    "ep.context_enable": "use session.fuse_model.save",
    "session.intra_op_thread_affinities": "set OMP_PLACES",
    "session.model_external_initializers_file_folder_path": "pass the path of a model there",
}


def _get_entry(options: Any, key: str) -> str:
    try:
        return str(options.get_session_config_entry(key))
    except (AttributeError, RuntimeError):
        return ""


def check_session_options(options: Any) -> None:
    for name, advice in _REFUSED_ATTRIBUTES.items():
        if getattr(options, name, None):
            raise Error(f"Fuse cannot honour the session option {name}: {advice}")
    for key, advice in _REFUSED_ENTRIES.items():
        if _get_entry(options, key) not in ("", "0"):
            raise Error(f"Fuse cannot honour the session entry {key}: {advice}")


def check_run_options(options: Any) -> None:
    if getattr(options, "terminate", False):
        raise Error("the call's options say to terminate")


def name_providers(providers: Providers) -> list[str]:
    """In their order of priority, without the one that runs nothing."""
    if isinstance(providers, str):
        raise Error(f"providers must be a list, such as ['{providers}']")
    names = [entry if isinstance(entry, str) else entry[0] for entry in providers or ()]
    return [name for name in names if name != _IDLE_PROVIDER]


def check_providers(providers: Providers) -> None:
    if (names := name_providers(providers)) and CPU not in names:
        raise Error(f"Fuse runs on the CPU, but the providers are {', '.join(names)}; add {CPU}")
