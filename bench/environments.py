"""Installs each peer on first use, apart from the others, so that one failure stops only one."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

from cases.models import cache_folder


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _install_once(name: str, requirements: str, install: Callable[[Path], None]) -> Path:
    folder = cache_folder() / "peers" / name
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != requirements:
        print(f"Installing {requirements} in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        install(folder)
        stamp.write_text(requirements)
    return folder


def python_with(*packages: str, beside: Path | None = None) -> Path:
    """An interpreter that has these packages of PyPI, and those of the interpreter `beside`."""

    def install(folder: Path) -> None:
        _run(beside or sys.executable, "-m", "venv", folder)
        if beside:
            # `--system-site-packages` would miss those of an interpreter that is itself a venv.
            Path(_packages_folder(folder / "bin/python"), "beside.pth").write_text(
                _packages_folder(beside)
            )
        _run(folder / "bin/python", "-m", "pip", "install", "--no-compile", *packages)

    name = packages[0] + ("-beside" if beside else "")
    return _install_once(name, " ".join(packages), install) / "bin/python"


def _packages_folder(python: Path) -> str:
    program = "import sysconfig; print(sysconfig.get_path('purelib'), end='')"
    return subprocess.check_output([python, "-c", program], text=True)


def installed_version(python: Path, package: str) -> str:
    return next(iter(distributions(name=package, path=[_packages_folder(python)]))).version


def onednn3_program() -> Path:
    """`onednn.cpp`, built against conda-forge's oneDNN."""
    package = "onednn=3.*=omp*"

    def install(folder: Path) -> None:
        _run("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", package)

    folder = _install_once("onednn", package, install)
    source = Path(__file__).with_name("onednn.cpp")
    program = folder / f"bench-{hashlib.sha256(source.read_bytes()).hexdigest()[:16]}"
    if not program.exists():
        compiler, libraries = os.environ.get("CXX", "c++"), folder / "lib"
        paths = [f"-I{folder}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
        _run(compiler, "-std=c++17", "-O2", source, *paths, "-ldnnl", "-lgomp", "-o", program)
    return program
