"""Compiles ONNX and MLIR models to fused CPU kernels, and runs them on NumPy arrays."""

from fuse_mlir._compile import compile, load
from fuse_mlir._library import Error
from fuse_mlir._model import Kernel, KernelProfile, Miss, Model, Port, Report

__all__ = ["Error", "Kernel", "KernelProfile", "Miss", "Model", "Port", "Report", "compile", "load"]
