"""`fuse_mlir.InferenceSession` beside ONNX Runtime's."""

import os
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from sessions import FEEDS, X, assert_same, save, two_outputs

import fuse_mlir
from cases.graph import Graph


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(two_outputs(), tmp_path_factory.mktemp("session"))


@pytest.fixture(scope="module")
def ours(path):
    return fuse_mlir.InferenceSession(path)


@pytest.fixture(scope="module")
def theirs(path):
    return ort.InferenceSession(path, providers=["CPUExecutionProvider"])


def describe(session):
    getters = session.get_inputs, session.get_outputs, session.get_overridable_initializers
    metadata = session.get_modelmeta()
    return (
        [[(port.name, port.type, port.shape) for port in getter()] for getter in getters],
        {name: getattr(metadata, name) for name in dir(ort.ModelMetadata) if name[0] != "_"},
        session.get_providers(),
        session.get_provider_options(),
        session.get_session_options().intra_op_num_threads,
        session._model_path,
    )


def test_getters(ours, theirs):
    assert describe(ours) == describe(theirs)


def test_getters_of_a_model_that_declares_little():
    g = Graph()
    types = np.float64, np.float16, np.int8, np.uint8, np.int32, np.bool_
    g.returns(*(g.Identity(g.input(t.__name__, np.zeros((), t))) for t in types))
    model = g.model()
    model.graph.output[0].type.tensor_type.ClearField("shape")
    data = model.SerializeToString()
    theirs = ort.InferenceSession(data, providers=["CPUExecutionProvider"])
    assert describe(fuse_mlir.InferenceSession(data)) == describe(theirs)


@pytest.mark.parametrize("names", [None, [], ["picked"], ["picked", "y"], ("y", "y")])
def test_output_names(ours, theirs, names):
    assert_same(ours.run(names, FEEDS), theirs.run(names, FEEDS))


def test_takes_lists_and_ort_values(ours, theirs):
    lists = {name: value.tolist() for name, value in FEEDS.items()}
    want = theirs.run(output_names=None, input_feed=lists, run_options=ort.RunOptions())
    assert_same(ours.run(output_names=None, input_feed=lists, run_options=ort.RunOptions()), want)
    values = {name: ort.OrtValue.ortvalue_from_numpy(value) for name, value in FEEDS.items()}
    assert_same(ours.run(None, values), want)
    assert_same([value.numpy() for value in ours.run_with_ort_values(None, values)], want)


def test_run_async(ours, theirs):
    calls = queue.Queue()
    ours.run_async(["y"], FEEDS, lambda *arguments: calls.put(arguments), "mine")
    outputs, *rest = calls.get(timeout=60)
    assert_same(outputs, theirs.run(["y"], FEEDS))
    assert rest == ["mine", ""]
    ours.run_async(None, {"x": X}, lambda *arguments: calls.put(arguments), None)
    assert calls.get(timeout=60) == ([], None, "the input 'ids' is missing")


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["z"], FEEDS, "no output 'z'; it gives 'y', 'picked'"),
        ("y", FEEDS, "must be a list"),
        (None, {"x": X}, "'ids' is missing"),
        (None, {**FEEDS, "z": X}, "no input 'z'"),
        (None, {**FEEDS, "x": X.astype(float)}, "has type float64"),
        (None, {**FEEDS, "x": X.T}, "has shape"),
        (None, {**FEEDS, "x": [[1], [2, 3]]}, "not an array"),
        (None, [X], "by name"),
    ],
)
def test_both_refuse_bad_calls(ours, theirs, names, feeds, message):
    if not isinstance(names, str):
        with pytest.raises((InvalidArgument, ValueError, RuntimeError, AttributeError)):
            theirs.run(names, feeds)
    with pytest.raises(fuse_mlir.Error, match=message):
        ours.run(names, feeds)


def test_overrides_initializers(ours, theirs):
    rng = np.random.default_rng(0)
    weights = {"c0": rng.standard_normal((4, 100), np.float32)}
    bias = {"c1": rng.standard_normal(100, np.float32)}
    for more in (bias, {}, weights, {"c1": -bias["c1"]}, weights | bias, weights):
        assert_same(ours.run(None, FEEDS | more), theirs.run(None, FEEDS | more))
    assert len(ours._overriding) == 2


def test_overrides_only_the_model_that_it_was_made_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = fuse_mlir.InferenceSession(save(two_outputs(), tmp_path).name)
    monkeypatch.chdir("/")
    zeros = {"c0": np.zeros((4, 100), np.float32), "c1": np.zeros(100, np.float32)}
    assert not session.run(["y"], FEEDS | zeros)[0].any()
    (tmp_path / "model.onnx").write_bytes(b"other")
    with pytest.raises(fuse_mlir.Error, match="onnx' has changed or is gone"):
        session.run(None, {**FEEDS, "c1": zeros["c1"]})


