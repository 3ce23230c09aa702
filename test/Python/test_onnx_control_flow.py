"""ONNX's If, Loop and Scan, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

YES, NO = np.array(True), np.array(False)
ENDLESS = np.int64(np.iinfo(np.int64).max)


def branch(g, condition, then, otherwise, results=1):
    return g.If(
        condition, then_branch=g.subgraph(then), else_branch=g.subgraph(otherwise), results=results
    )


def loop(g, count, condition, initial, body, stacks=0):
    """`body` takes the counter, the condition and the carried values."""
    kinds = [(np.int64, ()), (np.bool_, ())] + [(g.dtype, None)] * len(initial)
    graph = g.subgraph(body, kinds)
    return g.Loop(count, condition, *initial, body=graph, results=len(initial) + stacks)


def size(g, x, axis):
    return g.Gather(g.Shape(x), np.int64(axis))


def compare(g, *changes, model=None, **options):
    """Runs one compilation on the graph's inputs, and then with each of `changes` to them."""
    model = model or g.model()
    compiled = fuse_mlir.compile(model, **options)
    for change in ({}, *changes):
        feeds = g.feeds | {name: np.asarray(value) for name, value in change.items()}
        assert_close(compiled.run(feeds), run_onnxruntime(model, feeds))
    return compiled


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]


def test_nested_branches_read_outer_values():
    g = Graph()
    x, flag = g.input("x", g.normal(3, 4), ["n", 4]), g.input("flag", YES)
    outer = g.Tanh(x)

    def inner():
        is_long = g.Greater(size(g, x, 0), np.int64(2))
        twice = branch(
            g, is_long, lambda: [g.Concat(outer, x, axis=0)], lambda: [g.Identity(outer)]
        )
        return [twice, g.Add(x, outer)]

    y, z = branch(g, flag, inner, lambda: [g.Identity(g.normal(1, 4)), g.Identity(x)], 2)
    g.returns(y, z, g.Mul(z, x), g.Shape(y), z)
    compare(g, {"flag": NO}, {"x": g.normal(1, 4)}, {"x": g.normal(0, 4)})


@pytest.mark.parametrize("provable", [False, True])
def test_known_condition_folds_and_the_other_branch_is_not_checked(provable):
    g = Graph()
    x = g.input("x", g.normal(3, 3), ["n", 3])
    holds = g.GreaterOrEqual(size(g, x, 0), np.int64(0)) if provable else YES
    g.returns(branch(g, holds, lambda: [g.Relu(x)], lambda: [g.Det(x)]))
    model = fuse_mlir.compile(g.model())
    assert_close(model.run(g.feeds), [np.maximum(g.feeds["x"], 0)])
    assert len(kinds(model)) == 1


@pytest.mark.parametrize("also_outside", [False, True])
def test_refusal_lists_the_operators_of_subgraphs(also_outside):
    g = Graph()
    x, flag = g.input("x", g.normal(3, 3)), g.input("flag", YES)
    y = branch(g, flag, lambda: [g.Det(x)], lambda: [g.Unique(g.Det(x))])
    g.returns(g.Det(y) if also_outside else y)
    listed = rf"Det: {2 + also_outside} nodes.*\n  Unique: 1 node.*\nExport the model without"
    with pytest.raises(fuse_mlir.Error, match=listed):
        fuse_mlir.compile(g.model())


def squeeze_if_one(g, x, axis):
    is_one = g.Equal(size(g, x, axis), np.int64(1))
    return branch(g, is_one, lambda: [g.Squeeze(x, [axis])], lambda: [g.Identity(x)])


def test_guard_chooses_between_branches_of_different_ranks():
    g = Graph()
    x = g.input("x", g.normal(3, 4), ["n", "m"])
    g.returns(g.Reshape(g.Softmax(squeeze_if_one(g, x, 1)), [-1]))
    assert compare(g, {"x": g.normal(2, 5)}, {"x": g.normal(3, 1)}).report()["variants"] == 1


def test_different_ranks_need_a_condition_on_sizes():
    g = Graph()
    x, flag = g.input("x", g.normal(3, 1)), g.input("flag", YES)
    g.returns(branch(g, flag, lambda: [g.Squeeze(x, [1])], lambda: [g.Identity(x)]))
    with pytest.raises(fuse_mlir.Error, match=r"differ in rank.*values of the input 'flag'"):
        fuse_mlir.compile(g.model())


