"""What needs gcc, or the binutils that come with it."""

import re

import numpy as np
import pytest
from installed import FEEDS, MINILM, NATIVE, readme_commands, shell

import fuse_mlir


@pytest.mark.parametrize("command", readme_commands("fuse-compile"))
def test_the_readmes_commands(command):
    shell(command)


@pytest.mark.parametrize("offload", ["none", "all"])
def test_a_saved_model_runs_in_python_and_c(offload):
    model = fuse_mlir.compile(MINILM, offload=offload)
    model.save("out", name="encoder")
    np.testing.assert_array_equal(fuse_mlir.load("out").run(FEEDS)[0], model.run(FEEDS)[0])
    shell("cc examples/embed.c -Iout -Lout -lencoder -Wl,-rpath,$PWD/out -o embed")
    shell("./embed out/encoder.weights")
    assert ("libdnnl.so.2" in shell("readelf -d out/libencoder.so")) == (offload == "all")


def test_the_wheel_hides_llvm_and_protobuf():
    """What a library imports counts too, because another's copy could supply it."""
    folders = NATIVE / "lib", NATIVE.parent / "fuse_mlir.libs"
    libraries = [path for folder in folders for path in folder.glob("*.so*")]
    assert any("protobuf" in path.name for path in libraries)
    for path in libraries:
        symbols = shell(f"nm -D --format=just-symbols {path}")
        assert not re.findall(r"(?i).*(?:llvm|mlir|protobuf|onnx).*", symbols), path