def test_old_models_have_no_overridable_initializers():
    model = two_outputs()
    model.ir_version = 3
    for kind in ort.InferenceSession, fuse_mlir.InferenceSession:
        session = kind(model.SerializeToString())
        assert session.get_overridable_initializers() == []
        with pytest.raises(Exception, match="c1"):
            session.run(None, {**FEEDS, "c1": np.zeros(100, np.float32)})


def session_options(**attributes):
    options = ort.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


def test_options(path, theirs):
    options = session_options(intra_op_num_threads=3, inter_op_num_threads=5)
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    session = fuse_mlir.InferenceSession(str(path), options, providers, disabled_optimizers=["a"])
    assert session.fuse_model.report()["threads"] == 3
    assert session.get_session_options() is options

    session = fuse_mlir.InferenceSession(
        path, options, ["AzureExecutionProvider"], threads=1, shapes={"x": (3, 4)}, outputs=["y"]
    )
    assert session.fuse_model.report()["threads"] == 1
    assert [port.shape for port in session.get_inputs()] == [[3, 4], [None]]
    assert [(port.name, port.shape) for port in session.get_outputs()] == [("y", [3, 100])]
    assert_same(session.run(None, FEEDS), theirs.run(["y"], FEEDS))


def test_refuses_what_it_cannot_honour(path, ours, tmp_path):
    def refuses(message, *arguments, model=path, **keywords):
        with pytest.raises(fuse_mlir.Error, match=message):
            fuse_mlir.InferenceSession(model, *arguments, **keywords)

    refuses("optimized_model_filepath", session_options(optimized_model_filepath="a.onnx"))
    refuses("enable_profiling", session_options(enable_profiling=True))
    (pinned := ort.SessionOptions()).add_session_config_entry("ep.context_enable", "1")
    refuses("ep.context_enable", pinned)
    bias = ort.OrtValue.ortvalue_from_numpy(np.zeros(100, np.float32))
    (shared := ort.SessionOptions()).add_initializer("c1", bias)
    refuses("SessionOptions.add_initializer", shared)
    refuses("providers are CUDAExecutionProvider", providers=["CUDAExecutionProvider"])
    refuses("must be a list", providers="CPUExecutionProvider")
    refuses("read_config_from_model", read_config_from_model=1)
    refuses("cannot read '.*absent.onnx'", model=tmp_path / "absent.onnx")
    refuses("<bytes>: .*not an ONNX model", model=b"module {}")
    os.mkfifo(pipe := tmp_path / "pipe")
    refuses("not a regular file", model=pipe)
    for keyword in "thread", "stop_after":
        with pytest.raises(TypeError, match=f"no option '{keyword}'"):
            fuse_mlir.InferenceSession(path, **{keyword: 1})
    with pytest.raises(fuse_mlir.Error, match="runs on the CPU"):
        ours.set_providers(["CUDAExecutionProvider"])
    (stopped := ort.RunOptions()).terminate = True
    with pytest.raises(fuse_mlir.Error, match="terminate"):
        ours.run(None, FEEDS, stopped)


def test_weights_that_were_added_before_any_session_are_refused(path):
    script = """if True:
        import sys, numpy as np, onnxruntime as ort
        bias, options = np.zeros(100, np.float32), ort.SessionOptions()
        options.add_initializer("c1", value := ort.OrtValue.ortvalue_from_numpy(bias))
        import fuse_mlir
        fuse_mlir.InferenceSession(sys.argv[1], options)
    """
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "cannot honour SessionOptions.add_initializer for 'c1'" in run.stderr


def test_only_weights_that_the_model_would_read_are_refused(tmp_path):
    g, ones = Graph(), np.ones(300, np.float32)
    inner = g.subgraph(lambda: [g.Neg("inner")])
    inner.initializer.append(onnx.numpy_helper.from_array(ones, "inner"))
    other = g.subgraph(lambda: [g.Constant(value_floats=ones.tolist())])
    g.returns(g.If(g.input("flag", np.array(True)), then_branch=inner, else_branch=other))
    path, value = tmp_path / "model.onnx", ort.OrtValue.ortvalue_from_numpy(ones)
    onnx.save(g.model(), path, save_as_external_data=True, location="data")

    def start(method, *arguments):
        getattr(options := ort.SessionOptions(), method)(*arguments)
        return fuse_mlir.InferenceSession(path, options)

    assert_same(start("add_initializer", "of another model", value).run(None, g.feeds), [-ones])
    for name in "inner", other.output[0].name:
        with pytest.raises(fuse_mlir.Error, match=f"add_initializer for '{name}'"):
            start("add_initializer", name, value)
    with pytest.raises(fuse_mlir.Error, match="add_external_initializers"):
        start("add_external_initializers", ["inner"], [value])
    with pytest.raises(fuse_mlir.Error, match="add_external_initializers"):
        start("add_external_initializers_from_files_in_memory", ["data"], [ones], [ones.nbytes])


