"""The build that tests run: the one whose library `fuse_mlir` loads."""

import re
import subprocess
from pathlib import Path

from fuse_mlir._library import library_path

BUILD = library_path().parents[1]
BIN = BUILD / "bin"
# ASan holds freed memory back and reserves terabytes, so limits on memory mean nothing under it.
SANITIZED = (BUILD / "sanitizer-runtime.txt").exists()


def llvm_tool(name: str) -> Path:
    """A program of the LLVM that the build uses."""
    folder = re.findall(r'llvm_tools_dir = "(.*)"', (BUILD / "test/lit.site.cfg.py").read_text())
    return Path(folder[0], name)


def run_plugin(text: str, passes: str) -> str:
    """What a stock mlir-opt makes of a module, with Fuse's plugin."""
    plugin = BUILD / "lib" / "FusePlugin.so"
    command = [str(llvm_tool("mlir-opt")), f"--pass-pipeline=builtin.module({passes})"]
    command += [f"--load-dialect-plugin={plugin}", f"--load-pass-plugin={plugin}"]
    return subprocess.check_output(command, input=text, text=True)
