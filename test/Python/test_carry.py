"""What the option `carry` ties together, and how each kind of carried tensor behaves."""

import numpy as np
import pytest
from decoders import rename

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def kinds(model):
    return {each["input"]: each["kind"] for each in model.report()["carried"]}


def follow(model, source, first, calls):
    """Checks a state against the outputs fed back, from the values `first`. Returns both ends."""
    state, values = model.start(), dict(first)
    pairs = {each["output"]: each["input"] for each in model.report()["carried"]}
    for feeds in calls:
        outputs = run_onnxruntime(source, feeds | values)
        named = dict(zip([port.name for port in model.outputs], outputs, strict=True))
        assert_close(model.run(feeds | values), outputs)
        assert_close(state.run(feeds), [named[port.name] for port in state.outputs])
        values = {name: named[output] for output, name in pairs.items()}
        assert_close([*map(state.get, values)], [*values.values()])
    return state, values


@pytest.mark.parametrize("options", [{}, {"fusion": False, "vectorize": False}, {"offload": "all"}])
def test_caches_of_every_layout(options):
    g = Graph()
    x = g.input("x", normal(2, 3, 8), ["batch", "length", 8])
    y = g.MatMul(x, g.normal(8, 40))
    heads = g.Transpose(g.Reshape(y, [0, 0, 2, 20]), perm=[0, 2, 3, 1])
    added = {
        "columns": (heads, ["batch", 2, 20, "past"]),
        "first": (g.Transpose(g.Relu(y), perm=[1, 0, 2]), ["past", "batch", 40]),
        "bytes": (g.Greater(x, 0.0), ["batch", "past", 8]),
        "given": (x, ["batch", "past", 8]),
    }
    first, outputs = {}, []
    for name, (value, dims) in added.items():
        shape = [{"batch": 2, "past": 0}.get(size, size) for size in dims]
        first[name] = np.zeros(shape, bool if name == "bytes" else "f")
        parts = [value] * (2 if name == "given" else 1)
        outputs.append(g.Concat(g.input(name, first[name], dims), *parts, axis=dims.index("past")))
    # The past is read beside the present, and the present is an output twice.
    before = g.Add(g.ReduceSum("first", [0]), g.ReduceSum(outputs[1], [0]))
    source = g.returns(before, *outputs, g.Identity(outputs[0]), g.Neg("columns")).model()
    model = fuse_mlir.compile(source, carry="auto", **options)
    assert kinds(model) == dict.fromkeys(added, "appended")

    state, values = follow(model, source, first, [{"x": normal(2, n, 8)} for n in (3, 1, 0, 17)])
    state.reorder([1, 1, 0])
    for name, value in values.items():
        assert_close([state.get(name)], [value.take([1, 1, 0], added[name][1].index("batch"))])


def test_a_recurrence_and_a_window_are_replaced():
    g = Graph()
    x = g.input("x", normal(2, 1, 4), ["batch", "length", 4])
    hidden = g.input("hidden", normal(1, 2, 4), [1, "batch", 4])
    window = g.input("window", normal(2, 0, 4), ["batch", "kept", 4])
    count = g.input("count", np.int64(0))
    new = g.Tanh(g.Add(g.MatMul(hidden, g.normal(4, 4)), g.ReduceSum(x, [1], keepdims=0)))
    recent = g.Slice(g.Concat(window, x, axis=1), [-3], [1 << 40], [1])
    counted = g.Add(count, np.int64(1))
    source = g.returns(g.Mul(new, 2.0), new, recent, counted).model()
    model = fuse_mlir.compile(source, carry=["auto", f"{new}=hidden", f"{counted}=count"])
    reasons = {each["input"]: each["reason"] for each in model.report()["carried"]}
    assert "a slice stands between" in reasons["window"] and "not the input" in reasons["hidden"]

    first = {"hidden": np.zeros((1, 2, 4), "f"), "window": normal(2, 0, 4), "count": np.array(0)}
    state, values = follow(model, source, first, [{"x": normal(2, n, 4)} for n in (2, 1, 1, 5)])
    assert state.length == 3
    with pytest.raises(fuse_mlir.Error, match="keep a copy"):
        state.truncate(2)
    other = state.copy()
    other.reorder([1, 0, 1])
    assert_close(
        [other.get("hidden"), other.get("count")], [values["hidden"][:, [1, 0, 1]], np.array(4)]
    )
    assert_close([state.get("hidden")], [values["hidden"]])

    feeds = {"x": normal(2, 1, 4)}
    assert_close(model.start(values).run(feeds), state.run(feeds))


def test_a_carried_tensor_whose_size_depends_on_data():
    text = """
    func.func @main(%all: tensor<?xf32>, %n: tensor<i64>) -> tensor<?xf32> {
      %number = tensor.extract %n[] : tensor<i64>
      %count = arith.index_cast %number : i64 to index
      %more = fgraph.iota [%count] : tensor<?xf32>
      %joined = fgraph.concat %all, %more axis 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %joined : tensor<?xf32>
    }"""
    model = fuse_mlir.compile(text.encode(), carry={"result0": "arg0"})
    assert model.report()["carried"][0]["reason"] == "its length depends on data"
    state = model.start()
    for count in (2, 0, 3):
        assert state.run({"arg1": np.array(count)}) == []
    with pytest.raises(fuse_mlir.Error):
        state.run({"arg1": np.array(-1)})
    assert state.get("arg0").tolist() == [0, 1, 0, 1, 2]
    assert model.run({"arg0": np.ones(1, "f"), "arg1": np.array(2)})[0].tolist() == [1, 0, 1]


