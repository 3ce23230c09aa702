"""Finds and opens Fuse's binaries, which a wheel keeps in this package.

It is apart from `fuse_mlir` so that a tool starts without importing NumPy.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import sys
from pathlib import Path

_BUNDLED = Path(__file__).resolve().parent / "lib" / "libFuse.so"

# Debian's package for each library, where the library's name does not give it away.
_PACKAGES = {
    "MLIR": "libmlir-{}",
    "LLVM": "libllvm{}",
    "onnx_proto": "libonnx{}",
    "OpenCL": "ocl-icd-libopencl{}",
}


def library_path() -> Path:
    """`FUSE_LIBRARY`, or the wheel's library, or else that of the checkout's build."""
    if chosen := os.environ.get("FUSE_LIBRARY"):
        return Path(chosen)
    return _BUNDLED if _BUNDLED.exists() else _BUNDLED.parents[3] / "build" / "lib" / "libFuse.so"


def _missing_libraries(path: Path, failure: str) -> list[str]:
    import subprocess

    # The loader stops at the first one, and ldd lists them all.
    missing = re.findall(r"^(lib[\w+-]+\.so\.[\d.]+): cannot open shared object", failure)
    with contextlib.suppress(OSError):
        listing = subprocess.run(["ldd", path], capture_output=True, text=True, errors="replace")
        missing += re.findall(r"(lib[\w+-]+\.so\.[\d.]+) => not found", listing.stdout)
    return sorted(set(missing))


def _package(library: str) -> str:
    name, _, version = library.removeprefix("lib").partition(".so.")
    return _PACKAGES.get(name, f"lib{name.lower()}{{}}").format(version.partition(".")[0])


def _load_conda_runtimes() -> None:
    """A process gets one libstdc++, and conda's PyTorch cannot start on the system's older one."""

    def version(library: Path) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", library.resolve().name)]

    own = Path(sys.base_prefix, "lib", "libstdc++.so.6")
    if not own.exists() or not Path(sys.base_prefix, "conda-meta").is_dir():
        return
    others = [*Path("/usr").glob(f"lib*/{own.name}"), *Path("/usr/lib").glob(f"*-gnu/{own.name}")]
    if all(version(own) >= version(other) for other in others):
        # By name, so that they answer to it from now on. One OpenMP means one pool of threads.
        for name in (own.name, "libgomp.so.1"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(name)


def open_library() -> ctypes.CDLL:
    """Raises an `ImportError` that says what to install."""
    path = library_path()
    _load_conda_runtimes()
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        if path.exists() and (missing := _missing_libraries(path, str(error))):
            message = (
                f"Fuse needs {', '.join(missing)}, which this system lacks. "
                f"On Debian, run: apt-get install {' '.join(map(_package, missing))}"
            )
        else:
            message = f"cannot load Fuse; run scripts/demo, or set FUSE_LIBRARY: {error}"
    raise ImportError(message)


def run_tool() -> None:
    """Becomes the tool after which this script is named."""
    name = Path(sys.argv[0]).name
    tool = library_path().parent.parent / "bin" / name
    try:
        # The tools need the same libraries, and the loader would name no package.
        open_library()
        # Python ignores these, which the tool would inherit.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(tool, [str(tool), *sys.argv[1:]])
    except ImportError as error:
        sys.exit(f"{name}: error: {error}")
    except OSError as error:
        sys.exit(f"{name}: error: cannot run {tool}: {error.strerror}")
