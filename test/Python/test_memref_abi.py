"""Programs that `abi=memref` lowers give NumPy's results through their C interface."""

import _ctypes
import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_double, c_int64
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from bench.in_place import race
from cases.check import assert_close
from cases.graph import Graph
from cases.in_place import build_library, call
from cases.mlir_text import dense
from cases.programs import BIN, BUILD, SANITIZED, llvm_tool

pytestmark = pytest.mark.skipif(SANITIZED, reason="upstream's tools have no sanitizer runtime")

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(0, 0.15, (40, 40)).astype(np.float32)
SOURCE = (Path(__file__).parent / "Inputs" / "in_place.mlir").read_text()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    text = SOURCE.replace("constant WEIGHTS", f"constant {dense(WEIGHTS)}")
    return build_library(text, tmp_path_factory.mktemp("program"), "threads=2")


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def layers(x, count):
    h = x.astype(np.float64)
    for _ in range(count):
        h = np.tanh(h @ WEIGHTS)
    return h.astype(np.float32)


def check(program, name, arguments, *expected):
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    before = [array.copy() for array in arrays]
    assert_close(call(program, name, arguments, expected), expected)
    assert all(map(np.array_equal, arrays, before)), "an input was written"


def copy_of(program, folder):
    """The same code, whose graphs have not been called."""
    (folder / "copy.so").write_bytes(Path(program._name).read_bytes())
    return ctypes.CDLL(str(folder / "copy.so"))


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("rows", [0, 1, 23, 300])
def test_loop(program, rows, count):
    x = normal(rows, 40)
    check(program, "repeat", [x, c_int64(count)], layers(x, count))


VIEWS = {
    "offset": lambda: normal(9, 40)[2:],
    "padded": lambda: normal(7, 50)[:, 3:43],
    "strided": lambda: normal(14, 120)[::2, 1::3],
    "transposed": lambda: normal(40, 7).T,
    "reversed": lambda: normal(7, 40)[::-1, ::-1],
    "broadcast": lambda: np.broadcast_to(normal(40), (7, 40)),
    "one row": lambda: normal(3, 50)[1:2, :40],
    "empty": lambda: normal(3, 80)[:0, ::2],
}


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_branch_on_any_layout(program, view, taken):
    x = VIEWS[view]()
    check(program, "branch", [x, np.array(taken)], layers(x, int(taken)))


def test_layouts_of_narrow_elements(program):
    a = RANDOM.integers(-128, 128, (5, 3, 7), np.int8).transpose(1, 2, 0)
    b = RANDOM.integers(-128, 128, (6, 7, 9), np.int8)[::2, :, 4:]
    check(program, "narrow", [a, b], a + b, a < b)


def test_loop_on_a_result(program):
    x = np.arange(5, dtype=np.float32)
    check(program, "shrink", [x], x / 16)


def test_offset_from_data(program):
    cache, row = normal(6, 40), normal(1, 40)
    expected = np.concatenate([cache[:4], 2 * row, cache[5:]])
    check(program, "update", [cache, row, np.array(4)], expected)


@pytest.mark.parametrize(
    ("n", "shift", "negate"), [(0, 0, False), (19, -7, True), (3, 2**45, False)]
)
def test_scalars(program, n, shift, negate):
    arguments = [c_int64(n), c_int64(shift), c_double(1.5), c_bool(negate)]
    check(program, "ramp", arguments, (np.arange(n) + shift) * (-1.5 if negate else 1.5))


@pytest.mark.parametrize("index", [-5, 0, 7])
def test_index_as_data(program, index):
    check(program, "as_data", [c_int64(index)], np.array(index))


def test_first_calls_at_once(program, tmp_path):
    fresh = copy_of(program, tmp_path)
    inputs = [normal(40, 17 * (1 + i % 8)).T for i in range(64)]

    def run(x):
        check(fresh, "branch", [x, np.array(True)], layers(x, 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, inputs))


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


def test_nothing_leaks(program):
    x = normal(8000, 40)
    call(program, "repeat", [x, c_int64(4)], [x])
    before = resident_megabytes()
    call(program, "repeat", [x, c_int64(60)], [x])
    assert resident_megabytes() - before < 20


def test_unloading_frees_the_weights(tmp_path):
    rows = "tensor<2048x2048xf32>"
    text = f"""func.func @f(%x: tensor<1x2048xf32>) -> tensor<1x2048xf32>
                   attributes {{llvm.emit_c_interface}} {{
      %row = fgraph.constant {dense(normal(2048))}
      %column = fgraph.constant {dense(normal(2048, 1))}
      %w = fgraph.mul %row, %column : (tensor<2048xf32>, tensor<2048x1xf32>) -> {rows}
      %y = fgraph.dense %x, %w : (tensor<1x2048xf32>, {rows}) -> tensor<1x2048xf32>
      return %y : tensor<1x2048xf32>
    }}"""
    library, x = build_library(text, tmp_path, "offload=none"), normal(1, 2048)
    call(library, "f", [x], [x])
    loaded = resident_megabytes()
    _ctypes.dlclose(library._handle)
    assert loaded - resident_megabytes() >= 15


def test_onnx_with_weights_in_its_file(tmp_path):
    g = Graph()
    x = g.input("x", g.normal(5, 96))
    g.returns(g.Softmax(g.MatMul(g.Relu(g.MatMul(x, g.normal(96, 200))), g.normal(200, 33) / 99)))
    model = tmp_path / "model.onnx"
    model.write_bytes(g.model().SerializeToString())
    text = subprocess.check_output([BIN / "fuse-translate", "--import-onnx", model], text=True)
    assert "#fgraph.file" in text
    text = re.sub(r"(func\.func @main.*) \{\n", r"\1 attributes {llvm.emit_c_interface} {\n", text)
    library = build_library(text, tmp_path)
    model.unlink()
    check(library, "main", list(g.feeds.values()), *g.expected())


def test_python_gives_the_ir_and_runs_nothing():
    example = ROOT / "examples" / "loop_in_place.mlir"
    assert "fuseRunGraph" in fuse_mlir.compile(example, abi="memref", stop_after="llvm").ir
    with pytest.raises(fuse_mlir.Error, match="leaves the rest of the module to your own passes"):
        fuse_mlir.compile(example, abi="memref")


def test_the_documented_commands(tmp_path):
    page = (ROOT / "docs" / "embedding.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", page, re.S | re.M)
    (commands,) = [block for block in blocks if "mlir-runner" in block]
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{llvm_tool('mlir-opt').parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True
    )
    assert "[0.875, 3.25, 7.125, 0]]" in " ".join(printed.split())


def test_the_benchmark_runs(capsys):
    race(3, 20, 33, rounds=1, calls=3)
    assert capsys.readouterr().out.startswith("| 3x20x33 |")