def test_checks_and_guards_of_a_branch_concern_only_its_calls(tmp_path):
    g = Graph()
    x, y = g.input("x", g.normal(3), ["n"]), g.input("y", g.normal(3), ["m"])
    g.returns(branch(g, g.input("flag", YES), lambda: [g.Add(x, y)], lambda: [g.Neg(x)]))
    other = {"flag": NO, "y": g.normal(2)}
    model = compare(g, other)
    assert model.report()["variants"] == 0
    model.save(tmp_path)
    with pytest.raises(fuse_mlir.Error, match="n must equal m"):
        model.run(g.feeds | {"y": g.normal(2)})

    stretched = [{"x": g.normal(1), "y": g.normal(n)} for n in (5, 7)]
    assert compare(g, *stretched, {"y": g.normal(1)}, other).report()["variants"] == 2
    with pytest.raises(fuse_mlir.Error, match="compile with --shape"):
        fuse_mlir.load(tmp_path).run(g.feeds | stretched[0])


def test_branch_that_cannot_run_fails_only_its_calls():
    g = Graph()
    x, flag = g.input("x", g.normal(3, 4)), g.input("flag", NO)
    g.returns(branch(g, flag, lambda: [g.Reshape(x, [5, 5])], lambda: [g.Neg(x)]))
    model = fuse_mlir.compile(g.model())
    assert_close(model.run(g.feeds), [-g.feeds["x"]])
    with pytest.raises(fuse_mlir.Error, match=r"\(Reshape\): cannot reshape \[3, 4\] to \[5, 5\]"):
        model.run(g.feeds | {"flag": YES})


@pytest.mark.parametrize("in_file", [False, True])
def test_branches_share_weights_and_write_results_in_place(in_file, tmp_path):
    g = Graph()
    x, flag = g.input("x", g.normal(5, 128), ["n", 128]), g.input("flag", YES)
    outer, own = g.operand(g.normal(128, 128)), g.normal(128, 128)

    def layers(name, activation):
        body = g.subgraph(lambda: [activation(g.MatMul(g.MatMul(x, outer), name))])
        body.initializer.append(numpy_helper.from_array(own, name))
        return body

    g.returns(g.If(flag, then_branch=layers("v", g.Relu), else_branch=layers("w", g.Tanh)))
    onnx.save(g.model(), tmp_path / "model.onnx")
    source = tmp_path / "model.onnx" if in_file else None
    model = compare(g, {"flag": NO}, model=source, offload="none")
    assert kinds(model) == ["dense"] * 4
    assert model.report()["weights_bytes"] == 2 * own.nbytes


def test_branches_compute_only_the_outputs_that_are_kept():
    g = Graph()
    x = g.input("x", g.normal(3, 4))
    both = lambda: [g.Relu(x), g.Softmax(x)]  # noqa: E731
    g.returns(*branch(g, g.input("flag", YES), both, both, 2))
    model = fuse_mlir.compile(g.model(), outputs=g.outputs[:1])
    assert_close(model.run(g.feeds), g.expected()[:1])
    assert "softmax" not in kinds(model)


def test_merged_decoder_takes_dummy_caches():
    g = Graph()
    x = g.input("x", g.normal(2, 2, 3, 16), ["batch", 2, "new", 16])
    memory = g.input("memory", g.normal(2, 2, 9, 16), ["batch", 2, "frames", 16])
    past = g.input("past", g.normal(2, 2, 0, 16), ["batch", 2, "past", 16])
    cross = g.input("cross", g.normal(2, 2, 1, 16), ["batch", 2, "cached", 16])

    def attend(q, kv):
        return g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(kv, perm=[0, 1, 3, 2]))), kv)

    def first():
        own, other = g.Tanh(x), g.Tanh(memory)
        return [attend(attend(x, own), other), own, other]

    def later():
        own = g.Concat(past, g.Tanh(x), axis=2)
        dummy = g.Constant(value=numpy_helper.from_array(g.normal(0, 2, 1, 16)))
        return [attend(attend(x, own), cross), own, dummy]

    g.returns(*branch(g, g.input("cached", [False]), later, first, 3))
    step = {"x": g.normal(2, 2, 1, 16), "past": g.normal(2, 2, 3, 16), "cached": [True]}
    model = compare(g, step | {"cross": g.normal(2, 2, 9, 16)}, offload="none")
    assert kinds(model).count("attention") == 4
    assert model.report()["variants"] == 0


def test_counted_loop_carries_grows_and_stacks():
    g = Graph()
    x, weights = g.input("x", g.normal(3, 8), ["n", 8]), g.normal(8, 8, scale=0.3)

    def body(i, goes_on, state, rows):
        state = g.Tanh(g.Add(g.MatMul(state, weights), g.Cast(i, to=TensorProto.FLOAT)))
        shape = g.Gather(g.Shape(x), g.Mod(i, np.int64(2)))
        return [g.Identity(goes_on), state, g.Concat(rows, state, axis=0), g.Neg(state), shape]

    g.returns(*loop(g, g.input("count", np.int64(4)), YES, [x, g.normal(0, 8)], body, stacks=2))
    model = compare(g, {"count": 1}, {"count": 11, "x": g.normal(1, 8)})
    for count in (0, -3):
        outputs = model.run(g.feeds | {"count": np.array(count)})
        assert [y.shape for y in outputs] == [(3, 8), (0, 8), (0, 3, 8), (0,)]


