"""What an ONNX model declares, in the forms that ONNX Runtime's getters give."""

from __future__ import annotations

import ctypes
import importlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuse_mlir._library import Error, check, encode, library

# By their numbers in ONNX.
_TYPE_NAMES = (
    *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4"),
)
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_ONNX_NAMES = {ours: theirs for theirs, ours in _NUMPY_NAMES.items()}
# Earlier versions had to list every initializer as an input, so that says nothing there.
_FIRST_IR_VERSION_WITH_OVERRIDES = 4
_NO_MODEL_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or output, with a `type` such as "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Description:
    metadata: ModelMetadata
    inputs: list[NodeArg]
    overridable: list[NodeArg]
    outputs: list[NodeArg]
    constants: list[str]
    has_external_data: bool


def spell_type(element: int | str) -> str:
    """ONNX Runtime's name for tensors of a type, given ONNX's number or NumPy's name."""
    if isinstance(element, int):
        element = _TYPE_NAMES[element if 0 <= element < len(_TYPE_NAMES) else 0]
    return f"tensor({_ONNX_NAMES.get(element, element)})"


def to_dtype(spelled: str) -> np.dtype[Any]:
    """The inverse of `spell_type`."""
    name = spelled.removeprefix("tensor(").removesuffix(")")
    try:
        if name == "bfloat16":  # Importing it teaches NumPy the name.
            importlib.import_module("ml_dtypes")
        return np.dtype(_NUMPY_NAMES.get(name, name))
    except (ImportError, TypeError) as error:
        raise Error(f"NumPy has no arrays for {spelled}: {error}") from None


def describe(model: str | bytes) -> Description:
    """Reads a path or a serialized model."""
    text = ctypes.c_void_p()
    if isinstance(model, str):
        check(library().fuseModelDescribeFile(encode(model), text))
    else:
        check(library().fuseModelDescribeBuffer(model, len(model), b"<bytes>", text))
    try:
        declared = json.loads(ctypes.string_at(text))
    finally:
        library().fuseStringDestroy(text)

    def read(key: str) -> list[NodeArg]:
        return [NodeArg(p["name"], spell_type(p["type"]), p["shape"] or []) for p in declared[key]]

    if declared["metadata"]["version"] is None:
        declared["metadata"]["version"] = _NO_MODEL_VERSION
    overrides = declared["ir_version"] >= _FIRST_IR_VERSION_WITH_OVERRIDES
    return Description(
        ModelMetadata(**declared["metadata"]),
        read("inputs"),
        read("initialized_inputs") if overrides else [],
        read("outputs"),
        declared["constants"],
        declared["has_external_data"],
    )