def scattering():
    """A cache of fixed size, and a lookup that can fail after it has been written."""
    g = Graph(opset=24)
    x = g.input("x", normal(2, 1, 8), ["batch", "length", 8])
    cache = g.input("cache", normal(2, 2, 6, 16), ["batch", 2, 6, 16])
    keys = g.Transpose(g.Reshape(g.MatMul(x, g.normal(8, 32)), [0, 0, 2, 16]), perm=[0, 2, 1, 3])
    new = g.TensorScatter(cache, keys, g.input("at", np.array([0, 0]), ["batch"]))
    return g.returns(g.Gather(new, g.input("pick", np.array(0)), axis=2), new).model()


def test_a_failed_call_takes_back_what_it_overwrote():
    source = scattering()
    model = fuse_mlir.compile(source, carry="auto")
    assert kinds(model) == {"cache": "updated"}
    assert [kernel["kind"] for kernel in model.report()["kernels"]].count("copy") == 0
    calls = [
        {"x": normal(2, count, 8), "at": np.array(at), "pick": np.array(1)}
        for count, at in ((3, [0, 1]), (1, [5, 1]))
    ]
    state, values = follow(model, source, {"cache": np.zeros((2, 2, 6, 16), "f")}, calls)
    for wrong in ({"pick": np.array(6)}, {"at": np.array([0, 5])}, {"at": np.array([2, -1])}):
        with pytest.raises(fuse_mlir.Error, match="out of range"):
            state.run(calls[0] | {"x": normal(2, 3, 8)} | wrong)
        assert_close([state.get("cache")], [values["cache"]])


def biased():
    g = Graph()
    x = g.input("x", normal(2, 1, 4), ["batch", "length", 4])
    past = g.input("past", normal(2, 0, 4), ["batch", "past", 4])
    bias = g.input("bias", normal(2, 1, 4), ["rows", 1, 4])
    present = g.Concat(past, g.Add(x, bias), axis=1)
    return rename(g.returns(g.Neg(present), present).model(), {present: "present"})


def test_a_state_goes_through_variants():
    model = fuse_mlir.compile(source := biased(), carry="auto")
    calls = [{"x": normal(2, 2, 4), "bias": normal(rows, 1, 4)} for rows in (1, 2, 1, 1, 2)]
    follow(model, source, {"past": normal(2, 0, 4)}, calls)
    assert model.report()["variants"] == 1


def test_a_fixed_batch():
    shapes = {"x": (2, 1, 4), "bias": (2, 1, 4)}
    model = fuse_mlir.compile(source := biased(), carry={"present": "past"}, shapes=shapes)
    calls = [{"x": normal(2, 1, 4), "bias": normal(2, 1, 4)}] * 2
    state, values = follow(model, source, {"past": normal(2, 0, 4)}, calls)
    state.reorder([1, 0])
    assert_close([state.get("past")], [values["past"][::-1]])
    with pytest.raises(fuse_mlir.Error, match="fixed batch"):
        state.reorder([0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"carry": {"future": "past"}}, "cannot carry 'future': the outputs are"),
        ({"carry": {"present": "y"}}, "the inputs are x, past, bias"),
        ({"carry": "yes"}, "takes auto or OUTPUT=INPUT"),
        ({"carry": "present=past,present=x"}, "carried already"),
        ({"carry": {"present": "past"}, "shapes": {"past": (2, 3, 4), "x": (2, 1, 4)}}, "dynamic"),
        ({"carry": "auto", "shapes": {"past": (2, 3, 4), "x": (2, 1, 4)}}, "finds no cache"),
        ({"carry": "auto", "abi": "memref", "stop_after": "llvm"}, "own ABI"),
        ({"carry": "auto", "stop_after": "fuse"}, "left it without code"),
        ({}, "carries nothing"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(biased(), **options).start()


def test_a_past_of_a_fixed_length_is_no_cache():
    g = Graph()
    past, new = g.input("past", normal(1, 2, 4)), g.input("new", normal(1, 1, 4), [1, "n", 4])
    with pytest.raises(fuse_mlir.Error, match="auto"):
        fuse_mlir.compile(g.returns(g.Concat(past, new, axis=1)).model(), carry="auto")


@pytest.mark.parametrize("stage", ["normalize", "strategy", "linalg", "bufferize"])
def test_printed_stages_keep_what_they_carry(stage):
    text = fuse_mlir.compile(source := scattering(), carry="auto", stop_after=stage).ir
    calls = [{"x": normal(2, 2, 8), "at": np.array([4, 0]), "pick": np.array(1)}]
    follow(fuse_mlir.compile(text.encode()), source, {"cache": np.zeros((2, 2, 6, 16), "f")}, calls)


def test_it_is_too_late_after_normalize():
    text = fuse_mlir.compile(biased(), stop_after="normalize").ir
    with pytest.raises(fuse_mlir.Error, match="start from its source"):
        fuse_mlir.compile(text.encode(), carry="auto")


@pytest.mark.parametrize(
    ("past", "new", "other"),
    [
        (["batch", "past", 3], ["batch", "length", 3], ["rows", 2, 3]),
        ([2, "past", 3], [2, "length", 3], [2, "length", 3]),
    ],
)
def test_rows_that_cannot_be_told_are_not_reordered(past, new, other):
    g = Graph()
    x, value = g.input("x", normal(2, 2, 3), new), normal(2, 2, 3)
    present = g.Concat(g.input("past", normal(2, 0, 3), past), x, axis=1)
    turned = g.Tanh(g.input("other", value, other))
    model = fuse_mlir.compile(g.returns(present, turned).model(), carry=["auto", f"{turned}=other"])
    state = model.start({"other": value})
    state.run({"x": g.feeds["x"]})
    with pytest.raises(fuse_mlir.Error, match="one batch"):
        state.reorder([1, 0])