@pytest.mark.parametrize("count", ["", ENDLESS, np.int64(20)], ids=["none", "endless", "twenty"])
def test_loop_with_a_condition_grows_its_stacks(count):
    g = Graph()
    x, limit = g.input("x", np.ones(3, np.float32), ["n"]), g.input("limit", np.float32(5))

    def body(i, _, state):
        state = g.Add(state, 1.0)
        is_small = g.Less(g.ReduceMax(state, keepdims=0), limit)
        return [is_small, state, g.Slice(state, [0], [2]), g.Identity(is_small), g.Identity(i)]

    g.returns(*loop(g, count, g.input("starts", YES), [x], body, stacks=3))
    model = compare(g, *({"limit": np.float32(n)} for n in (0, 9, 10, 100)))
    assert [len(y) for y in model.run(g.feeds | {"starts": NO})] == [3, 0, 0, 0]


@pytest.mark.parametrize(("count", "width"), [(0, 3), (2, 0)])
def test_stack_that_is_always_empty(count, width):
    g = Graph()
    x = g.input("x", g.normal(width))
    body = lambda i, goes_on: [g.Identity(goes_on), g.Neg(x)]  # noqa: E731
    g.returns(loop(g, np.int64(count), "", [], body, stacks=1))
    assert fuse_mlir.compile(g.model()).run(g.feeds)[0].shape == (count, width)


def test_stacked_rows_must_keep_their_shape():
    g = Graph()
    x = g.input("x", g.normal(5))

    def body(i, goes_on):
        return [g.Identity(goes_on), g.Slice(x, g.Unsqueeze(i, [0]), [5])]

    g.returns(loop(g, np.int64(3), "", [], body, stacks=1))
    with pytest.raises(fuse_mlir.Error, match="a scan output changes its shape"):
        fuse_mlir.compile(g.model()).run(g.feeds)


def test_carried_size_of_one_broadcasts():
    g = Graph()
    x = g.input("x", g.normal(4), ["n"])
    body = lambda i, goes_on, total: [g.Identity(goes_on), g.Add(total, x)]  # noqa: E731
    g.returns(loop(g, np.int64(3), "", [g.normal(1)], body))
    compare(g, {"x": g.normal(1)}, {"x": g.normal(0)})


def test_scan_along_any_axis_in_both_directions():
    g = Graph()
    x, y = g.input("x", g.normal(5, 4), ["n", 4]), g.input("y", g.normal(4, 5), [4, "m"])

    def body(state, row, column):
        state = g.Add(g.Mul(state, row), column)
        return [state, g.Neg(state), g.Unsqueeze(row, [0])]

    results = g.Scan(
        g.normal(4),
        x,
        y,
        body=g.subgraph(body, [(g.dtype, None)] * 3),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[1, -2],
        scan_output_directions=[1, 0],
        results=3,
    )
    compare(g.returns(*results), {"x": g.normal(1, 4), "y": g.normal(4, 1)})


def test_scan_of_opset_8_has_a_batch():
    g = Graph(opset=8)
    state, x = g.input("state", g.normal(3, 2)), g.input("x", g.normal(3, 4, 2))
    body = g.subgraph(lambda a, b: [g.Sub(b, a), g.Neg(a)], [(g.dtype, [2])] * 2)
    compare(
        g.returns(*g.Scan("", state, x, body=body, num_scan_inputs=1, directions=[1], results=2))
    )


def parse(text):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 17, "local": 1]>' + text)


def test_subgraphs_in_functions_keep_their_scopes():
    """The function's body takes the caller's names, and is passed a graph that reads them."""
    model = parse("""
        main (float[2] x, float[2] t, bool c) => (float[2] y) {
          once = local.F <other = g () => (float[2] r) { r = Mul (x, t) }> (t, c)
          y = local.F <other = h () => (float[2] r) { r = Neg (once) }> (once, c)
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        F <other> (x, c) => (y) {
          t = Add (x, x)
          y = If (c) <else_branch: graph = @other, then_branch = g () => (float[2] y) {
            y = local.G (t, x)
          }>
        }
        <domain: "local", opset_import: ["": 17]>
        G (a, t) => (y) {
          n = Constant <value_int = 2> ()
          y = Loop (n, "", a) <body = g (int64 i, bool c, float[2] a) => (bool c, float[2] b) {
            b = Add (a, t)
          }>
        }""")
    x, t = np.float32([1, 2]), np.float32([3, 5])
    compiled = fuse_mlir.compile(model)
    assert_close(compiled.run({"x": x, "t": t, "c": YES}), [16 * t])
    assert_close(compiled.run({"x": x, "t": t, "c": NO}), [-x * t])


