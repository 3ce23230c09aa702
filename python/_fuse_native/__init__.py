"""Finds and opens Fuse's binaries, which a wheel keeps in this package.

It is apart from `fuse_mlir` so that a tool starts without importing NumPy.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
from pathlib import Path

_BUNDLED = Path(__file__).resolve().parent / "lib" / "libFuse.so"


def library_path() -> Path:
    """`FUSE_LIBRARY`, or the wheel's library, or else that of the checkout's build."""
    if chosen := os.environ.get("FUSE_LIBRARY"):
        return Path(chosen)
    return _BUNDLED if _BUNDLED.exists() else _BUNDLED.parents[3] / "build" / "lib" / "libFuse.so"


def open_library() -> ctypes.CDLL:
    """Raises an `ImportError` that names what is missing."""
    # A process gets one of each, so they must be those that the interpreter's packages expect.
    # Where there is no libgomp, the wheel's serves.
    for name in ("libstdc++.so.6", "libgomp.so.1"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)
    try:
        return ctypes.CDLL(str(library_path()))
    except OSError as error:
        raise ImportError(
            f"cannot load Fuse: {error}. Install the packages in docs/python.md, "
            "or in a checkout run scripts/demo, or set FUSE_LIBRARY."
        ) from None


def run_tool() -> None:
    """Becomes the tool after which this script is named."""
    name = Path(sys.argv[0]).name
    tool = library_path().parent.parent / "bin" / name
    # Python ignores these, which the tool would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(tool, [str(tool), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: error: cannot run {tool}: {error.strerror}")
