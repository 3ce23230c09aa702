"""What Fuse does to the files that it reads and replaces, and what their changes do to it."""

import os
import shutil
import stat
import struct
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph
from cases.programs import BIN

DENSE = Path(__file__).parents[1] / "Tools" / "Inputs" / "dense.mlir"
RULES = Path(__file__).parents[2] / "examples" / "tutorial" / "multiply_add.pdll"
# What version 0.1 wrote for dense.mlir with --cpu=x86-64, stripped.
STORED = Path(__file__).parent / "Inputs" / "stored-0.1"


def dense(seed=0):
    g = Graph(seed=seed)
    x = g.input("x", np.linspace(-1, 1, 600, dtype=np.float32).reshape(2, 300))
    return g.returns(g.Add(g.MatMul(x, g.normal(300, 333)), g.normal(333)))


GRAPH = dense()


def tool(command, **options):
    command = f"{BIN}/{command}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's files. The bias is small enough for the IR to hold, and not refer to its file."""
    folder = tmp_path_factory.mktemp("project")
    g = Graph()
    x = g.input("x", g.normal(2, 30))
    model = g.returns(g.Add(g.MatMul(x, g.normal(30, 20)), g.normal(20))).model()
    for tensor, name in zip(model.graph.initializer, ["net.weights", "bias.bin"], strict=True):
        onnx.external_data_helper.set_external_data(tensor, name)
    model.graph.node[-1].output[0] = model.graph.output[0].name = "y"
    onnx.save(model, folder / "net.onnx")
    assert tool("fuse-translate --import-onnx net.onnx -o net.mlir", cwd=folder).returncode == 0
    for command in ("--emit-bytecode -o net.mlirbc", "--fuse-transformer-pipeline -o low.mlir"):
        assert tool(f"fuse-opt net.mlir {command}", cwd=folder).returncode == 0
    np.save(folder / "y.npy", g.feeds["x"])
    shutil.copy(RULES, folder / "included.pdll")
    (folder / "my rules.pdll").write_text('#include "included.pdll"\n')
    (folder / "times.json").write_text('{"version": 1, "kernels": {}}')
    (folder / "soft").symlink_to("net.onnx")
    (folder / "hard").hardlink_to(folder / "net.onnx")
    (folder / "out").mkdir()
    (folder / "out" / "y.npy").symlink_to("../net.weights")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "fuse-translate --emit-object net.onnx -o net.o",
        "fuse-translate --emit-object low.mlir -o net.o",
        f"fuse-translate --emit-object {DENSE} -o net.o",
        "fuse-translate --emit-object net.onnx -o a.o --weights=bias.bin",
        "fuse-translate --emit-object low.mlir -o a.o --weights=net.weights",
        "fuse-translate --emit-object net.onnx -o a.o --weights=./a.o",
        "fuse-translate --import-onnx net.onnx -o net.onnx",
        "fuse-translate --import-onnx net.onnx -o soft",
        "fuse-translate --import-onnx soft -o hard",
        "fuse-translate --import-onnx net.onnx -o out/../bias.bin",
        "fuse-translate --mlir-to-llvmir -o net.mlir < net.mlir",
        "fuse-translate --emit-c net.mlirbc -o net.weights",
        "fuse-translate --emit-c net.onnx --rules='my rules.pdll' -o included.pdll",
        "fuse-translate --emit-c net.onnx --tune-file=times.json -o times.json",
        "fuse-opt net.mlir -o net.mlir",
        "fuse-opt -o net.mlir < net.mlir",
        "fuse-opt net.mlirbc -o net.weights",
        "fuse-opt low.mlir -o out/y.npy",
        "fuse-opt net.mlir --fuse-transformer-pipeline=rules=included.pdll -o included.pdll",
        """fuse-opt net.mlir --fuse-transformer-pipeline='rules="my rules.pdll"' -o my*""",
        "fuse-run net.onnx --dump-object=bias.bin",
        "fuse-run net.onnx --input=x=y.npy --dump-object=y.npy",
        "fuse-run net.onnx --input=x=y.npy --output=.",
        "fuse-run net.mlir --output=out",
        "fuse-compile net.onnx -o . --name=net",
    ],
)
def test_no_tool_overwrites_what_it_reads(project, command):
    before = contents(project)
    done = tool(command, cwd=project)
    assert contents(project) == before
    assert done.returncode == 1
    assert any(text in done.stderr for text in ("is the input", "did not write", "the same file"))


@pytest.mark.parametrize("victim", ["net.onnx", "soft", "net.weights", "bias.bin", "included.pdll"])
def test_python_overwrites_nothing_that_it_reads(project, victim):
    before, rules = contents(project), project / "my rules.pdll"
    with pytest.raises(fuse_mlir.Error, match=r"will not write .*, which is the input"):
        fuse_mlir.compile(project / "net.onnx", rules=rules, dump_object=project / victim)
    assert contents(project) == before


