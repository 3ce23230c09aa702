"""The Python package: what it accepts, what it refuses, and how it shares a process."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph
from cases.programs import BIN


class Layers:
    """Two dense layers, so that a call needs a workspace."""

    def __init__(self):
        g = self.graph = Graph()
        self.first, self.second = g.normal(67, 131), g.normal(131, 19)
        x = g.input("x", g.normal(5, 67), ["rows", 67])
        g.returns(g.MatMul(g.Relu(g.MatMul(x, self.first)), self.second))
        self.model = fuse_mlir.compile(g.model(), threads=2)

    def check(self, x, model=None):
        hidden = np.maximum(np.asarray(x, np.float64) @ self.first, 0)
        outputs = (model or self.model).run({"x": x})
        assert_close(outputs, [(hidden @ self.second).astype(np.float32)])


@pytest.fixture(scope="module")
def layers():
    return Layers()


def test_describes_its_ports(layers):
    assert layers.model.inputs == (fuse_mlir.Port("x", "float32", ("rows", 67)),)
    assert [(port.dtype, port.shape[1]) for port in layers.model.outputs] == [("float32", 19)]


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "strided": lambda x: x[::2],
    "reversed": lambda x: x[:, ::-1],
    "column-major": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "read-only": read_only,
    "empty": lambda x: x[:0],
    "buffer": memoryview,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_takes_any_layout(layers, layout):
    layers.check(LAYOUTS[layout](layers.graph.normal(9, 67)))


def test_outputs_belong_to_the_caller(layers):
    first, second = (layers.graph.normal(1000, 67) for _ in range(2))
    (kept,) = layers.model.run({"x": first})
    original = kept.copy()
    layers.model.run({"x": second})
    np.testing.assert_array_equal(kept, original)
    assert kept.flags.writeable and kept.flags.c_contiguous


def test_runs_more_shapes_than_it_remembers():
    g = Graph()
    x = g.normal(300)
    model = fuse_mlir.compile(g.returns(g.Neg(g.input("x", x, ["size"]))).model())
    for size in [*range(1, 301), 1]:
        np.testing.assert_array_equal(model.run({"x": x[:size]})[0], -x[:size])


def test_concurrent_calls(layers):
    inputs = [layers.graph.normal(1 + 37 * (index % 11), 67) for index in range(100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(layers.check, inputs))


def test_concurrent_compilations(layers):
    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(fuse_mlir.compile, [layers.graph.model()] * 3):
            layers.check(layers.graph.feeds["x"], model)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_runs_after_fork(layers):
    x = layers.graph.normal(2000, 67)
    layers.check(x)
    child = multiprocessing.get_context("fork").Process(target=layers.check, args=[x], daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    layers.check(x)


def test_keeps_nothing_of_the_file(layers, tmp_path):
    path = layers.graph.save(tmp_path)
    model = fuse_mlir.compile(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
    path.write_bytes(b"")
    layers.check(layers.graph.feeds["x"], model)


def test_tools_agree_through_pipes_from_another_folder(layers, tmp_path):
    layers.graph.save(tmp_path / "source")
    command = (
        f"(cd source && {BIN}/fuse-translate --import-onnx model.onnx --shape=x:5x67)"
        f" | {BIN}/fuse-opt --fuse-transformer-pipeline"
        f" | {BIN}/fuse-run --input=x=source/x.npy --output=out"
    )
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    (output,) = (tmp_path / "out").iterdir()
    assert_close([np.load(output)], layers.graph.expected())


def test_stops_and_resumes(layers):
    stopped = fuse_mlir.compile(layers.graph.model(), stop_after="fuse")
    assert "ftensor." in stopped.ir and layers.model.ir is None
    with pytest.raises(fuse_mlir.Error, match="'stop-after' left it without code"):
        stopped.run(layers.graph.feeds)
    layers.check(layers.graph.feeds["x"], fuse_mlir.compile(stopped.ir.encode()))


def test_options_reach_the_pipeline(layers):
    model = fuse_mlir.compile(layers.graph.model(), shapes={"x": (5, 67)}, fusion=False, threads=3)
    report = model.report()
    assert [kernel["kind"] for kernel in report["kernels"]] == ["dense", "elementwise", "dense"]
    assert report["threads"] == 3
    assert report["workspace_bytes"] >= 5 * 131 * 4
    assert model.inputs[0].shape == (5, 67)


def test_profile(layers):
    first, second = layers.model.profile(layers.graph.feeds)
    assert first["flops"] >= 2 * 5 * 67 * 131 > second["flops"] >= 2 * 5 * 131 * 19
    assert first["seconds"] > 0 and first["bytes"] >= layers.first.nbytes


def test_bfloat16_scalars_and_booleans():
    model = fuse_mlir.compile(b"""
        func.func @main(%x: tensor<3xbf16>, %y: tensor<bf16>) -> (tensor<3xbf16>, tensor<3xi1>) {
          %0 = fgraph.mul %x, %y : (tensor<3xbf16>, tensor<bf16>) -> tensor<3xbf16>
          %1 = fgraph.compare lt %x, %y : (tensor<3xbf16>, tensor<bf16>) -> tensor<3xi1>
          return %0, %1 : tensor<3xbf16>, tensor<3xi1>
        }""")
    x, y = np.array([1.1, -2.3, 7.7], ml_dtypes.bfloat16), ml_dtypes.bfloat16(1.7)
    product, less = model.run({"arg0": x, "arg1": y})
    assert (product.dtype, product.tolist()) == (x.dtype, (x * y).tolist())
    assert (less.dtype, less.tolist()) == (np.bool_, [True, True, False])


ROW = np.ones((1, 67), np.float32)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "the input 'x' is missing"),
        ({"x": ROW, "z": ROW}, "the model has no input 'z'; it takes 'x'"),
        ({0: ROW}, "0 is not a valid name"),
        ([ROW], "expected the inputs by name, not a list"),
        ({"x": ROW.astype(float)}, "the input 'x' has type float64, but the model takes float32"),
        ({"x": None}, "the input 'x' has type object"),
        ({"x": [[1], [2, 3]]}, "the input 'x' is not an array"),
        ({"x": ROW[0]}, r"the input 'x' has shape \[67\], but the model takes \[rows, 67\]"),
        ({"x": ROW[:, 1:]}, r"the input 'x' has shape \[1, 66\]"),
    ],
)
def test_refuses_bad_feeds(layers, feeds, message):
    with pytest.raises(fuse_mlir.Error, match=message):
        layers.model.run(feeds)
    layers.check(ROW)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offload": "some"}, "'offload' must be one of auto, none, all, not 'some'"),
        ({"fusion": "perhaps"}, "'fusion' must be true or false"),
        ({"threads": 1.5}, "'threads' must be from 0 to 1024"),
        ({"cpu": "z80"}, "unknown cpu 'z80'"),
        ({"shapes": {"z": (1,)}}, "'z'"),
        ({"shapes": {"x": 5}}, "the shape of 'x' must be a sequence"),
        ({"entry": "other"}, "'entry' must name one of the module's public functions: main"),
    ],
)
def test_refuses_bad_options(layers, options, message, capfd):
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(layers.graph.model(), **options)
    assert capfd.readouterr() == ("", "")


def test_an_error_says_how_to_reproduce_it(layers, tmp_path):
    path = tmp_path / "cut.onnx"
    path.write_bytes(layers.graph.model().SerializeToString()[:1000])
    with pytest.raises(fuse_mlir.Error, match="truncated") as caught:
        fuse_mlir.compile(path, threads=1)
    assert str(caught.value).endswith(f"to reproduce: fuse-run {path} --threads=1")


def test_refuses_what_is_no_model():
    with pytest.raises(fuse_mlir.Error, match="expected a path, bytes or an ONNX model, not int"):
        fuse_mlir.compile(7)


def test_loads_before_onnx_and_says_when_it_cannot(monkeypatch):
    def run(program):
        folder = Path(fuse_mlir.__file__).parents[1]
        command = [sys.executable, "-c", f"import fuse_mlir._library as f; f.library(); {program}"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert run("import onnx, onnxruntime").returncode == 0
    monkeypatch.setenv("FUSE_LIBRARY", "absent.so")
    assert "cannot load Fuse: absent.so: cannot open" in run("").stderr