def test_an_adapter_is_refused(tmp_path):
    model, bias = two_outputs(), np.zeros(100, np.float32)
    model.graph.input.append(onnx.helper.make_tensor_value_info("c1", TensorProto.FLOAT, [100]))
    session, options = fuse_mlir.InferenceSession(model.SerializeToString()), ort.RunOptions()
    assert_same(session.run(None, FEEDS, options), session.run(None, FEEDS))
    (parameters := ort.AdapterFormat()).set_parameters(
        {"c1": ort.OrtValue.ortvalue_from_numpy(bias)}
    )
    parameters.export_adapter(file := str(tmp_path / "bias.onnx_adapter"))
    (adapter := ort.LoraAdapter()).Load(file)
    options.add_active_adapter(adapter)
    with pytest.raises(fuse_mlir.Error, match="add_active_adapter"):
        session.run(None, FEEDS, options)


def run_bound(session, binding):
    """By address as optimum binds, twice, and then in the other ways."""
    results = []
    for x in X, X[1:] * 2:
        y = np.zeros((len(x), 100), np.float32)
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_input("ids", "cpu", 0, TensorProto.INT64, (0,), y.ctypes.data)
        binding.clear_binding_outputs()
        binding.bind_output("y", "cpu", 0, np.float32, list(y.shape), y.ctypes.data)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        results.append(y.copy())
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("ids", ort.OrtValue.ortvalue_from_numpy(FEEDS["ids"]))
    binding.bind_output("picked")
    binding.bind_ortvalue_output("y", y := ort.OrtValue.ortvalue_from_shape_and_type([3, 100], 1))
    session.run_with_iobinding(binding)
    values = [value.numpy() for value in binding.get_outputs()]
    return [*results, y.numpy().copy(), *map(np.copy, values), *binding.copy_outputs_to_cpu()]


def test_binding(ours, theirs):
    want = run_bound(theirs, ort.IOBinding(theirs))
    assert_same(run_bound(ours, ours.io_binding()), want)
    assert_same(run_bound(ours, ort.IOBinding(ours)), want)


def test_bad_bindings(ours, theirs, path):
    def refuses(message, call, *arguments):
        with pytest.raises(fuse_mlir.Error, match=message):
            call(*arguments)

    binding, y = ours.io_binding(), np.zeros((3, 99), np.float32)
    refuses("no input 'z'", binding.bind_cpu_input, "z", X)
    refuses("no output 'z'", binding.bind_output, "z")
    refuses("device 'cuda'", binding.bind_output, "y", "cuda")
    refuses("null pointer", binding.bind_input, "x", "cpu", 0, np.float32, (3, 4), 0)
    refuses("negative", binding.bind_input, "x", "cpu", 0, np.float32, (-1, 4), 8)
    refuses("element_type and a shape", binding.bind_output, "y", "cpu", 0, None, None, 8)
    refuses("no output is bound", ours.run_with_iobinding, binding)
    refuses("no outputs before", binding.copy_outputs_to_cpu)
    for name, value in FEEDS.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    refuses(
        r"float32\[3, 100\], but is bound as float32\[3, 99\]", ours.run_with_iobinding, binding
    )
    refuses("made for", ours.run_with_iobinding, theirs.io_binding())
    refuses("made for", fuse_mlir.InferenceSession(path).run_with_iobinding, binding)


def test_needs_only_numpy(path):
    program = f"""if True:
        import sys
        sys.modules["onnx"] = sys.modules["onnxruntime"] = None
        import fuse_mlir
        session = fuse_mlir.InferenceSession({str(path)!r})
        print(*session.run(["picked"], {{"x": [[1, 2, 3, 4]], "ids": [0]}}))"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[[1. 2. 3. 4.]]\n"


def test_attention_fuses_without_its_probabilities():
    g = Graph()
    q, k, v = (g.input(name, g.normal(2, 3, 9, 8), ["n", 3, "length", 8]) for name in "qkv")
    probabilities = g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])))
    g.returns(probabilities, mixed := g.MatMul(probabilities, v))
    model = fuse_mlir.compile(g.model(), outputs=[mixed])
    assert [kernel["kind"] for kernel in model.report()["kernels"]] == ["attention"]
    assert_same(model.run(g.feeds), g.expected()[1:])
    # These shapes need a variant.
    g.feeds["k"], g.feeds["v"] = g.feeds["k"][:, :, :5], g.feeds["v"][:, :, :5]
    assert_same(model.run(g.feeds), g.expected()[1:])

    for outputs in ["z"], []:
        with pytest.raises(fuse_mlir.Error, match=f"the outputs are: {probabilities}, {mixed}"):
            fuse_mlir.compile(g.model(), outputs=outputs)
    with pytest.raises(fuse_mlir.Error, match="is for ONNX models"):
        fuse_mlir.compile(b"module {}", outputs=[mixed])