def test_saving_spares_external_data(project):
    before = contents(project)
    with pytest.raises(fuse_mlir.Error, match=r"will not replace .*net\.weights"):
        fuse_mlir.compile(project / "net.onnx").save(project, name="net")
    assert contents(project) == before


def test_a_failure_leaves_the_earlier_output(tmp_path):
    (output := tmp_path / "out.mlir").write_text("earlier")
    assert tool(f"fuse-opt -o {output}", input="nonsense").returncode == 1
    assert contents(tmp_path) == {output: b"earlier"}


@pytest.mark.parametrize(
    "command",
    [
        f"fuse-opt {DENSE} -o a.mlir",
        f"fuse-translate --emit-object {DENSE} -o a.o",
        f"fuse-run {DENSE} --output=. --dump-object=a.o",
        f"fuse-compile {DENSE} -o .",
    ],
)
def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path, command):
    (real := tmp_path / "real").mkdir()
    (links := tmp_path / "links").mkdir()
    assert tool(command, cwd=real).returncode == 0
    owner = (1, 2) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    modes = dict(zip(real.iterdir(), [0o600, 0o775, 0o440], strict=False))
    for path, mode in modes.items():
        os.chown(path, *owner)
        path.chmod(mode)
        os.utime(path, (0, 0))
        (links / path.name).symlink_to(path)
    assert tool(command, cwd=links).returncode == 0
    for path, mode in modes.items():
        status = path.stat()
        assert status.st_mtime > 0 and (links / path.name).is_symlink()
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (mode, *owner)


def test_a_tuning_file_keeps_its_permissions_and_links(tmp_path):
    (times := tmp_path / "times.json").write_text('{"version": 1, "kernels": {}}')
    times.chmod(0o600)
    (link := tmp_path / "link").symlink_to(times)
    report = fuse_mlir.compile(GRAPH.model(), tune=True, tune_file=link).report()
    assert ("generated_seconds" in times.read_text()) == ("reason" in report["kernels"][0])
    assert link.is_symlink() and stat.S_IMODE(times.stat().st_mode) == 0o600


