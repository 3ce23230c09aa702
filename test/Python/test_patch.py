"""`patch_onnxruntime`, under mocks of the ways in which libraries make and call sessions."""

import sys
import threading

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import InferenceSession, IOBinding
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidProtobuf
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from sessions import FEEDS, X, assert_same, save, two_outputs

import fuse_mlir
from cases.graph import Graph

pytestmark = pytest.mark.filterwarnings("error::fuse_mlir.OnnxRuntimeFallbackWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(two_outputs(), tmp_path_factory.mktemp("patch"))


@pytest.fixture(scope="module")
def want(path):
    return InferenceSession(path).run(None, FEEDS)


@pytest.fixture
def patched():
    with fuse_mlir.patch_onnxruntime():
        yield


def is_served(session):
    assert isinstance(session, ort.InferenceSession)
    return isinstance(session, fuse_mlir.InferenceSession)


def like_fastembed(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.enable_mem_pattern = False
    options.intra_op_num_threads = options.inter_op_num_threads = 2
    providers = ["CPUExecutionProvider"]
    session = ort.InferenceSession(str(path), providers=providers, sess_options=options)
    assert session.get_provider_options().get("CUDAExecutionProvider") is None
    shrink = ort.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    feeds = {port.name: FEEDS[port.name] for port in session.get_inputs()}
    return session, session.run(None, feeds, shrink)


def like_chroma(path):
    session = ort.InferenceSession(path, providers=ort.get_available_providers())
    return session, session.run(None, FEEDS)


def like_optimum(path):
    """It imported the names before the patch, and computes the outputs' sizes from their names."""
    providers = ort.get_available_providers()[:1]
    session = InferenceSession(path, providers=providers, provider_options=[{}], sess_options=None)
    assert session._model_path == str(path)
    binding, outputs = IOBinding(session), []
    for name, x in FEEDS.items():
        binding.bind_input(name, "cpu", 0, x.dtype.type, x.shape, x.ctypes.data)
    for port in session.get_outputs():
        shape = [eval(str(size), {"rows": 3, "count": 2}) for size in port.shape]
        outputs.append(np.empty(shape, {"tensor(float)": np.float32}[port.type]))
        binding.bind_output(port.name, "cpu", 0, np.float32, shape, outputs[-1].ctypes.data)
    session.run_with_iobinding(binding)
    return session, outputs


def with_a_subclass(path):
    class Counting(InferenceSession):
        def __init__(self, model):
            super().__init__(model.read_bytes(), of_no_meaning=True)
            self.model, self.calls = model, 0

        def run(self, feeds):
            self.calls += 1
            return super().run(None, feeds)

    session = Counting(path)
    outputs = session.run(FEEDS)
    assert isinstance(session, Counting) and (session.model, session.calls) == (path, 1)
    return session, outputs


@pytest.mark.parametrize("library", [like_fastembed, like_chroma, like_optimum, with_a_subclass])
def test_libraries(library, path, want):
    with fuse_mlir.patch_onnxruntime():
        session, outputs = library(path)
    assert is_served(session)
    assert_same(outputs, want)
    session, outputs = library(path)
    assert not is_served(session)
    assert_same(outputs, want)


def test_patches_nest_and_end_in_any_order(path, want):
    def count_threads():
        return InferenceSession(path).fuse_model.report()["threads"]

    constructor, earlier = InferenceSession.__init__, InferenceSession(path)
    outer = fuse_mlir.patch_onnxruntime(threads=3)
    with fuse_mlir.patch_onnxruntime(threads=5):
        assert count_threads() == 5
        assert_same(earlier.run(None, FEEDS), want)
    made = []
    (thread := threading.Thread(target=lambda: made.append(InferenceSession(path)))).start()
    thread.join()
    with fuse_mlir.patch_onnxruntime(threads=7):
        outer.undo()
        outer.undo()
        assert count_threads() == 7
    assert InferenceSession.__init__ is constructor
    assert made[0].fuse_model.report()["threads"] == 3
    assert_same(made[0].run(None, FEEDS), want)
    with pytest.raises(TypeError, match="no option 'thread'"):
        fuse_mlir.patch_onnxruntime(thread=1)
    assert InferenceSession.__init__ is constructor


@pytest.mark.parametrize(
    ("name", "value"), [("outputs", ["y"]), ("slices", {"y": np.s_[-1:]}), ("carry", "auto")]
)
def test_options_that_change_the_outputs_are_refused(name, value, path):
    with pytest.raises(TypeError, match=f"no option '{name}'.*fuse_mlir.InferenceSession"):
        fuse_mlir.patch_onnxruntime(**{name: value})
    assert not is_served(InferenceSession(path))
    with fuse_mlir.patch_onnxruntime(**{name: None}):
        assert is_served(InferenceSession(path))


def test_a_refused_model_gets_one_warning(patched, tmp_path):
    g = Graph()
    g.returns(g.Det(g.input("x", 2 * np.eye(3, dtype=np.float32))))
    with pytest.warns(fuse_mlir.OnnxRuntimeFallbackWarning) as caught:
        session = InferenceSession(path := save(g.model(), tmp_path))
        assert session.run(None, g.feeds) == [8]
    (warning,) = caught
    assert str(warning.message).startswith(f"Fuse leaves {path} to ONNX Runtime: ")
    assert "Det" in str(warning.message) and warning.filename == __file__
    assert not is_served(session)


def test_refused_options_are_honoured_by_onnxruntime(patched, path, want):
    options, zeros = ort.SessionOptions(), np.zeros(100, np.float32)
    options.add_initializer("c1", bias := ort.OrtValue.ortvalue_from_numpy(zeros))
    with pytest.warns(fuse_mlir.OnnxRuntimeFallbackWarning, match="add_initializer"):
        (y,) = InferenceSession(path, options).run(["y"], FEEDS)
    weights = onnx.numpy_helper.to_array(two_outputs().graph.initializer[0])
    assert_same([y], [X @ weights + bias.numpy()])


def test_errors_are_onnxruntimes(patched, path):
    with pytest.raises(InvalidProtobuf):
        InferenceSession(b"no model")
    session = InferenceSession(path)
    with pytest.raises(ValueError, match="missing from input feed"):
        session.run(None, {"x": X})
    with pytest.raises(InvalidArgument):
        session.run(None, {**FEEDS, "x": X.T})
    with pytest.raises(AttributeError, match="outside patch_onnxruntime"):
        session.end_profiling()


def test_a_refused_call_gets_one_warning(path, want, tmp_path):
    with fuse_mlir.patch_onnxruntime(shapes={"x": (1, 4)}):
        session = InferenceSession(path)
        orphan = InferenceSession(gone := save(two_outputs(), tmp_path))
    with pytest.warns(
        fuse_mlir.OnnxRuntimeFallbackWarning, match="a call of .*has shape"
    ) as caught:
        for _ in range(2):
            assert_same(session.run(None, FEEDS), want)
    assert len(caught) == 1
    gone.unlink()
    with pytest.raises(fuse_mlir.Error, match="has shape"):
        orphan.run(None, FEEDS)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_other_devices_stay_with_onnxruntime(patched, path, want, monkeypatch):
    providers = ["MockExecutionProvider", "CPUExecutionProvider"]
    session = InferenceSession(path, providers=providers)
    session.set_providers(["CPUExecutionProvider"])
    assert is_served(session)
    monkeypatch.setattr(ort, "get_available_providers", lambda: providers)
    assert not is_served(InferenceSession(path, providers=providers))
    session.set_providers(providers)
    assert type(session) is InferenceSession
    assert_same(session.run(None, FEEDS), want)


def test_onnxruntimes_tools_keep_their_sessions(patched, path, tmp_path, monkeypatch):
    class Reader(CalibrationDataReader):
        batches = iter([FEEDS])

        def get_next(self):
            return next(self.batches, None)

    monkeypatch.setattr(sys.modules["fuse_mlir._session"], "compile", lambda model: pytest.fail())
    quantize_static(path, tmp_path / "int8.onnx", Reader())
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    assert not is_served(InferenceSession(path, options))
    assert {file.name for file in tmp_path.iterdir()} == {"int8.onnx", "optimized.onnx"}
