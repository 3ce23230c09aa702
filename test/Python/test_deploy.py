"""Models that leave their process: as files, as pickles, and into C programs."""

import copy
import ctypes
import multiprocessing
import pickle
import re
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.deploy import example_error
from cases.graph import Graph, run_onnxruntime
from cases.programs import BIN

FILES = ["libmodel.so", "model.h", "model.weights"]


def encoder(seed=0):
    """Has the ports of BERT, and a bias that is also listed as an input."""
    g = Graph(seed=seed)
    ids, mask, types = (
        g.input(name, g.integers(3, 5, low=0, high=2), ["batch", "length"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    x = g.Add(g.Gather(g.normal(30522, 19), ids), g.Gather(g.normal(2, 19), types))
    x = g.Mul(x, g.Unsqueeze(g.Cast(mask, to=onnx.TensorProto.FLOAT), [2]))
    x = g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))), x)
    g.initializers.append(onnx.numpy_helper.from_array(g.normal(19), "bias"))
    g.Add(g.MatMul(g.Relu(g.MatMul(x, g.normal(19, 37, scale=0.2))), g.normal(37, 19)), "bias")
    g.nodes[-1].output[0] = "last_hidden_state"
    model = g.returns("last_hidden_state").model()
    model.graph.input.append(onnx.helper.make_tensor_value_info("bias", 1, [19]))
    return model, g.feeds


SOURCE, FEEDS = encoder()


def check(model, source=SOURCE):
    for feeds in (FEEDS, {name: array[:1, :2] for name, array in FEEDS.items()}):
        assert_close(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.fixture(scope="module")
def compiled():
    return fuse_mlir.compile(SOURCE, threads=3)


@pytest.fixture(scope="module")
def other():
    return fuse_mlir.compile(encoder(seed=1)[0])


@pytest.fixture(scope="module")
def original(compiled, tmp_path_factory):
    compiled.save(folder := tmp_path_factory.mktemp("saved"))
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved é")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_c_example(tmp_path):
    onnx.save(SOURCE, tmp_path / "model.onnx")
    assert example_error(tmp_path / "model.onnx") < 1e-4


def test_the_library_takes_every_kind_of_tensor(tmp_path):
    """`load` never runs the library's own code. The oldest CPU calls the most helpers."""
    g = Graph(opset=19)
    x = g.input("x", g.normal(5, 3).astype(np.float64), ["rows", 3])
    flag, small = g.input("flag", np.array(True)), g.input("small", g.bytes(7, dtype=np.int8))
    halves = [g.Cast(x, to=to) for to in (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)]
    g.returns(g.Sin(x), g.Not(flag), *halves, g.Abs(small))
    fuse_mlir.compile(g.model(), cpu="x86-64").save(tmp_path)

    x, _, small = g.feeds.values()
    wanted = [np.sin(x), np.False_, x.astype("f2"), x.astype(ml_dtypes.bfloat16), abs(small)]
    results = [np.ones_like(array) for array in wanted]
    inputs, outputs = (
        np.array([word for array in arrays for word in (array.ctypes.data, *array.shape)])
        for arrays in (g.feeds.values(), results)
    )
    library, handle = ctypes.CDLL(tmp_path / "libmodel.so"), ctypes.c_void_p()
    library.model_load.restype = library.model_run.restype = ctypes.c_char_p
    assert library.model_load(bytes(tmp_path / "model.weights"), 1, ctypes.byref(handle)) is None
    assert library.model_run(handle, inputs.ctypes, outputs.ctypes) is None
    library.model_unload(handle)
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-12)


def test_saves_what_the_tool_writes(saved, tmp_path):
    onnx.save(SOURCE, source := tmp_path / "model.onnx")
    subprocess.run([BIN / "fuse-compile", source, "--threads=3", "-o", tmp_path / "a"], check=True)
    fuse_mlir.load(saved).save(tmp_path / "b")
    assert sorted(contents(saved)) == FILES
    assert contents(saved) == contents(tmp_path / "a") == contents(tmp_path / "b")


