"""Valid calls that break what the compiler assumed of dynamic sizes."""

import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime
from cases.programs import BIN

END = np.iinfo(np.int64).max


def dynamic(g, name, *dims):
    return g.input(name, g.normal(*(1 if isinstance(d, str) else d for d in dims)), dims=dims)


def draw(g, shapes):
    return {name: g.normal(*shape) for name, shape in zip(g.feeds, shapes, strict=True)}


def check_calls(g, *calls):
    """Runs one compilation with each list of input shapes."""
    model = fuse_mlir.compile(g.model())
    for shapes in calls:
        feeds = draw(g, shapes)
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))
    return model


def biased():
    g = Graph()
    product = g.MatMul(dynamic(g, "x", "batch", 40), g.normal(40, 24))
    return g.returns(g.Add(product, dynamic(g, "bias", "rows", 24)))


def test_one_variant_serves_every_call_of_its_pattern():
    g = biased()
    model = check_calls(g, [(3, 40), (3, 24)], [(1, 40), (1, 24)], [(0, 40), (0, 24)])
    assert model.report()["variants"] == 0
    model = check_calls(g, *([(n, 40), (1, 24)] for n in (3, 9, 0, 70)), [(5, 40), (5, 24)])
    assert model.report()["variants"] == 1
    assert check_calls(g, [(1, 40), (4, 24)], [(2, 40), (1, 24)]).report()["variants"] == 2


def test_an_invalid_call_compiles_nothing():
    g = biased()
    model = fuse_mlir.compile(g.model())
    with pytest.raises(fuse_mlir.Error, match=r"node 'add1': batch must equal rows \("):
        model.run(draw(g, [(3, 40), (2, 24)]))
    assert model.report()["variants"] == 0


def test_variants_are_bounded():
    g = Graph()
    x = dynamic(g, "x", "n")
    g.returns(*(g.Add(x, dynamic(g, f"y{i}", f"m{i}")) for i in range(4)))
    calls = [[(3,), *((1 if bits >> i & 1 else 3,) for i in range(4))] for bits in range(1, 11)]
    assert check_calls(g, *calls, calls[0]).report()["variants"] == 8


def test_threads_share_one_variant():
    g = biased()
    model = fuse_mlir.compile(g.model(), threads=1)
    calls = [draw(g, [(n, 40), (1 if n % 2 else n, 24)]) for n in range(2, 14)]
    with ThreadPoolExecutor(4) as pool:
        for feeds, outputs in zip(calls, pool.map(model.run, calls), strict=True):
            assert_close(outputs, run_onnxruntime(g.model(), feeds))
    assert model.report()["variants"] == 1


def test_stored_code_names_the_flag_that_serves_the_call(tmp_path):
    g = biased()
    feeds = draw(g, [(3, 40), (1, 24)])
    model = fuse_mlir.compile(g.model())
    model.save(tmp_path)
    for stored in (fuse_mlir.load(tmp_path), pickle.loads(pickle.dumps(model))):
        with pytest.raises(fuse_mlir.Error, match=r"node 'add1': .* compile with --shape"):
            stored.run(feeds)
    fixed = fuse_mlir.compile(g.model(), shapes={name: x.shape for name, x in feeds.items()})
    assert_close(pickle.loads(pickle.dumps(fixed)).run(feeds), model.run(feeds))


