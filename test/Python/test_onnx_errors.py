"""Models that must be refused, each with a message that names the cause."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "f": 1]> g {text}')


def refused(message):
    return pytest.raises(fuse_mlir.Error, match=re.escape(message))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y) [loop] y = Neg(a)", "the graph has a cycle through node"),
        ("[n] y = Add(x, z)", "node 'n' reads 'z', which nothing defines"),
        ("y = Neg(x) [n] y = Abs(x)", "node 'n' defines 'y', which is already defined"),
        ("z = Neg(x)", "nothing defines the output 'y'"),
        ("[n] y = Add(x)", "node 'n' (Add): input 1 is missing"),
        ("y = Neg(x, x)", "input 1 is one too many"),
        ("y, z = Neg(x)", "output 1 is one too many"),
        ("y = ReduceMean<axes = [0]>(x)", "the attribute 'axes' is not supported in opset 18"),
        ("y = Softmax<axis = 1.0>(x)", "the attribute 'axis' has type FLOAT, not INT"),
        ("y = Concat(x, x)", "the attribute 'axis' is missing"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Transpose<perm = [0, 0]>(x)", "axis 0 is listed twice"),
        ("t = Transpose(x) y = Add(x, t)", "the shapes [2, 3] and [3, 2] do not broadcast"),
        ("y = MatMul(x, x)", "the sizes to sum over differ: 3 and 2"),
        ("h = Cast<to = 10>(x) [n] y = Add(x, h)", "node 'n' (Add): "),
        ("y = Cast<to = 8>(x)", "tensors of strings are not supported"),
        ("y = Cast<to = 7>(x)", "output 'y' is declared as f32, but is i64"),
        ("y = Reshape(x, x)", "'x' sets a shape, so it must be integers"),
        ("s = Abs(i) y = ReduceSum(x, s)", "takes the values of the input 'i'"),
        (
            "s = Constant<value_ints = [4, -1]>() y = Reshape(x, s)",
            "cannot reshape [2, 3] to [4, -1]",
        ),
        ("s = Constant<value_ints = [-2]>() y = ConstantOfShape(s)", "a size is negative: -2"),
        (
            f"s = Constant<value_ints = [{2**62}, {2**62}]>() y = ConstantOfShape(s)",
            "more than 1099511627776 elements",
        ),
        (f"s = Constant<value_ints = {[1] * 17}>() y = ConstantOfShape(s)", "rank 17 is above"),
        ("y = Constant<value = float[3] {1, 2}>()", "8 bytes of data, but tensor<3xf32> needs 12"),
        ("z = Constant<value_int = 0>() r = Range(z, z, z) y = Neg(x)", "the step is 0"),
        ('y = Einsum<equation = "ij->k">(x)', "repeats or invents a subscript"),
        ("t = Constant<value = bool {1}>() y = Dropout(x, , t)", "training mode"),
        ("y = BatchNormalization<training_mode = 1>(x, x, x, x, x)", "training mode"),
    ],
)
def test_bad_node(body, message):
    with refused(message):
        fuse_mlir.compile(parse(f"(float[2, 3] x, int64[2] i) => (float y) {{ {body} }}"))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": (1,)}, "a shape is given for 'z', but the inputs are: a, b"),
        ({"a": (2,)}, "input 'a': it has rank 2, but the given shape has rank 1"),
        ({"a": (2, 4)}, "input 'a': dimension 1 is 3, but is given as 4"),
        ({"a": (2, 3), "b": (5, 3)}, "the shapes [2, 3] and [5, 3] do not broadcast"),
        ({"a": (2**41, 3)}, "input 'a': the tensor would have more than"),
        ({"c": (1,)}, "'c' has an initializer, so it is a constant"),
    ],
)
def test_bad_shape(shapes, message):
    model = parse(
        "(float[n, 3] a, float[n, 3] b, float[1] c = {1}) => (float y) {y = Sum(a, b, c)}"
    )
    with refused(message):
        fuse_mlir.compile(model, shapes=shapes)


def test_symbolic_sizes_read_as_arithmetic():
    model = parse("""(float[n, 2] x) => (float y) {
        s = Shape<end = 1>(x) three = Constant<value_ints = [3]>() less = Sub(s, three)
        shape = Concat<axis = 0>(less, three) z = ConstantOfShape(shape) y = Add(x, z)
    }""")
    with refused("[n - 3, 3]"):
        fuse_mlir.compile(model)


def test_unknown_rank_needs_a_shape():
    model = parse("(float[] x) => (float y) { y = Neg(x) }")
    with refused("input 'x': its rank is unknown"):
        fuse_mlir.compile(model)
    assert fuse_mlir.compile(model, shapes={"x": (2, 3)}).outputs[0].shape == (2, 3)


def test_future_opset():
    with refused("opset 1000 is newer"):
        fuse_mlir.compile(parse("(float x) => (float y) { y = Neg(x) }", opset=1000))


def calls(bodies):
    header = '<domain: "f", opset_import: ["": 18, "f": 1]>'
    functions = (f"{header} F{i} (a) => (b) {{ {body} }}" for i, body in enumerate(bodies))
    return parse("(float x) => (float y) { y = f.F0(x) }" + " ".join(functions))


def test_recursive_function():
    with refused("local functions are recursive"):
        fuse_mlir.compile(calls(["b = f.F0(a)"]))


def test_functions_that_inline_to_too_many_nodes():
    doubling = [f"t = f.F{i + 1}(a) b = f.F{i + 1}(t)" for i in range(50)]
    with refused("more than 1000000 nodes"):
        fuse_mlir.compile(calls([*doubling, "b = Neg(a)"]))


def test_functions_that_inline_to_too_many_bytes():
    doubling = [f"t = f.F{i + 1}(a) b = f.F{i + 1}(t)" for i in range(16)]
    with refused("nodes take more than 2 GiB"):
        fuse_mlir.compile(calls([*doubling, f"[{'n' * 40000}] b = Neg(a)"]))


def test_deep_calls_that_were_first_seen_shallow():
    innermost_first = " ".join(f"t{i} = f.F{i}(a)" for i in range(99, 0, -1))
    chain = [f"b = f.F{i + 1}(a)" for i in range(1, 99)]
    with refused("nest deeper than 64"):
        fuse_mlir.compile(calls([f"{innermost_first} b = Neg(a)", *chain, "b = Neg(a)"]))


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
@pytest.mark.parametrize("rows", [5, "rows"])
def test_index_out_of_range(op, rows):
    g = Graph()
    table, ids = g.input("table", g.normal(5, 9), [rows, 9]), g.input("ids", np.zeros((19, 1), int))
    model = fuse_mlir.compile(g.returns(g.Relu(getattr(g, op)(table, ids))).model())
    for index in (5, -6, 2**32, 2**63 - 1, -(2**63)):
        bad = g.feeds["ids"].copy()
        bad[-1] = index
        with pytest.raises(fuse_mlir.Error, match=f"{op.lower()}0.*out of range"):
            model.run({**g.feeds, "ids": bad})
    if rows == "rows":
        with refused("out of range"):
            model.run({**g.feeds, "table": g.normal(0, 9)})
    assert_close(model.run(g.feeds), g.expected())


@pytest.mark.parametrize("rows", [3, 3000])
def test_constant_index_out_of_range(rows):
    g = Graph()
    g.returns(g.Add(g.input("x", g.normal(2)), g.Gather(g.normal(rows, 2), np.int64(rows))))
    with refused("out of range"):
        fuse_mlir.compile(g.model()).run(g.feeds)


def test_sequence_past_the_position_table():
    g = Graph()
    x = g.input("x", g.normal(3, 2), ["length", 2])
    g.returns(g.Add(x, g.Slice(g.normal(4, 2), [0], g.Shape(x, end=1))))
    with refused("length must be at most 4"):
        fuse_mlir.compile(g.model()).run({"x": g.normal(5, 2)})


@pytest.fixture
def dense():
    g = Graph()
    return g.returns(g.MatMul(g.input("x", g.normal(2, 30)), g.normal(30, 20)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Not found</html>", "not an ONNX model"),
    ],
)
def test_not_a_model(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(fuse_mlir.Error, match=f"model.onnx.*{message}"):
        fuse_mlir.compile(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"PK\3\4\0\0archive/data.pkl", "neither ONNX nor MLIR"),
        ((7).to_bytes(8, "little") + b'{"a":1}', "neither ONNX nor MLIR"),
    ],
)
def test_not_a_model_without_a_name_to_go_by(content, message):
    with refused(message):
        fuse_mlir.compile(content)


@pytest.mark.parametrize("dims", ['["n"]', '["n", "m", "k"]', '["n", 2]', '"n"'])
def test_names_of_dimensions_that_miss_the_axes(dims):
    source = f"""func.func @main(%x: tensor<?x?xf32> {{fuse.dims = {dims}}}) -> tensor<?x?xf32> {{
      return %x : tensor<?x?xf32>
    }}"""
    with refused("'fuse.dims' of argument 0 must have a string for each axis"):
        fuse_mlir.compile(source.encode())


def test_truncated_anywhere(tmp_path, dense):
    whole = dense.model().SerializeToString()
    for length in [*range(1, len(whole), 101), *range(len(whole) - 8, len(whole))]:
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        with refused("truncated"):
            fuse_mlir.compile(tmp_path / "model.onnx")


def test_weights_that_disagree_with_their_shape(dense):
    model = dense.model()
    model.graph.initializer[0].dims[1] = 21
    with refused("initializer 'c0': it has 2400 bytes of data, but tensor<30x21xf32> needs 2520"):
        fuse_mlir.compile(model)


@pytest.mark.parametrize("imports", [[("", 11), ("", 13)], [("ai.onnx", 13), ("", 11)]])
def test_the_highest_import_of_a_domain_binds(imports):
    """Before opset 13, Softmax took all axes from the second on together."""
    model = parse("(float[1, 2, 4] x) => (float[1, 2, 4] y) { y = Softmax(x) }")
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in imports)
    (y,) = fuse_mlir.compile(model).run({"x": np.zeros((1, 2, 4), np.float32)})
    np.testing.assert_allclose(y, 1 / 4)


def save_external(graph, path, **fields):
    """Saves the graph with its weights said to be elsewhere, and returns their bytes."""
    model = graph.model()
    tensor = model.graph.initializer[0]
    weights = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return weights


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"location": "absent.bin"}, "absent.bin' is missing"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "inside.bin", "offset": 4}, "pass the end of"),
        ({"location": "inside.bin", "offset": 2**64 - 1}, "pass the end of"),
        ({"location": "inside.bin", "offset": -1}, "the offset '-1' of its data is not a number"),
        ({"location": "inside.bin", "length": 8}, "it has 8 bytes of data"),
    ],
)
def test_bad_external_data(tmp_path, dense, fields, message):
    path = tmp_path / "model" / "model.onnx"
    weights = save_external(dense, path, **fields)
    (path.parent / "inside.bin").write_bytes(weights)
    (tmp_path / "outside.bin").write_bytes(weights)
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    with refused(message):
        fuse_mlir.compile(path)


def test_external_data_by_absolute_path(tmp_path, dense):
    path, data = tmp_path / "model" / "model.onnx", tmp_path / "outside.bin"
    data.write_bytes(save_external(dense, path, location=data))
    with refused("outside the model's folder"):
        fuse_mlir.compile(path)


def test_external_data_needs_a_path(tmp_path, dense):
    save_external(dense, tmp_path / "model.onnx", location="weights.bin")
    with refused("cannot be found without the model's path"):
        fuse_mlir.compile(onnx.load(tmp_path / "model.onnx", load_external_data=False))


def test_links_as_in_a_hub_cache_are_accepted(tmp_path, dense):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    weights = save_external(dense, blobs / "1", location="weights.bin", offset=3)
    (blobs / "2").write_bytes(b"odd" + weights)
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/1")
    (snapshot / "weights.bin").symlink_to("../blobs/2")
    assert_close(fuse_mlir.compile(snapshot / "model.onnx").run(dense.feeds), dense.expected())


@pytest.mark.parametrize(
    "dtype",
    ["float16", "float32", "float64", "bool", "int8", "uint16", "uint32", "int64", "uint64"],
)
@pytest.mark.parametrize("count", [3, 2000])
def test_elements_in_typed_fields_are_accepted(dtype, count):
    values = (np.arange(count) - 1).astype(dtype)
    tensor = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(values.dtype), [count], values)
    g = Graph()
    (got,) = fuse_mlir.compile(g.returns(g.Constant(value=tensor)).model()).run({})
    np.testing.assert_array_equal(got, values, strict=True)
