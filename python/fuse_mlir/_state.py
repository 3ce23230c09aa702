"""One conversation with a model: the tensors that go from each call to the next."""

from __future__ import annotations

import array
import ctypes
import functools
import itertools
import math
import operator
import struct
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from fuse_mlir._arrays import (
    Array,
    KernelProfile,
    Port,
    address_of,
    adopt_outputs,
    allocate,
    as_dense,
    dtype_of,
    read_ports,
    read_profile,
)
from fuse_mlir._library import Error, FuseKernelProfile, check, encode, library


@functools.cache
def _name_type(dtype: np.dtype[Any]) -> tuple[int, object]:
    """The address of a C string, and the string."""
    name = ctypes.create_string_buffer(dtype.name.encode())
    return ctypes.addressof(name), name


def _describe(arrays: Sequence[Array]) -> tuple[bytes, object]:
    """An array of `FuseTensor`, and the dimensions that it points to."""
    dims = array.array("q")
    for each in arrays:
        dims.extend(each.shape)
    place = dims.buffer_info()[0]
    fields: list[int] = []
    for each in arrays:
        fields += _name_type(each.dtype)[0], each.ndim, place, address_of(each)
        place += 8 * each.ndim
    return struct.pack("PNPP" * len(arrays), *fields), dims


def _to_int64(number: SupportsIndex, what: str) -> int:
    try:
        return array.array("q", [operator.index(number)])[0]
    except (TypeError, OverflowError):
        raise Error(f"{what} must be an integer of 64 bits, not {number!r}") from None


class StatePorts:
    """What all states of a model share."""

    def __init__(self, model: ctypes.c_void_p, inputs: Iterable[Port], flags: list[str]) -> None:
        self.model, self.flags = model, flags
        self.all_inputs = {port.name: port for port in inputs}
        self.inputs = read_ports(library().fuseModelGetStateInputs, model)
        self.outputs = read_ports(library().fuseModelGetStateOutputs, model)
        self.names = [port.name for port in self.inputs]
        self.name_set = frozenset(self.names)
        self.dtypes = [dtype_of(port) for port in self.outputs]
        ends = list(itertools.accumulate((len(port.shape) for port in self.outputs), initial=0))
        self.spans = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.dim_count = ends[-1]


class State:
    """What `Model.start` returns. Threads take turns in it, and a failure leaves it as it was."""

    def __init__(self, handle: ctypes.c_void_p, ports: StatePorts, owner: object) -> None:
        self._library = library()
        self._handle, self._ports, self._owner = handle, ports, owner
        self.inputs, self.outputs = ports.inputs, ports.outputs
        # A call is planned and then run, and no other may come between.
        self._turn = threading.Lock()
        self._planned = (ctypes.c_int64 * ports.dim_count)()
        destroy = self._library.fuseModelStateDestroy
        # The model goes last.
        weakref.finalize(self, lambda model: destroy(handle), owner).atexit = False

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """As `Model.run`, but carried tensors are neither fed nor returned."""
        return self._run(feeds, None)

    def profile(self, feeds: Mapping[str, ArrayLike]) -> list[KernelProfile]:
        """Runs once, and returns a record for each of the report's kernels."""
        records = (FuseKernelProfile * self._library.fuseModelGetKernelCount(self._ports.model))()
        self._run(feeds, records)
        return read_profile(records)

    @property
    def length(self) -> int:
        """The positions in its caches."""
        length: int = self._library.fuseModelStateGetLength(self._handle)
        return length

    def truncate(self, length: SupportsIndex) -> None:
        """Keeps only the first `length` positions. With 0 the state is as a new one."""
        with self._turn:
            check(self._library.fuseModelStateTruncate(self._handle, _to_int64(length, "a length")))

    def reorder(self, rows: Iterable[SupportsIndex]) -> None:
        """Makes row `i` of the batch what row `rows[i]` was. Rows may repeat, or be left out."""
        if not isinstance(rows, Iterable):
            raise Error(f"expected a sequence of rows, not {rows!r}")
        numbers = [_to_int64(row, "a row") for row in rows]
        given = (ctypes.c_int64 * len(numbers))(*numbers)
        with self._turn:
            check(self._library.fuseModelStateReorder(self._handle, given, len(given)))

    def copy(self) -> State:
        """A state that goes its own way from here."""
        handle = ctypes.c_void_p()
        check(self._library.fuseModelStateCopy(self._handle, handle))
        return State(handle, self._ports, self._owner)

    def get(self, name: str) -> Array:
        """A copy of what the carried input `name` will be in the next call."""
        handle = ctypes.c_void_p()
        check(self._library.fuseModelStateGet(self._handle, encode(name), handle))
        return adopt_outputs(handle, [self._ports.all_inputs[name]])[0]

    def set(self, name: str, value: ArrayLike) -> None:
        """Replaces that with a copy of `value`."""
        dense = as_dense(name, value)
        tensor, _dims = _describe([dense])
        with self._turn:
            check(self._library.fuseModelStateSet(self._handle, encode(name), tensor))

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> State:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle a state: pickle its model, and what `get` returns")

    def _run(self, feeds: Mapping[str, ArrayLike], profile: object) -> list[Array]:
        ports, handle = self._ports, self._handle
        if type(feeds) is not dict or feeds.keys() != ports.name_set:
            self._check_names(feeds)
        inputs = [as_dense(name, feeds[name]) for name in ports.names]
        given, _input_dims = _describe(inputs)
        with self._turn:
            check(self._library.fuseModelStatePlan(handle, given, len(inputs), self._planned))
            dims = self._planned[:]
            if -1 in dims:
                owned = ctypes.c_void_p()
                run = self._library.fuseModelStateRunAllocating
                check(run(handle, given, len(inputs), profile, owned))
                return adopt_outputs(owned, ports.outputs)
            try:
                outputs = [
                    allocate(dtype, tuple(dims[span]), math.prod(dims[span]) * dtype.itemsize)
                    for dtype, span in zip(ports.dtypes, ports.spans, strict=True)
                ]
            except (MemoryError, ValueError) as error:
                raise Error(f"cannot allocate the outputs: {error}") from None
            results, _output_dims = _describe(outputs)
            run = self._library.fuseModelStateRun
            check(run(handle, given, len(inputs), results, len(outputs), profile))
        return outputs

    def _check_names(self, feeds: Mapping[str, ArrayLike]) -> None:
        ports = self._ports
        if not isinstance(feeds, Mapping):
            raise Error(f"expected the inputs by name, not a {type(feeds).__name__}")
        for name in feeds.keys() - ports.name_set:
            if name not in ports.all_inputs:
                raise Error(f"the model has no input {name!r}; a state takes {ports.names}")
            if name not in ports.flags:
                raise Error(f"the input '{name}' is carried, so the state gives it: see `set`")
            # A loop that was written for another runtime may give it.
            if bool(np.any(feeds[name])) != (self.length > 0):
                raise Error(f"the state gives '{name}', which is false exactly while it is empty")
        if missing := [name for name in ports.names if name not in feeds]:
            raise Error("\n".join(f"the input '{name}' is missing" for name in missing))
