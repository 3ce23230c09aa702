"""Finds out whether ONNX Runtime's options hold weights that would replace a model's own.

Python cannot read those from the options. So ONNX Runtime applies them to a tiny model, which
then fails, or gives other results.
"""

from __future__ import annotations

import functools
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fuse_mlir._description import Description
from fuse_mlir._library import Error
from fuse_mlir._session_options import CPU

_BOOL, _EXTERNAL, _IR_VERSION, _OPSET = 9, 1, 7, 13
# No model has a use for such a tensor, so any replacement differs from it.
_EMPTY_SHAPE = (0, 7, 0)
_OWN_NAME = "fuse.probe"


def _varint(number: int) -> bytes:
    low, high = number & 127, number >> 7
    return bytes([low | 128]) + _varint(high) if high else bytes([low])


def _field(number: int, value: int | str | bytes) -> bytes:
    """A field of a protobuf message. The package `onnx` need not be installed."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _make_model(names: Iterable[str], contents: bytes) -> bytes:
    """Returns initializers of booleans. `contents` are further fields of each `TensorProto`."""
    of_booleans = _field(2, _field(1, _field(1, _BOOL)))
    graph = _field(2, _OWN_NAME) + b"".join(
        _field(5, _field(8, name) + _field(2, _BOOL) + contents)
        + _field(12, _field(1, name) + of_booleans)
        for name in names
    )
    return _field(1, _IR_VERSION) + _field(8, _field(2, _OPSET)) + _field(7, graph)


def _start(model: bytes | Path, options: Any) -> Any:
    return sys.modules["onnxruntime"].InferenceSession(model, options, [CPU], enable_fallback=0)


def _start_with_empty(names: Iterable[str], options: Any) -> Any:
    return _start(_make_model(names, b"".join(_field(1, size) for size in _EMPTY_SHAPE)), options)


def _load_external_data(options: Any) -> None:
    """Fails if the options have files in memory, since all external data must then be there."""
    location = _field(13, _field(1, "location") + _field(2, _OWN_NAME))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _OWN_NAME).write_bytes(bytes(1))
        path = Path(folder, "probe.onnx")
        path.write_bytes(_make_model([_OWN_NAME], location + _field(14, _EXTERNAL)))
        _start(path, options)


def _is_onnxruntimes(options: object, class_name: str) -> bool:
    return isinstance(options, getattr(sys.modules.get("onnxruntime"), class_name, ()))


def check_no_weights(options: Any, description: Description) -> None:
    if not _is_onnxruntimes(options, "SessionOptions"):
        return
    names = list(filter(None, description.constants)) or [_OWN_NAME]
    try:
        values = _start_with_empty(names, options).run(names, {})
        if description.has_external_data:
            _load_external_data(options)
    except Exception as error:
        raise Error(
            "Fuse cannot honour SessionOptions.add_external_initializers and its kin; save the "
            f"weights with the model. On a model without them, these options give: {error}"
        ) from None
    for name, value in zip(names, values, strict=True):
        if value.shape != _EMPTY_SHAPE:
            raise Error(
                f"Fuse cannot honour SessionOptions.add_initializer for '{name}'; save it with the "
                "model, or list it as an input and feed it"
            )


@functools.cache
def _get_idle_session() -> Any:
    options = sys.modules["onnxruntime"].SessionOptions()
    options.intra_op_num_threads = 1
    return _start_with_empty([_OWN_NAME], options)


def check_no_adapter(options: Any) -> None:
    if not _is_onnxruntimes(options, "RunOptions"):
        return
    try:
        _get_idle_session().run(None, {}, options)
    except Exception as error:
        raise Error(
            "Fuse cannot honour RunOptions.add_active_adapter; feed its parameters as inputs. "
            f"On a model without them, these options give: {error}"
        ) from None
