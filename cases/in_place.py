"""Lowers a program with `abi=memref`, and calls its functions through their C interface."""

from __future__ import annotations

import ctypes
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cases.graph import Array
from cases.programs import BIN, BUILD, llvm_tool

# Upstream's passes for what Fuse leaves.
LOWER_THE_REST = (
    "buffer-deallocation-pipeline,convert-bufferization-to-memref,convert-linalg-to-loops,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-to-llvm,"
    "reconcile-unrealized-casts"
)
RUNTIMES = [
    BUILD / "lib" / "libFuseRuntime.so",
    llvm_tool("mlir-runner").parents[1] / "lib" / "libmlir_c_runner_utils.so",
]


def lower(text: str, options: str = "") -> str:
    """The program in the LLVM dialect."""
    passes = f"builtin.module(fuse-transformer-pipeline{{abi=memref {options}}},{LOWER_THE_REST})"
    command = [str(BIN / "fuse-opt"), f"--pass-pipeline={passes}"]
    return subprocess.check_output(command, input=text, text=True)


def build_library(text: str, folder: Path, options: str = "") -> ctypes.CDLL:
    code = lower(text, options).encode()
    code = subprocess.check_output([llvm_tool("mlir-translate"), "--mlir-to-llvmir"], input=code)
    generate = [llvm_tool("llc"), "-filetype=obj", "-relocation-model=pic"]
    (folder / "program.o").write_bytes(
        subprocess.check_output(list(map(str, generate)), input=code)
    )
    link = ["cc", "-shared", "program.o", "-o", "program.so", *map(str, RUNTIMES), "-lm"]
    subprocess.check_call(link + [f"-Wl,-rpath,{path.parent}" for path in RUNTIMES], cwd=folder)
    return ctypes.CDLL(str(folder / "program.so"))


def describe(array: Array) -> ctypes.Array[ctypes.c_int64]:
    """The memref of a view, with its offset from the start of the array that it views."""
    start = (array.base if isinstance(array.base, np.ndarray) else array).ctypes.data
    offset = (array.ctypes.data - start) // array.itemsize
    strides = [stride // array.itemsize for stride in array.strides]
    words = [start, start, offset, *array.shape, *strides]
    return (ctypes.c_int64 * len(words))(*words)


def take(memref: Sequence[int], like: Array) -> Array:
    """Copies a returned memref of the rank and type of `like`, and frees it."""
    allocated, aligned, offset, *layout = memref
    shape, strides = layout[: like.ndim], layout[like.ndim :]
    first = (ctypes.c_char * like.itemsize).from_address(aligned + offset * like.itemsize)
    steps = [stride * like.itemsize for stride in strides]
    array = np.lib.stride_tricks.as_strided(
        np.frombuffer(memoryview(first), like.dtype), shape, steps
    ).copy()
    ctypes.CDLL(None).free(ctypes.c_void_p(allocated))
    return array


def call(
    library: ctypes.CDLL, name: str, arguments: Sequence[Any], like: Sequence[Array]
) -> list[Array]:
    """Calls a function of arrays and ctypes scalars, whose results resemble `like`."""
    lengths = [3 + 2 * array.ndim for array in like]
    results = (ctypes.c_int64 * sum(lengths))()
    passed = [describe(each) if isinstance(each, np.ndarray) else each for each in arguments]
    getattr(library, f"_mlir_ciface_{name}")(results, *passed)
    words = iter(results)
    return [
        take([next(words) for _ in range(length)], array)
        for length, array in zip(lengths, like, strict=True)
    ]
