"""A compiled model, and its calls on NumPy arrays."""

from __future__ import annotations

import ctypes
import functools
import itertools
import json
import math
import os
import pickle
import struct
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Self, SupportsIndex, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fuse_mlir._arrays import Array as Array
from fuse_mlir._arrays import KernelProfile as KernelProfile
from fuse_mlir._arrays import Port as Port
from fuse_mlir._arrays import (
    address_of,
    adopt_outputs,
    allocate,
    as_dense,
    dtype_of,
    read_ports,
    read_profile,
    view_bytes,
)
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
from fuse_mlir._state import State, StatePorts

Layout = tuple[np.dtype[Any], tuple[int, ...]]

_MAX_PLANS = 256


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


class Carried(TypedDict):
    input: str
    output: NotRequired[str]
    kind: Literal["replaced", "appended", "updated", "kept", "flag"]
    in_place: bool
    axis: NotRequired[int]
    reason: NotRequired[str]


class Padding(TypedDict):
    skipped: bool
    masks: list[str]
    node: NotRequired[str]
    reason: NotRequired[str]
    zero_would_help: NotRequired[bool]


class Report(TypedDict):
    version: int
    kernels: list[Kernel]
    missed: list[Miss]
    carried: list[Carried]
    padding: Padding
    workspace_bytes: int
    weights_bytes: int
    variants: int
    cpu: str
    threads: int


class _Tensors:
    """An array of `FuseTensor` that lacks only the data."""

    # A decoder has new shapes in each call, and `dtype.name` takes microseconds.
    _names: dict[np.dtype[Any], ctypes.Array[ctypes.c_char]] = {}  # noqa: RUF012

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._pack = struct.Struct("PNPP" * len(layouts)).pack
        dtypes, shapes = [dtype for dtype, _ in layouts], [shape for _, shape in layouts]
        for dtype in set(dtypes) - self._names.keys():
            self._names.setdefault(dtype, ctypes.create_string_buffer(dtype.name.encode()))
        self._dims = np.fromiter(itertools.chain.from_iterable(shapes), np.int64)
        steps = [self._dims.itemsize * len(shape) for shape in shapes]
        self._fields = [0] * (4 * len(layouts))
        self._fields[0::4] = map(ctypes.addressof, map(self._names.__getitem__, dtypes))
        self._fields[1::4] = map(len, shapes)
        self._fields[2::4] = [*itertools.accumulate(steps, initial=self._dims.ctypes.data)][:-1]

    def pack(self, arrays: Sequence[Array] | None = None) -> bytes:
        fields = self._fields.copy()
        if arrays is not None:
            fields[3::4] = map(address_of, arrays)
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
        self.inputs = read_ports(self._library.fuseModelGetInputs, handle)
        self.outputs = read_ports(self._library.fuseModelGetOutputs, handle)
        self._names = [port.name for port in self.inputs]
        self._name_set = frozenset(self._names)
        self._plans: dict[tuple[Layout, ...], _Plan] = {}

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns new arrays, in the order of `outputs`. The inputs are never written."""
        return self._run(feeds, None)

    def start(self, values: Mapping[str, ArrayLike] | None = None) -> State:
        """A new conversation. Its caches are empty and all else is 0, but for `values`."""
        handle = ctypes.c_void_p()
        check(self._library.fuseModelStart(self._handle, handle))
        state = State(handle, self._state_ports, owner=self)
        for name, value in (values or {}).items():
            state.set(name, value)
        return state

    @functools.cached_property
    def _state_ports(self) -> StatePorts:
        flags = [each["input"] for each in self.report()["carried"] if each["kind"] == "flag"]
        return StatePorts(self._handle, self.inputs, flags)

    def profile(self, feeds: Mapping[str, ArrayLike]) -> list[KernelProfile]:
        """Runs once, and returns a record for each of the report's kernels."""
        records = (FuseKernelProfile * self._library.fuseModelGetKernelCount(self._handle))()
        self._run(feeds, records)
        return read_profile(records)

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
        weights = view_bytes(snapshot.weights, snapshot.weightsBytes, owner=self).toreadonly()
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
        inputs = [as_dense(name, feeds[name]) for name in self._names]
        layouts = tuple([(array.dtype, array.shape) for array in inputs])
        plan = self._plans.get(layouts) or self._plan(layouts)
        if plan.depends_on_data:
            return self._run_allocating(plan.inputs.pack(inputs), profile)
        try:
            outputs = [allocate(*allocation) for allocation in plan.allocations]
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
        handle = ctypes.c_void_p()
        run = self._library.fuseModelRunAllocating
        check(run(self._handle, given, len(self.inputs), profile, handle))
        return adopt_outputs(handle, self.outputs)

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
            (dtype_of(port), tuple(itertools.islice(sizes, len(port.shape))))
            for port in self.outputs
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
