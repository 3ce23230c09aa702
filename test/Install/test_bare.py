"""The wheel in a root that has only Python."""

import os
import re
from importlib import metadata

import pytest
from installed import NATIVE, shell

import fuse_mlir

LAYER = "examples/encoder_layer.mlir"


def test_the_root_has_nothing_that_fuse_is_made_of():
    packages = shell("dpkg-query -W -f '${Package}\n'")
    assert "python3" in packages
    assert not re.findall("llvm|mlir|clang|protobuf|onnx|dnnl|gomp|opencl|binutils", packages)


def test_the_wheel_suits_an_index():
    assert "Tag: py3-none-manylinux_" in metadata.distribution("fuse-mlir").read_text("WHEEL")
    (wheel,) = (entry for entry in os.scandir("/mnt/wheels") if entry.name.startswith("fuse_mlir"))
    assert wheel.stat().st_size < 100e6


def test_its_own_openmp_runs_the_threads():
    assert "verified" in shell(f"fuse-run {LAYER} --threads=2 --verify")
    with open("/proc/self/maps") as maps:
        assert f"{NATIVE}/lib/libgomp.so.1" in maps.read()


def test_linking_names_the_packages_that_it_needs(folder):
    advice = "install gcc and libc6-dev"
    assert advice in shell(f"fuse-compile {LAYER} -o out", status=1)
    arm = f"fuse-compile {LAYER} -o out --target=aarch64-linux-gnu"
    assert "install gcc-aarch64-linux-gnu" in shell(arm, status=1)
    with pytest.raises(fuse_mlir.Error, match=advice):
        fuse_mlir.compile(LAYER).save("out")
    assert not (folder / "out").exists()
