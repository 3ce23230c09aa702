"""The build that tests run: the one whose library `fuse_mlir` loads."""

import re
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