WAYS = {
    "compiled": lambda model, _: model,
    "loaded": lambda _, folder: fuse_mlir.load(folder),
    "pickled": lambda model, _: pickle.loads(pickle.dumps(model, protocol=2)),
    "both": lambda _, folder: pickle.loads(pickle.dumps(fuse_mlir.load(folder), protocol=5)),
    "copied": lambda model, _: copy.deepcopy(model),
}


@pytest.mark.parametrize("way", WAYS)
def test_is_the_same_model(compiled, saved, way):
    model = WAYS[way](compiled, saved)
    shutil.rmtree(saved)
    check(model)
    check(compiled)
    assert (model.inputs, model.outputs) == (compiled.inputs, compiled.outputs)
    assert model.report() == compiled.report()
    with pytest.raises(fuse_mlir.Error, match=r"'bias' has an initializer, .* cannot be fed"):
        model.run({**FEEDS, "bias": np.zeros(19, np.float32)})
    with pytest.raises(fuse_mlir.Error, match=r"must equal.*'attention_mask' is \[3, 2\]"):
        model.run({**FEEDS, "attention_mask": FEEDS["attention_mask"][:, :2]})


def test_maps_the_weights_until_it_goes(saved):
    model = fuse_mlir.load(saved, threads=1, map_weights=True)
    assert model.report()["threads"] == 1
    assert str(saved / "model.weights") in Path("/proc/self/maps").read_text()
    del model
    assert str(saved) not in Path("/proc/self/maps").read_text()


def test_replacing_a_model_leaves_the_loaded_one(other, saved):
    old = fuse_mlir.load(saved, map_weights=True)
    other.save(saved)
    check(fuse_mlir.load(saved), encoder(seed=1)[0])
    check(old)


def test_concurrent_saves_leave_one_model(compiled, other, saved):
    def save_and_load(model):
        model.save(saved)
        fuse_mlir.load(saved)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_and_load, [compiled, other] * 2))
    assert sorted(contents(saved)) == FILES


def test_names(compiled, other, tmp_path):
    compiled.save(tmp_path, name="first")
    check(fuse_mlir.load(tmp_path))
    other.save(tmp_path, name="second")
    check(fuse_mlir.load(tmp_path, name="first"))
    with pytest.raises(fuse_mlir.Error, match="holds several models, so name one: first, second"):
        fuse_mlir.load(tmp_path)
    shutil.copy(tmp_path / "second.weights", tmp_path / "first.weights")
    with pytest.raises(fuse_mlir.Error, match=r"first\.weights': it belongs to another object"):
        fuse_mlir.load(tmp_path, name="first")


def test_a_stripped_library_loads(saved):
    subprocess.run(["strip", saved / "libmodel.so"], check=True)
    check(fuse_mlir.load(saved))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("libmodel.so", None, "No such file"),
        ("libmodel.so", lambda data: b"", "it is truncated"),
        ("libmodel.so", lambda data: data[: len(data) // 2], "it is truncated"),
        ("libmodel.so", lambda data: data.replace(b"fuse.entries", b"fuse.entriez"), "damaged"),
        ("libmodel.so", lambda data: data.replace(b"FUSEIMAG\1", b"FUSEIMAG\2"), "has version 2"),
        ("model.weights", None, "No such file"),
        ("model.weights", lambda data: data[:-1], "its size is not the one in its header"),
        ("model.weights", lambda data: data.replace(b"WGHT\1", b"WGHT\2"), "another version"),
    ],
)
def test_refuses_damaged_files(saved, name, damage, message):
    path = saved / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(fuse_mlir.Error, match=f"cannot load '.*{name}': .*{message}"):
        fuse_mlir.load(saved)


def test_refuses_what_is_no_folder(saved):
    for path, message in [(saved / "absent", "No such file"), (saved / "model.h", "Not a dir")]:
        with pytest.raises(fuse_mlir.Error, match=message):
            fuse_mlir.load(path)


