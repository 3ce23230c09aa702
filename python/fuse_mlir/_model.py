"""A compiled model, and its calls on NumPy arrays."""

from __future__ import annotations

import ctypes
import importlib
import itertools
import json
import math
import os
import pickle
import struct
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Self, SupportsIndex, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuse_mlir._library import (
    Error,
    FuseKernelProfile,
    FuseSnapshot,
    check,
    decode,
    encode,
    encode_path,
    library,
)

Array = NDArray[Any]
Layout = tuple[np.dtype[Any], tuple[int, ...]]

_CACHE_LINE = 64
# A smaller output is not worth the microsecond that aligning it takes.
_ALIGN_FROM_BYTES = 1 << 16
_MAX_PLANS = 256


@dataclass(frozen=True)
class Port:
    """An input or output. A dynamic dimension is its name, or `None`."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]


class Kernel(TypedDict):
    kind: str
    backend: str
    reason: NotRequired[str]
    nodes: list[str]
    rules: list[str]
    producers: list[int]
    saved_bytes: int | None


class Miss(TypedDict):
    rule: str
    node: str
    reason: str


class Report(TypedDict):
    version: int
    kernels: list[Kernel]
    missed: list[Miss]
    workspace_bytes: int
    weights_bytes: int
    variants: int
    cpu: str
    threads: int


class KernelProfile(TypedDict):
    seconds: float
    flops: int
    bytes: int


def _read_ports(getter: Any, handle: ctypes.c_void_p) -> tuple[Port, ...]:
    count = ctypes.c_size_t()
    ports = []
    for port in getter(handle, count)[: count.value]:
        dims = zip(port.dims[: port.rank], port.dimNames[: port.rank], strict=True)
        shape = tuple(size if size >= 0 else decode(name) or None for size, name in dims)
        ports.append(Port(decode(port.name), decode(port.type), shape))
    return tuple(ports)


def _dtype(port: Port) -> np.dtype[Any]:
    if port.dtype == "bfloat16":
        try:  # Importing it teaches NumPy the name.
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise Error(f"the output '{port.name}' is bfloat16, which needs ml_dtypes") from None
    return np.dtype(port.dtype)


def _dense(name: str, value: ArrayLike) -> Array:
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


def _address(array: Array) -> int:
    try:  # Several times as fast as `.ctypes`, but not for read-only or empty arrays.
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):
        return array.ctypes.data


def _allocate(dtype: np.dtype[Any], shape: tuple[int, ...], size: int) -> Array:
    if size < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % _CACHE_LINE)


def _view(address: int, size: int, owner: object) -> memoryview:
    """Bytes that keep `owner` alive."""
    memory: Any = (ctypes.c_ubyte * size).from_address(address)
    memory.owner = owner
    return memoryview(memory)


class _Tensors:
    """An array of `FuseTensor` that lacks only the data."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._pack = struct.Struct("PNPP" * len(layouts)).pack
        self._fields: list[int] = []
        self._pointees: list[object] = []
        for dtype, shape in layouts:
            name = ctypes.create_string_buffer(dtype.name.encode())
            dims = (ctypes.c_int64 * len(shape))(*shape)
            self._pointees += [name, dims]
            self._fields += [ctypes.addressof(name), len(shape), ctypes.addressof(dims), 0]

    def pack(self, arrays: Sequence[Array] | None = None) -> bytes:
        fields = self._fields.copy()
        if arrays is not None:
            fields[3::4] = map(_address, arrays)
        return self._pack(*fields)


@dataclass(frozen=True)
class _Plan:
    """What all calls with the same types and shapes share."""

    inputs: _Tensors
    outputs: _Tensors
    allocations: list[tuple[np.dtype[Any], tuple[int, ...], int]]
    depends_on_data: bool


