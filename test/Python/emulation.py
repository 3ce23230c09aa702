"""Cross-compiles models for AArch64, and runs them in QEMU."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import fuse_mlir
from cases.graph import Array
from cases.programs import BIN

ROOT = Path(__file__).parents[2]
INPUTS = Path(__file__).with_name("Inputs")
TARGET = "aarch64-linux-gnu"
COMPILER = f"{TARGET}-gcc"
# QEMU's model of each CPU. It has none of a V1 before version 8.1.
MODELS = {"generic": "cortex-a53", "neoverse-n1": "neoverse-n1", "neoverse-v1": "max,sve256=on"}

# A sanitizer's runtime is for the compiler under test, and CC for the host.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("LD_PRELOAD", "CC")}


def cross_compile(*arguments: str | Path, folder: Path) -> None:
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", f"-I{ROOT / 'include'}"]
    subprocess.run([COMPILER, *flags, *arguments], cwd=folder, env=ENVIRONMENT, check=True)


def emulate(cpu: str, *command: str | Path, given: bytes = b"") -> bytes:
    """What an AArch64 program prints. Raises `RuntimeError` with its errors if it fails."""
    libc = subprocess.check_output([COMPILER, "-print-file-name=libc.so.6"], text=True)
    root = Path(libc.strip()).resolve().parents[1]
    emulator = ["qemu-aarch64", "-L", str(root), "-cpu", MODELS[cpu]]
    done = subprocess.run(
        [*emulator, *command], input=given, env=ENVIRONMENT, capture_output=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.decode()}")
    return done.stdout


def build_runner(folder: Path) -> list[Path]:
    """The objects of the runtime and of `run_object.c`, which any model links with."""
    runtime = ROOT / "lib" / "Runtime"
    sources = [*runtime.glob("*.c"), *runtime.glob("Carry/*.c"), INPUTS / "run_object.c"]
    cross_compile("-c", *sources, folder=folder)
    return sorted(folder.glob("*.o"))


class EmulatedModel:
    """An object of `fuse-translate`, linked beside its ONNX file."""

    def __init__(self, path: Path, runner: list[Path], cpu: str, **options) -> None:
        self.cpu, self.folder = cpu, path.parent
        planned = fuse_mlir.compile(path, target=TARGET, cpu=cpu, stop_after="linalg", **options)
        self.inputs, self.outputs = planned.inputs, planned.outputs
        self.report = planned.report()
        self.kinds = [kernel["kind"] for kernel in self.report["kernels"]]
        self.ir = planned.ir
        translate = [str(BIN / "fuse-translate"), "--emit-object", "-o", "model.o"]
        subprocess.run(translate, input=self.ir, text=True, cwd=self.folder, check=True)
        cross_compile("model.o", *runner, "-lgomp", "-lm", "-o", "run", folder=self.folder)

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        def numbers(*values: int) -> bytes:
            return np.array(values, np.int64).tobytes()

        request = numbers(len(self.inputs), len(self.outputs))
        for port in self.inputs:
            x = feeds[port.name]
            request += numbers(x.ndim, *x.shape, x.nbytes) + x.tobytes()
        for port in self.outputs:
            request += numbers(len(port.shape), np.dtype(port.dtype).itemsize)
        answer = io.BytesIO(
            emulate(self.cpu, self.folder / "run", self.folder / "model.weights", given=request)
        )
        results = []
        for port in self.outputs:
            shape = np.frombuffer(answer.read(8 * len(port.shape)), np.int64)
            data = answer.read(int(shape.prod()) * np.dtype(port.dtype).itemsize)
            results.append(np.frombuffer(data, port.dtype).reshape(shape))
        return results
