"""Compiles ONNX and MLIR models to fused CPU kernels, and runs them on NumPy arrays."""

from fuse_mlir._binding import IOBinding
from fuse_mlir._compile import compile, load
from fuse_mlir._description import ModelMetadata, NodeArg
from fuse_mlir._library import Error
from fuse_mlir._model import Carried, Kernel, KernelProfile, Miss, Model, Padding, Port, Report
from fuse_mlir._patch import OnnxRuntimeFallbackWarning, Patch, patch_onnxruntime
from fuse_mlir._session import InferenceSession
from fuse_mlir._state import State

__all__ = [
    "Carried",
    "Error",
    "IOBinding",
    "InferenceSession",
    "Kernel",
    "KernelProfile",
    "Miss",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OnnxRuntimeFallbackWarning",
    "Padding",
    "Patch",
    "Port",
    "Report",
    "State",
    "compile",
    "load",
    "patch_onnxruntime",
]
