"""What Fuse 0.1 stored opens and runs. Inputs/stored-0.1/write.sh says how each file was made."""

import json
import lzma
import pickle
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import fuse_mlir
from cases.check import assert_close
from cases.programs import BIN

STORED = Path(__file__).parent / "Inputs" / "stored-0.1"
DENSE = Path(__file__).parents[1] / "Tools" / "Inputs" / "dense.mlir"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the files are for x86-64")


def read(name):
    data = (STORED / name).read_bytes()
    return lzma.decompress(data) if name.endswith(".xz") else data


def fuse_opt(source, *flags):
    return subprocess.run([BIN / "fuse-opt", *flags], input=source, capture_output=True)


@pytest.fixture(scope="module")
def _onednn():
    (kernel,) = fuse_mlir.compile(DENSE, offload="all").report()["kernels"]
    if kernel["backend"] != "onednn":
        pytest.skip("this Fuse was built without oneDNN")


def check_block(model, backend="generated"):
    """Compares a model of block.onnx with ONNX's reference, and looks for all of its manifest."""
    # ONNX Runtime saturates products of bytes on AVX2.
    reference = ReferenceEvaluator(str(STORED / "block.onnx"))
    rng = np.random.default_rng(0)
    for length in (2, 19):
        feeds = {
            "ids": rng.integers(0, 7, length),
            "image": rng.standard_normal((1, 2, 5, 5), np.float32),
        }
        assert_close(model.run(feeds), reference.run(None, feeds))
    report = model.report()
    assert ("dense", backend) in [(k["kind"], k["backend"]) for k in report["kernels"]]
    assert "gelu" in [miss["rule"] for miss in report["missed"]]
    with pytest.raises(fuse_mlir.Error, match="'c1' has an initializer"):
        model.run({**feeds, "c1": np.zeros(16, np.float32)})


@pytest.mark.parametrize(
    "name",
    [
        "graph.mlir",
        "graph.mlirbc",
        "normalize.mlir",
        "fuse.mlir",
        "fuse.mlirbc",
        "partition.mlir",
        "llvm.mlir.xz",
        "llvm.mlirbc.xz",
    ],
)
def test_ir(name):
    check_block(fuse_mlir.compile(read(name), offload="none"))


@pytest.mark.usefixtures("_onednn")
@pytest.mark.parametrize("name", ["partition-onednn.mlir", "llvm-onednn.mlir.xz"])
def test_ir_with_onednn(name):
    check_block(fuse_mlir.compile(read(name)), backend="onednn")


def test_graph_whose_weights_are_in_the_model_file():
    source = read("graph-with-file.mlir").replace(b"FOLDER", bytes(STORED))
    check_block(fuse_mlir.compile(source, offload="none"))


@pytest.mark.parametrize("name", ["partition.mlir", "llvm.mlir.xz"])
def test_ir_goes_on_through_fuse_opt_and_bytecode(name):
    lowered = fuse_opt(read(name), "--fuse-transformer-pipeline", "--emit-bytecode")
    assert lowered.returncode == 0, lowered.stderr
    check_block(fuse_mlir.compile(lowered.stdout))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("dump-*")))
def test_a_dump_between_the_stored_stages_says_what_to_do(name):
    with pytest.raises(fuse_mlir.Error, match="lower the graph again"):
        fuse_mlir.compile(STORED / name)
    refused = fuse_opt(read(name), "--fuse-transformer-pipeline")
    assert refused.returncode == 1
    assert b"lower the graph again" in refused.stderr


@pytest.mark.parametrize("name", ["rules.pdll", "rules.pdl.mlir"])
def test_rules(name):
    model = fuse_mlir.compile(read("graph.mlir"), rules=STORED / name, offload="none")
    check_block(model)
    assert any("Rectifier" in kernel["rules"] for kernel in model.report()["kernels"])


@pytest.mark.parametrize("mapped", [False, True])
def test_compiled_folder(tmp_path, mapped):
    with tarfile.open(STORED / "block.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    check_block(fuse_mlir.load(tmp_path / "block", map_weights=mapped))


def test_pickle():
    model = pickle.loads(read("block.pickle.xz"))
    check_block(model)
    check_block(pickle.loads(pickle.dumps(model)))


@pytest.mark.usefixtures("_onednn")
def test_tuning_file(tmp_path):
    path = shutil.copy(STORED / "tuning.json", tmp_path)
    model = fuse_mlir.compile(DENSE, cpu="x86-64-v3", threads=2, tune=True, tune_file=path)
    (y,) = model.run({"x": np.array([[1, 2, 3], [4, -5, 6]], np.float32)})
    np.testing.assert_array_equal(y, [[22.5, 0], [19.5, 44]])

    stored = json.loads(read("tuning.json"))["kernels"]
    kept = json.loads(Path(path).read_text())["kernels"]
    assert stored.items() <= kept.items()
    # A key also names the machine and the library that were timed.
    host = fuse_opt(DENSE.read_bytes(), "--fuse-choose-target").stdout
    if (
        re.search(rb'cpu = "znver3"', host)
        and "libdnnl.so.2.6" in Path("/proc/self/maps").read_text()
    ):
        assert kept == stored
