"""Runs the layouts and tiles of another CPU with the instructions of this one."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

import fuse_mlir
from cases.programs import BIN


def compile_as(cpu: str, model: Path, *options: str) -> tuple[fuse_mlir.Model, str]:
    """Also returns the tiled IR.

    Where this machine lacks a dot product instruction, the arithmetic that defines it runs instead.
    """
    pipeline = " ".join([f"cpu={cpu}", "offload=none", "stop-after=bufferize", *options])
    imported = subprocess.check_output([BIN / "fuse-translate", "--import-onnx", model])
    tiled = subprocess.check_output(
        [BIN / "fuse-opt", f"--fuse-transformer-pipeline={pipeline}"], input=imported
    )
    moved, count = re.subn(rb"#fexec\.target<[^>]*>", b'#fexec.target<cpu = "native">', tiled)
    assert count == 1
    return fuse_mlir.compile(moved), tiled.decode()