def test_a_full_disk_changes_nothing(saved, tmp_path):
    def limit():
        # The library fits, and the weights do not.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)

    onnx.save(encoder(seed=1)[0], source := tmp_path / "other.onnx")
    before = contents(saved)
    for folder in (saved, tmp_path / "new" / "deep"):
        command = [BIN / "fuse-compile", source, "-o", folder]
        done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
        assert done.returncode == 1 and "model.weights': File too large" in done.stderr
    assert contents(saved) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("cpu", ["bdver2", "x86-64-v4", "diamondrapids"])
def test_misses_the_instructions_that_llvm_misses(cpu, tmp_path):
    def lacking(message):
        return set(re.findall(r"[\w.-]+", str(message).partition("which lacks")[2]))

    source = Path(__file__).parents[1] / "Tools" / "Inputs" / "dense.mlir"
    flags = [source, f"--cpu={cpu}"]
    theirs = lacking(subprocess.run([BIN / "fuse-run", *flags], capture_output=True).stderr)
    subprocess.run([BIN / "fuse-compile", *flags, "-o", tmp_path], check=True)
    try:
        ours = lacking(fuse_mlir.load(tmp_path))
    except fuse_mlir.Error as error:
        ours = lacking(error)
    assert {name for name in theirs if re.match("avx|xop|fma", name)} <= ours <= theirs


def test_any_name_makes_a_header(tmp_path):
    g = Graph()
    names = ["class", "a.b", "a/b", "3", "int64_t", 'end */ "\\\n??/', "é{{name}}", "data"]
    inputs = [g.input(name, g.normal(2), [f"*/\n{name}"]) for name in names]
    flag = g.input("flag", np.array(True))
    model = fuse_mlir.compile(g.returns(g.Concat(*inputs, axis=0), g.Not(flag)).model())
    model.save(tmp_path)
    assert_close(fuse_mlir.load(tmp_path).run(g.feeds), g.expected())
    (tmp_path / "use.c").write_text("""#include "model.h"
        const void *use(model_inputs in) { return in.flag.data ? in.class_.data : in.a_b_.data; }
    """)
    for language in (["-std=c99"], ["-xc++"]):
        flags = ["-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
        subprocess.run(["cc", *language, *flags, tmp_path / "use.c"], check=True)


def test_a_model_with_no_inputs_and_one_with_no_weights(tmp_path):
    g, h = Graph(), Graph()
    for graph in (g.returns(g.Neg(g.normal(3))), h.returns(h.Neg(h.input("x", h.normal(3))))):
        fuse_mlir.compile(graph.model()).save(tmp_path)
        model = pickle.loads(pickle.dumps(fuse_mlir.load(tmp_path), protocol=5))
        assert_close(model.run(graph.feeds), graph.expected())


def test_goes_to_a_spawned_process_without_its_source(tmp_path, monkeypatch):
    onnx.save(SOURCE, source := tmp_path / "model.onnx")
    model = fuse_mlir.compile(source, offload="all")
    source.unlink()
    monkeypatch.setenv("CC", "no-such-cc")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_close(pool.submit(model.run, FEEDS).result(), run_onnxruntime(SOURCE, FEEDS))


def test_weights_travel_out_of_band_and_are_checked(saved):
    buffers = []
    data = pickle.dumps(fuse_mlir.load(saved), protocol=5, buffer_callback=buffers.append)
    (weights,) = buffers
    assert len(data) < weights.raw().nbytes / 10
    check(pickle.loads(data, buffers=buffers))
    damaged = bytearray(weights.raw())
    damaged[-1] ^= 1
    with pytest.raises(fuse_mlir.Error, match="its weights are damaged"):
        pickle.loads(data, buffers=[damaged])


def test_a_stopped_model_cannot_be_stored(tmp_path):
    stopped = fuse_mlir.compile(SOURCE, stop_after="normalize")
    for store in (lambda: stopped.save(tmp_path), lambda: pickle.dumps(stopped)):
        with pytest.raises(fuse_mlir.Error, match="cannot be stored"):
            store()