def test_a_replaced_file_keeps_its_access_list(tmp_path):
    (output := tmp_path / "a.o").touch()
    # The owner and user 7 may read and write; the group and others may not.
    entries = [(1, 6, -1), (2, 6, 7), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    access = struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)
    try:
        os.setxattr(output, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("the file system has no access lists")
    fuse_mlir.compile(DENSE, dump_object=output)
    assert output.stat().st_size and os.getxattr(output, "system.posix_acl_access") == access


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two models with the same ports. Each has its ONNX file beside it."""
    made = [tmp_path_factory.mktemp("compiled") for _ in range(2)]
    for seed, (folder, cpu) in enumerate(zip(made, ["native", "x86-64"], strict=True)):
        fuse_mlir.compile(dense(seed).save(folder), cpu=cpu).save(folder)
    return made


@pytest.fixture
def saved(folders, tmp_path):
    return shutil.copytree(folders[0], tmp_path / "saved")


LOAD_IN_C = """
library, handle = ctypes.CDLL("./libmodel.so"), ctypes.c_void_p()
library.{0}.restype = ctypes.c_char_p
if error := library.{0}(b"model.weights", 0, ctypes.byref(handle)):
    sys.exit(error.decode())
def run():
    y = np.zeros((2, 333), np.float32)
    inputs, outputs = (np.array([array.ctypes.data, *array.shape]) for array in (x, y))
    assert not library.model_run(handle, inputs.ctypes, outputs.ctypes)
    return y
"""
LOAD_IN_PYTHON = "model = fuse_mlir.{0}\nrun = lambda: model.run(dict(x=x))[0]"


def run_python(folder, load, rest=""):
    start = "import ctypes, os, sys, fuse_mlir, numpy as np; x = np.load('x.npy')"
    environment = {**os.environ, "PYTHONPATH": str(Path(fuse_mlir.__file__).parents[1])}
    command = [sys.executable, "-c", f"{start}\n{load}\n{rest}"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "load",
    [
        LOAD_IN_C.format("model_load"),
        LOAD_IN_PYTHON.format("load('.')"),
        LOAD_IN_PYTHON.format("compile('model.onnx')"),
    ],
    ids=["library", "load", "compile"],
)
def test_copying_over_a_loaded_model_changes_nothing(folders, saved, load):
    rest = f"""
os.system("cp {folders[1]}/* ."); copied = run()
os.system("truncate -s 0 *"); np.save("results.npy", [copied, run()])"""
    done = run_python(saved, load, rest)
    assert done.returncode == 0, done.stderr
    assert_close(list(np.load(saved / "results.npy")), [*GRAPH.expected()] * 2)


def test_running_a_folder_spares_it(saved):
    assert tool("fuse-run . --output=out", cwd=saved).returncode == 0
    (output,) = (saved / "out").iterdir()
    output.unlink()
    output.symlink_to(saved / "model.weights")
    assert "is the input" in tool("fuse-run . --output=out", cwd=saved).stderr


def test_mapping_is_an_option(saved):
    rest = "np.save('y.npy', run()); print(open('/proc/self/maps').read())"
    done = run_python(saved, LOAD_IN_C.format("model_load_mapped"), rest)
    assert str(saved / "model.weights") in done.stdout
    assert_close([np.load(saved / "y.npy")], GRAPH.expected())

    for flag in ("", "--map-weights"):
        assert tool(f"fuse-run . {flag} --input=x=x.npy --output=out", cwd=saved).returncode == 0
        (output,) = (saved / "out").iterdir()
        assert_close([np.load(output)], GRAPH.expected())
        output.unlink()
    assert "has no option 'fusion'" in tool("fuse-run . --fusion=false", cwd=saved).stderr
    assert "takes a folder" in tool("fuse-run model.onnx --map-weights", cwd=saved).stderr


@pytest.mark.parametrize("position", [64, 300_000, -1])
def test_damaged_weights_do_not_load(saved, position):
    data = bytearray((saved / "model.weights").read_bytes())
    data[position] ^= 1
    (saved / "model.weights").write_bytes(data)
    for mapped in (None, True):
        with pytest.raises(fuse_mlir.Error, match=r"model\.weights': it is damaged"):
            fuse_mlir.load(saved, **({"map_weights": True} if mapped else {}))
    assert "it is damaged" in tool("fuse-run .", cwd=saved).stderr
    assert "it is damaged" in run_python(saved, LOAD_IN_C.format("model_load")).stderr


@pytest.mark.parametrize("mapped", [False, True])
def test_what_an_earlier_version_stored_loads(mapped):
    x = np.array([[1, 2, 3], [4, -5, 6]], np.float32)
    (y,) = fuse_mlir.load(STORED, map_weights=mapped).run({"x": x})
    np.testing.assert_array_equal(y, [[22.5, 0], [19.5, 44]])


def add_to_hub_cache(cache, name, data, shared):
    """Lays a file out as huggingface_hub does, and returns its path in the snapshot."""
    digest = sha256(data).hexdigest()
    blob = cache / "models--a--b" / "blobs" / digest[::-1]
    link = cache / "models--a--b" / "snapshots" / "main" / "onnx" / name
    store = cache / "blobs" / digest[:2] / digest
    for path in (blob, link, store):
        path.parent.mkdir(parents=True, exist_ok=True)
    if shared:
        blob.symlink_to(os.path.relpath(store, blob.parent))
    blob.write_bytes(data)
    link.symlink_to(os.path.relpath(blob, link.parent))
    return link


@pytest.fixture(scope="module")
def split_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    onnx.save(GRAPH.model(), folder / "model.onnx", save_as_external_data=True, location="data")
    return (folder / "model.onnx").read_bytes(), (folder / "data").read_bytes()


@pytest.mark.parametrize("model_is_shared", [False, True])
@pytest.mark.parametrize("data_is_shared", [False, True])
def test_external_data_in_a_hub_cache(tmp_path, split_model, model_is_shared, data_is_shared):
    (cache := tmp_path / "cache").symlink_to(tmp_path / "disk")
    (tmp_path / "disk").mkdir()
    model = add_to_hub_cache(cache, "model.onnx", split_model[0], model_is_shared)
    add_to_hub_cache(cache, "data", split_model[1], data_is_shared)
    assert_close(fuse_mlir.compile(model).run(GRAPH.feeds), GRAPH.expected())


@pytest.mark.parametrize(
    "target", ["secret", "cache/token", "cache/blobs/ab/notes", "other/blobs/ab/abcd"]
)
def test_a_link_out_of_a_hub_cache_is_refused(tmp_path, split_model, target):
    model = add_to_hub_cache(tmp_path / "cache", "model.onnx", split_model[0], shared=True)
    blob = add_to_hub_cache(tmp_path / "cache", "data", split_model[1], shared=False).resolve()
    (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
    blob.symlink_to(blob.rename(tmp_path / target))
    with pytest.raises(fuse_mlir.Error, match="its data file 'data' is outside the model's folder"):
        fuse_mlir.compile(model)
