"""The package as pip lays it out. `scripts/test-install` tests real installations."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from cases.programs import BUILD, SANITIZED

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
WHEEL = PROJECT["tool"]["scikit-build"]
DENSE = ROOT / "test" / "Tools" / "Inputs" / "dense.mlir"

pytestmark = pytest.mark.skipif(SANITIZED, reason="no wheel has sanitizers")


@pytest.fixture
def site(tmp_path):
    """The Python files and the scripts, without the binaries."""
    for package in WHEEL["wheel"]["packages"]:
        shutil.copytree(ROOT / package, tmp_path / Path(package).name)
    for name, target in PROJECT["project"]["scripts"].items():
        module, function = target.split(":")
        (tmp_path / name).write_text(f"from {module} import {function}; {function}()")
    return tmp_path


def run(site, *arguments):
    kept = {k: v for k, v in os.environ.items() if k != "FUSE_LIBRARY"}
    # Without `site`, where an editable install redirects imports to the checkout.
    kept["PYTHONPATH"] = str(Path(np.__file__).parents[1])
    command = [sys.executable, "-S", *arguments]
    return subprocess.run(command, cwd=site, env=kept, capture_output=True, text=True)


def test_uses_its_own_binaries(site):
    native = site / WHEEL["wheel"]["install-dir"]
    for component in WHEEL["install"]["components"]:
        install = ["cmake", "--install", BUILD, "--prefix", native, "--component", component]
        subprocess.run(install, check=True)
    assert sorted(os.listdir(native / "bin")) == sorted(PROJECT["project"]["scripts"])
    assert (site / "fuse_mlir" / "py.typed").exists()

    assert run(site, "fuse-compile", DENSE, "-o", "out").returncode == 0
    failure = run(site, "fuse-run", "absent.onnx")
    assert failure.returncode == 1 and failure.stderr.startswith("fuse-run: error:")
    program = """if True:
        import fuse_mlir, numpy
        print(*fuse_mlir.load("out").run({"x": numpy.float32([[1, 2, 3]])})[0].tolist())
        print(open("/proc/self/maps").read())"""
    printed = run(site, "-c", program).stdout
    assert printed.startswith("[22.5, 0.0]") and str(native) in printed
    assert str(BUILD) not in printed


def test_importing_names_a_missing_library(site):
    def link(path, *flags):
        subprocess.run(
            ["cc", "-shared", "-xc", os.devnull, "-xnone", "-o", path, *flags], check=True
        )

    link(absent := site / "libMLIR.so.99.1", f"-Wl,-soname,{absent.name}")
    (folder := site / "_fuse_native" / "lib").mkdir()
    link(folder / "libFuse.so", "-Wl,--no-as-needed", absent)
    error = run(site, "-c", "import fuse_mlir").stderr.splitlines()[-1]
    assert error.startswith("ImportError: cannot load Fuse: libMLIR.so.99.1: cannot open")