@pytest.mark.parametrize("external", [False, True])
def test_a_variant_never_comes_from_a_changed_file(tmp_path, monkeypatch, external):
    g = biased()
    monkeypatch.chdir(tmp_path)
    onnx.save(g.model(), "m.onnx", save_as_external_data=external, location="m.data")
    model = fuse_mlir.compile("m.onnx")
    monkeypatch.chdir("/")
    first, second = draw(g, [(3, 40), (1, 24)]), draw(g, [(1, 40), (3, 24)])
    assert_close(model.run(first), run_onnxruntime(g.model(), first))

    changed = tmp_path / ("m.data" if external else "m.onnx")
    contents = bytearray(changed.read_bytes())
    contents[len(contents) // 2] ^= 1
    changed.write_bytes(contents)
    assert_close(model.run(first), run_onnxruntime(g.model(), first))
    with pytest.raises(fuse_mlir.Error, match=r"m\.onnx' has changed or is gone"):
        model.run(second)


def test_verify_follows_the_variant_and_profile_refuses_it(tmp_path):
    g = biased()
    flags = ["--dynamic", "--shape=x:3x40", "--shape=bias:1x24"]
    done = subprocess.run(
        [BIN / "fuse-run", g.save(tmp_path), *flags, "--verify"], capture_output=True, text=True
    )
    assert "verified" in done.stdout, done.stderr
    with pytest.raises(fuse_mlir.Error, match="to profile them, compile with --shape"):
        fuse_mlir.compile(g.model()).profile(draw(g, [(3, 40), (1, 24)]))


def test_a_slice_of_one_token_needs_no_variant():
    g = Graph()
    x = dynamic(g, "x", "batch", "length", 5)
    first, last = g.Slice(x, [0], [1], [1]), g.Slice(x, [-1], [END], [1])
    g.returns(g.Mul(x, first), g.Sub(last, x), g.Expand(last, g.Shape(x)))
    assert check_calls(g, [(2, 7, 5)], [(3, 1, 5)]).report()["variants"] == 0
    check_calls(g, [(2, 0, 5)])


@pytest.mark.parametrize(
    "op",
    [
        lambda g, x, y: g.Where(g.Greater(y, 0.0), x, y),
        lambda g, x, y: g.Expand(y, g.Shape(x)),
        lambda g, x, y: g.Expand(x, g.Shape(y)),
        lambda g, x, y: g.ConstantOfShape(g.Shape(g.Add(y, x))),
        lambda g, x, y: g.MatMul(g.Unsqueeze(x, [1]), g.Unsqueeze(y, [2])),
        lambda g, x, y: g.Einsum(x, y, equation="ij,ij->i"),
        lambda g, x, y: g.Gemm(x, g.normal(6, 6), y),
        lambda g, x, y: g.LayerNormalization(x, y, y),
    ],
)
def test_a_dynamic_one_broadcasts(op):
    g = Graph()
    g.returns(op(g, dynamic(g, "x", "n", 6), dynamic(g, "y", "m", 6)))
    check_calls(g, [(4, 6), (4, 6)], [(5, 6), (1, 6)], [(1, 6), (1, 6)])


def test_preferred_assumptions_may_contradict_each_other():
    g = Graph()
    x = dynamic(g, "x", "n")
    check_calls(g.returns(g.Add(x, g.normal(3)), g.Add(x, g.normal(4))), [(1,)])

    g = Graph()
    past, both = dynamic(g, "past", "n"), dynamic(g, "both", "n")
    longer = g.Concat(past, g.normal(2), axis=0)
    check_calls(g.returns(g.MatMul(longer, both)), [(3,), (5,)], [(0,), (2,)])


def test_one_name_may_be_given_two_sizes():
    g = Graph()
    g.returns(g.Concat(*(dynamic(g, name, "n", 2) for name in "abc"), axis=0))
    check_calls(g, [(2, 2)] * 3, [(2, 2), (3, 2), (0, 2)], [(2, 2), (2, 2), (1, 2)])
    model = fuse_mlir.compile(g.model(), shapes={"a": (2, 2), "b": (3, 2)})
    feeds = draw(g, [(2, 2), (3, 2), (4, 2)])
    assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


def test_a_computed_size_may_be_zero_or_minus_one():
    g = Graph()
    x, like = dynamic(g, "x", "a", "b"), dynamic(g, "like", "c", "d")
    g.returns(g.Reshape(x, g.Sub(g.Shape(like), [1, 1])))
    likes = [(4, 5), (1, 7), (3, 1), (1, 1), (0, 4), (5, 0), (0, 1)]
    check_calls(g, *([(2, 6), shape] for shape in likes), [(3, 0), (1, 1)], [(0, 3), (1, 6)])


def test_a_zero_that_only_invalid_calls_copy_is_not_guarded():
    """Exporters transpose keys so, and ONNX Runtime fails on a length of 0."""
    g = Graph()
    x = dynamic(g, "x", "batch", 3, "length", 4)
    batch, length = (g.Gather(g.Shape(x), [axis]) for axis in (0, 2))
    keys = g.Transpose(g.Reshape(x, g.Concat([-1], length, [4], axis=0)), perm=[0, 2, 1])
    g.returns(g.Reshape(keys, g.Concat(batch, [3, 4], length, axis=0)))
    stored = pickle.loads(pickle.dumps(fuse_mlir.compile(g.model())))
    assert stored.run(draw(g, [(2, 3, 0, 4)]))[0].shape == (2, 3, 4, 0)


def as_float(g, sizes, to=onnx.TensorProto.FLOAT):
    return g.Cast(sizes, to=to)


@pytest.mark.parametrize(
    "compute",
    [
        lambda g, s: g.Ceil(g.Div(as_float(g, s), 4.0)),
        lambda g, s: g.Floor(g.Mul(as_float(g, s), 0.7)),
        lambda g, s: g.Round(g.Mul(as_float(g, s), 0.5)),
        lambda g, s: g.Sqrt(as_float(g, s)),
        lambda g, s: g.Pow(2.0, g.Ceil(g.Div(g.Log(g.Add(as_float(g, s), 1.5)), 0.6931))),
        lambda g, s: g.Mul(as_float(g, s, onnx.TensorProto.FLOAT16), np.float16(1.37)),
        lambda g, s: g.Where(g.Less(g.Div(as_float(g, s), 3.0), 1.5), s, [2, 3]),
        lambda g, s: g.Pow(s, [2, 1]),
        lambda g, s: g.Log(g.Add(g.Pow(as_float(g, g.Mul(s, [999])), 8.0), 1.0)),
        lambda g, s: g.Pow([2, 1], g.Min(s, [5])),
        lambda g, s: g.ReduceSum(s),
        lambda g, s: g.ReduceMax(s),
        lambda g, s: g.Add(s, g.ReduceSum(g.Slice(s, [0], [0]))),
        lambda g, s: g.Max(s, g.ReduceMax(g.Slice(s, [0], [0]))),
        lambda g, s: g.ReduceMean(as_float(g, s)),
        lambda g, s: g.ReduceL2(as_float(g, s)),
        lambda g, s: g.CumSum(s, np.int64(0), reverse=1),
        lambda g, s: g.Gather(s, g.ArgMax(s)),
        lambda g, s: g.Cast(g.Mul(s, [20]), to=onnx.TensorProto.UINT8),
        lambda g, s: g.Div(g.Add(s, [9]), g.Add(g.Gather(s, [1, 0]), [1])),
        lambda g, s: g.Slice(
            g.Range(np.int64(0), g.ReduceSum(s, keepdims=0), np.int64(1)), [-1], [END]
        ),
        lambda g, s: g.Shape(g.Range(0.5, as_float(g, g.Gather(s, np.int64(0))), 0.75)),
    ],
)
def test_computed_shapes(compute):
    g = Graph()
    sizes = compute(g, g.Shape(dynamic(g, "x", "a", "b")))
    g.returns(g.Expand(g.normal(), g.Cast(sizes, to=onnx.TensorProto.INT64)))
    check_calls(g, [(5, 9)], [(1, 0)], [(17, 3)], [(0, 2)])
    feeds = draw(g, [(6, 13)])
    fixed = fuse_mlir.compile(g.model(), shapes={"x": (6, 13)})
    assert_close(fixed.run(feeds), run_onnxruntime(g.model(), feeds))
    assert all(isinstance(size, int) for size in fixed.outputs[0].shape)


def test_a_length_that_passes_through_floats_is_still_itself():
    g = Graph()
    x = dynamic(g, "x", "batch", "length", 8)
    leading = g.Cast(g.Slice(as_float(g, g.Shape(x)), [0], [2]), to=onnx.TensorProto.INT64)
    heads = g.Reshape(g.MatMul(x, g.normal(8, 8)), g.Concat(leading, [2, 4], axis=0))
    model = check_calls(g.returns(g.Relu(heads)), [(2, 3, 8)], [(0, 3, 8)])
    assert [kernel["kind"] for kernel in model.report()["kernels"]] == ["dense"]


def test_k_may_be_capped_by_a_size():
    g = Graph()
    x = dynamic(g, "x", "n")
    g.returns(*g.TopK(x, g.Min(g.Shape(x), [3]), results=2))
    assert check_calls(g, [(9,)], [(3,)], [(2,)]).report()["variants"] == 1


def test_a_later_node_may_fix_a_size_below_the_cap_of_k():
    g = Graph()
    x = dynamic(g, "x", "n")
    best = g.TopK(x, g.Min(g.Shape(x), [5]), results=2)
    check_calls(g.returns(*best, g.MatMul(x, g.normal(3, 2))), [(3,)])


def test_long_sums_and_their_products():
    g = Graph()
    parts = [dynamic(g, f"x{i}", f"n{i}", 2) for i in range(70)]
    joined = g.Concat(*parts, axis=0)
    g.returns(g.Reshape(g.MatMul(joined, g.Transpose(joined)), [-1]))
    check_calls(g, [(i % 3, 2) for i in range(70)])


def test_a_long_sum_that_is_found_equal_to_its_terms():
    g = Graph()
    firsts, seconds = ([dynamic(g, f"{n}{i}", f"{n}{i}") for i in range(6)] for n in "pq")
    p, q = g.Concat(*firsts, axis=0), g.Concat(*seconds, axis=0)

    def flat_outer(a, b):
        return g.Reshape(g.Mul(g.Unsqueeze(a, [1]), b), [-1])

    mixed = flat_outer(p, q)
    pairs = [g.Add(part, g.normal(2)) for part in seconds]
    rows = g.Reshape(mixed, g.Concat(g.Shape(p), [12], axis=0))
    check_calls(g.returns(rows, *pairs, flat_outer(p, p)), [(3,)] * 6 + [(2,)] * 6)


def test_none_of_the_largest_sizes():
    g = Graph()
    check_calls(g.returns(*g.TopK(g.Shape(dynamic(g, "x", "n", "m")), [0], results=2)), [(2, 3)])