class Model:
    """What `compile` and `load` return. Any number of threads may call it at once."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._library = library()
        self._handle = handle
        # At exit a daemon thread may still be in a call.
        weakref.finalize(self, self._library.fuseModelDestroy, handle).atexit = False
        self.inputs = _read_ports(self._library.fuseModelGetInputs, handle)
        self.outputs = _read_ports(self._library.fuseModelGetOutputs, handle)
        self._names = [port.name for port in self.inputs]
        self._name_set = frozenset(self._names)
        self._plans: dict[tuple[Layout, ...], _Plan] = {}

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns new arrays, in the order of `outputs`. The inputs are never written."""
        return self._run(feeds, None)

    def profile(self, feeds: Mapping[str, ArrayLike]) -> list[KernelProfile]:
        """Runs once, and returns a record for each of the report's kernels."""
        records = (FuseKernelProfile * self._library.fuseModelGetKernelCount(self._handle))()
        self._run(feeds, records)
        return [{"seconds": r.seconds, "flops": r.flops, "bytes": r.bytes} for r in records]

    def report(self) -> Report:
        """The kernels, the near misses and the memory."""
        text = self._library.fuseModelGetReport(self._handle)
        try:
            report: Report = json.loads(ctypes.string_at(text))
        finally:
            self._library.fuseStringDestroy(text)
        return report

    @property
    def ir(self) -> str | None:
        """The module's text, if `stop_after` cut the pipeline short."""
        text = self._library.fuseModelGetStoppedIR(self._handle)
        return None if text is None else decode(text)

    def save(self, folder: str | os.PathLike[str], *, name: str = "model") -> None:
        """Writes `libNAME.so`, `NAME.h` and `NAME.weights`, as `fuse-compile` does."""
        check(self._library.fuseModelSave(self._handle, encode_path(folder), encode(name)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        snapshot = FuseSnapshot()
        check(self._library.fuseModelGetSnapshot(self._handle, snapshot))
        image = ctypes.string_at(snapshot.image, snapshot.imageBytes)
        self._library.fuseStringDestroy(snapshot.image)
        weights = _view(snapshot.weights, snapshot.weightsBytes, owner=self).toreadonly()
        in_place = int(protocol) >= 5
        return _restore, (image, pickle.PickleBuffer(weights) if in_place else bytes(weights))

    # Nothing can change a model, so it is its own copy.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _run(self, feeds: Mapping[str, ArrayLike], profile: object) -> list[Array]:
        if type(feeds) is not dict or feeds.keys() != self._name_set:
            self._check_names(feeds)
        inputs = [_dense(name, feeds[name]) for name in self._names]
        layouts = tuple([(array.dtype, array.shape) for array in inputs])
        plan = self._plans.get(layouts) or self._plan(layouts)
        if plan.depends_on_data:
            return self._run_allocating(plan.inputs.pack(inputs), profile)
        try:
            outputs = [_allocate(*allocation) for allocation in plan.allocations]
        except (MemoryError, ValueError) as error:
            raise Error(f"cannot allocate the outputs: {error}") from None
        given, results = plan.inputs.pack(inputs), plan.outputs.pack(outputs)
        check(
            self._library.fuseModelRun(
                self._handle, given, len(inputs), results, len(outputs), profile
            )
        )
        return outputs

    def _run_allocating(self, given: bytes, profile: object) -> list[Array]:
        """The arrays share the library's memory, which goes with the last of them."""
        handle, count = ctypes.c_void_p(), ctypes.c_size_t()
        run = self._library.fuseModelRunAllocating
        check(run(self._handle, given, len(self.inputs), profile, handle))
        weakref.finalize(handle, self._library.fuseOutputsDestroy, handle.value).atexit = False
        tensors = self._library.fuseOutputsGetTensors(handle, count)[: count.value]
        outputs = []
        for port, tensor in zip(self.outputs, tensors, strict=True):
            dtype, shape = _dtype(port), tensor.dims[: tensor.rank]
            memory = _view(tensor.data, math.prod(shape) * dtype.itemsize, owner=handle)
            outputs.append(np.ndarray(shape, dtype, memory))
        return outputs

    def _check_names(self, feeds: Mapping[str, ArrayLike]) -> None:
        if not isinstance(feeds, Mapping):
            raise Error(f"expected the inputs by name, not a {type(feeds).__name__}")
        for name in feeds.keys() - self._name_set:
            check(self._library.fuseModelFindInput(self._handle, encode(name), ctypes.c_size_t()))
        if missing := [name for name in self._names if name not in feeds]:
            raise Error("\n".join(f"the input '{name}' is missing" for name in missing))

    def _plan(self, layouts: tuple[Layout, ...]) -> _Plan:
        inputs = _Tensors(layouts)
        dims = (ctypes.c_int64 * sum(len(port.shape) for port in self.outputs))()
        check(self._library.fuseModelPlan(self._handle, inputs.pack(), len(layouts), dims))
        sizes = iter(dims)
        results = [
            (_dtype(port), tuple(itertools.islice(sizes, len(port.shape)))) for port in self.outputs
        ]
        allocations = [
            (dtype, shape, math.prod(shape) * dtype.itemsize) for dtype, shape in results
        ]
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        plan = self._plans[layouts] = _Plan(inputs, _Tensors(results), allocations, -1 in dims[:])
        return plan


def _restore(image: bytes, weights: bytes) -> Model:
    """Pickles refer to this function by its name."""
    first, second = (np.frombuffer(part, np.uint8) for part in (image, weights))
    snapshot = FuseSnapshot(first.ctypes.data, first.size, second.ctypes.data, second.size)
    handle = ctypes.c_void_p()
    check(library().fuseModelRestore(snapshot, handle))
    return Model(handle)
