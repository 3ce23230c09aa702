"""NumPy arrays as the C API takes and gives them."""

from __future__ import annotations

import ctypes
import importlib
import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuse_mlir._library import Error, FuseKernelProfile, decode, library

Array = NDArray[Any]

_CACHE_LINE = 64
# A smaller output is not worth the microsecond that aligning it takes.
_ALIGN_FROM_BYTES = 1 << 16


@dataclass(frozen=True)
class Port:
    """An input or output. A dynamic dimension is its name, or `None`."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]


class KernelProfile(TypedDict):
    seconds: float
    flops: int
    bytes: int


def read_profile(records: Iterable[FuseKernelProfile]) -> list[KernelProfile]:
    return [{"seconds": r.seconds, "flops": r.flops, "bytes": r.bytes} for r in records]


def read_ports(getter: Any, handle: ctypes.c_void_p) -> tuple[Port, ...]:
    count = ctypes.c_size_t()
    ports = []
    for port in getter(handle, count)[: count.value]:
        dims = zip(port.dims[: port.rank], port.dimNames[: port.rank], strict=True)
        shape = tuple(size if size >= 0 else decode(name) or None for size, name in dims)
        ports.append(Port(decode(port.name), decode(port.type), shape))
    return tuple(ports)


def dtype_of(port: Port) -> np.dtype[Any]:
    if port.dtype in ("bfloat16", "int4", "uint4"):
        try:  # Importing it teaches NumPy the name.
            importlib.import_module("ml_dtypes")
        except ImportError:
            message = f"the output '{port.name}' is {port.dtype}, which needs ml_dtypes"
            raise Error(message) from None
    return np.dtype(port.dtype)


def as_dense(name: str, value: ArrayLike) -> Array:
    """`value` itself if generated code can read it, or else a copy that it can."""
    if type(value) is np.ndarray:
        flags = value.flags
        if flags.c_contiguous and flags.aligned and value.dtype.isnative:
            return value
    try:
        array = np.asarray(value)
        return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    except (TypeError, ValueError) as error:
        raise Error(f"the input '{name}' is not an array: {error}") from None
    except MemoryError as error:
        raise Error(f"cannot allocate a contiguous copy of the input '{name}': {error}") from None


def address_of(array: Array) -> int:
    try:  # Several times as fast as `.ctypes`, but not for read-only or empty arrays.
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):
        return array.ctypes.data


def allocate(dtype: np.dtype[Any], shape: tuple[int, ...], size: int) -> Array:
    if size < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % _CACHE_LINE)


def view_bytes(address: int, size: int, owner: object) -> memoryview:
    """Bytes that keep `owner` alive."""
    memory: Any = (ctypes.c_ubyte * size).from_address(address)
    memory.owner = owner
    return memoryview(memory)


def adopt_outputs(handle: ctypes.c_void_p, ports: Sequence[Port]) -> list[Array]:
    """The arrays share the memory of a `FuseOutputs`, which goes with the last of them."""
    weakref.finalize(handle, library().fuseOutputsDestroy, handle.value).atexit = False
    count = ctypes.c_size_t()
    tensors = library().fuseOutputsGetTensors(handle, count)[: count.value]
    outputs = []
    for port, tensor in zip(ports, tensors, strict=True):
        dtype, shape = dtype_of(port), tensor.dims[: tensor.rank]
        memory = view_bytes(tensor.data, math.prod(shape) * dtype.itemsize, owner=handle)
        outputs.append(np.ndarray(shape, dtype, memory))
    return outputs