def nest(g, x, depth):
    """Each level must be imported again: a loop's size grows, and branches differ in rank."""
    if depth == 0:
        return g.Concat(x, x, axis=0)
    if depth % 2:
        is_long = g.Greater(size(g, "x", 0), np.int64(depth))
        return branch(g, is_long, lambda: [nest(g, x, depth - 1)], lambda: [g.Unsqueeze(x, [0])])
    body = lambda i, goes_on, y: [g.Identity(goes_on), nest(g, y, depth - 1)]  # noqa: E731
    return loop(g, np.int64(1), "", [x], body)


def test_deep_nesting_takes_no_exponential_time():
    g = Graph()
    g.returns(nest(g, g.input("x", g.normal(40), ["n"]), 28))
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), [np.tile(g.feeds["x"], 2)])


IF = "y = If (c) <then_branch = t () => (float r) {{ {} }}, else_branch = e () => ({}) {{ {} }}>"
LOOP = "y = Loop ({}, x) <body = b ({}) => ({}) {{ {} }}>"
PORTS = "int64 i, bool k, float a", "bool k, float r"
MALFORMED = {
    "reads 'z', which nothing defines": IF.format("r = Neg (z)", "float x", ""),
    "cycle through node": IF.format("r = Neg (y)", "float x", ""),
    "have 1 and 2 outputs": IF.format("r = Neg (x)", "float x, float x", ""),
    "where the other gives": IF.format("r = Neg (x)", "bool c", ""),
    "must be a boolean": IF.format("r = Neg (x)", "float x", "").replace("(c)", "(x)"),
    "'else_branch' is missing": "y = If (c) <then_branch = t () => (float x) {}>",
    "never ends": LOOP.format('"", ""', *PORTS, "r = Neg (a)"),
    "has 2 inputs, but gets 3": LOOP.format('"", c', "int64 i, bool k", PORTS[1], "r = Neg (x)"),
    "gives 0 of 1 carried": LOOP.format('"", c', PORTS[0], "bool k", ""),
    "its rank and element type must stay": LOOP.format('"", c', *PORTS, "r = Flatten (a)"),
    "must be an integer": LOOP.format("x, c", *PORTS, "r = Neg (a)"),
    "num_scan_inputs must be": "y = Scan (x) <num_scan_inputs = -1, body = b () => () {}>",
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_subgraph(message):
    model = parse(f"main (float[2] x, bool c) => (float[2] y) {{ {MALFORMED[message]} }}")
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(model)


def test_function_that_passes_itself_a_graph_is_refused():
    model = parse("""
        main (bool c) => (bool y) { y = local.F (c) }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        F <inner: graph = g () => (bool r) { r = local.F (c) }> (c) => (y) {
          y = If (c) <then_branch: graph = @inner, else_branch: graph = @inner>
        }""")
    with pytest.raises(fuse_mlir.Error, match="subgraphs nest deeper than 30"):
        fuse_mlir.compile(model)


def test_nesting_beyond_protobuf_is_refused():
    def field(number, payload):
        size, length = len(payload), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    empty = helper.make_model(onnx.GraphProto()).SerializeToString()
    with pytest.raises(fuse_mlir.Error, match="subgraphs at most 30 deep"):
        fuse_mlir.compile(empty + field(7, graph))


def test_names_bind_an_input_only_where_it_is_read():
    g = Graph()
    dummy, x = g.input("dummy", g.normal(3), ["n"]), g.input("x", g.normal(3), ["n"])
    both = lambda: [g.Concat(x, dummy, axis=0)]  # noqa: E731
    g.returns(branch(g, g.input("flag", YES), both, lambda: [g.Neg(x)]))
    empty = {"dummy": g.normal(0)}
    model = compare(g, empty | {"flag": NO})
    assert model.report()["variants"] == 0
    assert [port.shape for port in model.inputs[:2]] == [(None,), ("n",)]
    assert compare(g, empty).report()["variants"] == 1


@pytest.mark.parametrize("ends_early", [False, True])
def test_scan_outputs_grow_in_linear_time(ends_early):
    g = Graph()
    x, count = g.input("x", g.normal(64), ["n"]), g.input("count", np.int64(3))

    def body(counter, holds, h):
        return [g.Less(counter, count) if ends_early else g.Identity(holds), g.Neg(h), g.Abs(h)]

    model = compare(g.returns(*loop(g, count, "", [x], body, stacks=1)))

    def count_bytes(rows):
        return sum(record["bytes"] for record in model.profile(g.feeds | {"count": np.array(rows)}))

    assert 3 < count_bytes(1024) / count_bytes(256) < 5
