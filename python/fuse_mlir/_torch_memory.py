"""Shares memory with PyTorch's tensors, and notices when it has been written.

A tensor's version counter misses writes through `.data` and NumPy, so this watches the memory.
"""

from __future__ import annotations

import functools
import hashlib
import mmap
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch

from fuse_mlir._model import Array

# The top three bits of an entry of /proc/self/pagemap, for a page that is the process's own.
_PAGE_STATE_SHIFT, _SWAPPED, _PRESENT = 61, 0b010, 0b100
# A buffer up to this size is compared in each call.
_MAX_BUFFER_BYTES = 1 << 16


def _address(tensor: torch.Tensor) -> int:
    """Unlike `data_ptr`, this does not count as a write."""
    return int(torch._C._data_address(tensor) + tensor.storage_offset() * tensor.itemsize)


@functools.cache
def _numpy_type(dtype: torch.dtype) -> np.dtype[np.generic]:
    import ml_dtypes  # noqa: F401  It teaches NumPy the name of bfloat16.

    return np.dtype(str(dtype).removeprefix("torch."))


def as_array(tensor: torch.Tensor) -> Array:
    """A read-only view. `Tensor.numpy` would forbid resizing the tensor from then on."""
    dtype = _numpy_type(tensor.dtype)
    if tensor.numel() == 0:
        return np.empty(tensor.shape, dtype)
    interface = {
        "data": (_address(tensor), True),
        "shape": tuple(tensor.shape),
        "strides": tuple([stride * dtype.itemsize for stride in tensor.stride()]),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor)).view(dtype)


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _watch_allocation(tensor: torch.Tensor) -> bool:
    """Makes the storage copy-on-write, which it stays until PyTorch hands out a pointer to write.

    The clone is gone at once, so that nothing is ever copied.
    """
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return False
    return True


def _is_allocation_unwritten(tensor: torch.Tensor) -> bool:
    return bool(torch._C._is_cow_tensor(tensor))


def _is_in_private_file_mapping(address: int, size: int) -> bool:
    """As the weights are that safetensors loads."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, _, _, inode = line.split()[:5]
        begin, end = (int(bound, 16) for bound in span.split(b"-"))
        if begin <= address and address + size <= end:
            return permissions.endswith(b"p") and inode != b"0"
    return False


def _is_mapping_unwritten(tensor: torch.Tensor) -> bool:
    """A write gives the process its own copy of the file's page, which the kernel reports."""
    address, size = torch._C._data_address(tensor), tensor.untyped_storage().nbytes()
    first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
    try:
        pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    except OSError:
        return False
    try:
        entries = os.pread(pagemap, 8 * (last - first + 1), 8 * first)
    finally:
        os.close(pagemap)
    states = np.frombuffer(entries, np.uint64) >> np.uint64(_PAGE_STATE_SHIFT)
    return len(states) > last - first and not ((states == _PRESENT) | (states == _SWAPPED)).any()


class _Watch(NamedTuple):
    address: int
    # Both are `None` for memory that can be written unnoticed.
    is_unwritten: Callable[[torch.Tensor], bool] | None = None
    digest: bytes | None = None


# One for each storage, so that a write is not used up by the first graph that notices it.
_watches: weakref.WeakKeyDictionary[torch.UntypedStorage, _Watch] = weakref.WeakKeyDictionary()


def _start_watch(tensor: torch.Tensor) -> _Watch:
    storage, address = tensor.untyped_storage(), torch._C._data_address(tensor)
    # A storage that NumPy has seen is not resizable.
    if storage.resizable() and _watch_allocation(tensor):
        is_unwritten = _is_allocation_unwritten
    elif _is_in_private_file_mapping(address, storage.nbytes()) and _is_mapping_unwritten(tensor):
        is_unwritten = _is_mapping_unwritten
    else:
        return _Watch(address)
    interface = {"data": (address, True), "shape": (storage.nbytes(),), "typestr": "|u1"}
    contents = np.asarray(SimpleNamespace(__array_interface__=interface))
    return _Watch(address, is_unwritten, hashlib.sha256(contents.data).digest())


def fingerprint(tensor: torch.Tensor) -> tuple[bytes, int] | None:
    """Changes with the tensor's values, given its shape and strides. `None` if it might not."""
    if not isinstance(tensor, torch.nn.Parameter):
        # Modules resize their buffers, which PyTorch gets wrong for a copy-on-write storage.
        return (as_array(tensor).tobytes(), 0) if tensor.nbytes <= _MAX_BUFFER_BYTES else None
    storage = tensor.untyped_storage()
    watch = _watches.get(storage)
    if (
        watch is None
        or watch.address != torch._C._data_address(tensor)
        or (watch.is_unwritten and not watch.is_unwritten(tensor))
    ):
        watch = _watches[storage] = _start_watch(tensor)
    return (watch.digest, tensor.storage_offset()) if watch.digest else None
