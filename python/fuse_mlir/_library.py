"""Loads libFuse and declares the C API of `Fuse-c/Model.h`."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from _fuse_native import library_path as library_path
from _fuse_native import open_library

API_VERSION = 1


class Error(Exception):
    """A model that cannot be compiled, or a call that it cannot take."""

    __module__ = "fuse_mlir"


class FuseOption(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class FusePort(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("rank", c_size_t),
        ("dims", POINTER(c_int64)),
        ("dimNames", POINTER(c_char_p)),
    )


class FuseTensor(ctypes.Structure):
    _fields_ = (
        ("type", c_char_p),
        ("rank", c_size_t),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
    )


class FuseSnapshot(ctypes.Structure):
    _fields_ = (
        ("image", c_void_p),
        ("imageBytes", c_size_t),
        ("weights", c_void_p),
        ("weightsBytes", c_size_t),
    )


class FuseKernelProfile(ctypes.Structure):
    _fields_ = (("seconds", c_double), ("flops", c_int64), ("bytes", c_int64))


# The result, then the parameters. Opaque handles and arrays of inputs are void pointers.
_COMPILE = (POINTER(FuseOption), c_size_t, POINTER(c_void_p))
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "fuseGetApiVersion": (c_int32,),
    "fuseErrorGetMessage": (c_char_p, c_void_p),
    "fuseErrorDestroy": (None, c_void_p),
    "fuseModelCompileFile": (c_void_p, c_char_p, *_COMPILE),
    "fuseModelCompileBuffer": (c_void_p, c_char_p, c_size_t, c_char_p, *_COMPILE),
    "fuseModelDestroy": (None, c_void_p),
    "fuseModelDescribeFile": (c_void_p, c_char_p, POINTER(c_void_p)),
    "fuseModelDescribeBuffer": (c_void_p, c_char_p, c_size_t, c_char_p, POINTER(c_void_p)),
    "fuseWatchInterrupt": (None, POINTER(c_int)),
    "fuseModelSave": (c_void_p, c_void_p, c_char_p, c_char_p),
    "fuseModelLoad": (c_void_p, c_char_p, c_char_p, *_COMPILE),
    "fuseModelGetSnapshot": (c_void_p, c_void_p, POINTER(FuseSnapshot)),
    "fuseModelRestore": (c_void_p, POINTER(FuseSnapshot), POINTER(c_void_p)),
    "fuseModelGetInputs": (POINTER(FusePort), c_void_p, POINTER(c_size_t)),
    "fuseModelGetOutputs": (POINTER(FusePort), c_void_p, POINTER(c_size_t)),
    "fuseModelFindInput": (c_void_p, c_void_p, c_char_p, POINTER(c_size_t)),
    "fuseModelPlan": (c_void_p, c_void_p, c_void_p, c_size_t, POINTER(c_int64)),
    "fuseModelRun": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "fuseModelRunAllocating": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, POINTER(c_void_p)),
    "fuseOutputsGetTensors": (POINTER(FuseTensor), c_void_p, POINTER(c_size_t)),
    "fuseOutputsDestroy": (None, c_void_p),
    "fuseModelStart": (c_void_p, c_void_p, POINTER(c_void_p)),
    "fuseModelStateCopy": (c_void_p, c_void_p, POINTER(c_void_p)),
    "fuseModelStateDestroy": (None, c_void_p),
    "fuseModelGetStateInputs": (POINTER(FusePort), c_void_p, POINTER(c_size_t)),
    "fuseModelGetStateOutputs": (POINTER(FusePort), c_void_p, POINTER(c_size_t)),
    "fuseModelStatePlan": (c_void_p, c_void_p, c_void_p, c_size_t, POINTER(c_int64)),
    "fuseModelStateRun": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "fuseModelStateRunAllocating": (
        c_void_p,
        c_void_p,
        c_void_p,
        c_size_t,
        c_void_p,
        POINTER(c_void_p),
    ),
    "fuseModelStateGetLength": (c_int64, c_void_p),
    "fuseModelStateTruncate": (c_void_p, c_void_p, c_int64),
    "fuseModelStateReorder": (c_void_p, c_void_p, POINTER(c_int64), c_size_t),
    "fuseModelStateSet": (c_void_p, c_void_p, c_char_p, c_void_p),
    "fuseModelStateGet": (c_void_p, c_void_p, c_char_p, POINTER(c_void_p)),
    "fuseModelGetKernelCount": (c_size_t, c_void_p),
    "fuseModelGetReport": (c_void_p, c_void_p),
    "fuseStringDestroy": (None, c_void_p),
    "fuseModelGetStoppedIR": (c_char_p, c_void_p),
}


@functools.cache
def library() -> ctypes.CDLL:
    """The loaded library. Its functions release the GIL."""
    path = library_path()
    try:
        loaded = open_library()
    except ImportError as error:
        raise Error(str(error)) from None
    if (version := loaded.fuseGetApiVersion()) != API_VERSION:
        raise Error(f"{path} has API version {version}, but this package needs {API_VERSION}")
    for name, (result, *parameters) in _SIGNATURES.items():
        if (function := getattr(loaded, name, None)) is None:
            raise Error(f"{path} is older than this package: it has no {name}")
        function.restype, function.argtypes = result, parameters
    return loaded


def encode(text: str) -> bytes:
    """A C string, in which names that are not UTF-8 survive a round trip."""
    if not isinstance(text, str) or "\0" in text:
        raise Error(f"{text!r} is not a valid name or option")
    return text.encode(errors="surrogateescape")


def encode_path(path: str | os.PathLike[str]) -> bytes:
    return encode(os.fsdecode(path) if isinstance(path, os.PathLike) else path)


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def take_message(error: int) -> str:
    message: bytes = library().fuseErrorGetMessage(error)
    library().fuseErrorDestroy(error)
    return message.decode(errors="replace")


def check(error: int | None) -> None:
    if error:
        raise Error(take_message(error))


# As with an extension module, the import fails if a system package is missing. But a checkout may
# not be built yet, and FUSE_LIBRARY is not read before the first use.
if "FUSE_LIBRARY" not in os.environ and library_path().exists():
    open_library()
