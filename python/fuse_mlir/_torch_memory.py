"""Shares memory between PyTorch's tensors and NumPy's arrays."""

from __future__ import annotations

import functools
from types import SimpleNamespace

import numpy as np
import torch

from fuse_mlir._model import Array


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
        "data": (tensor.data_ptr(), True),
        "shape": tuple(tensor.shape),
        "strides": tuple([stride * dtype.itemsize for stride in tensor.stride()]),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor)).view(dtype)


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
