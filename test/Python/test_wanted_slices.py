"""`slices`, and the slices that a graph takes itself, compute only the rows that are wanted."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.feeds import random_feeds
from cases.graph import Graph, open_onnxruntime, run_onnxruntime
from cases.programs import BIN

TINY = Path(__file__).parents[2] / "cases" / "tiny"
SHAPES = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
INDICES = [
    np.s_[:, -1:],
    np.s_[:, :1],
    np.s_[:, 2:4],
    np.s_[:, -3:-1],
    np.s_[:, 4:2],
    np.s_[:, -(10**30) : 10**30],
    np.s_[:, ::-1],
    np.s_[:, 3:-9:-2],
    np.s_[:, -9::-1],
    np.s_[:, 1::3],
    np.s_[:, :: 10**18],
    np.s_[-1:, None, 1:, 2],
    np.s_[..., -2],
    np.s_[()],
]


def check_slices(graph, indices, *shapes, **options):
    """Runs on the graph's feeds, and on an `x` of each further shape."""
    slices = dict(zip(graph.outputs, indices, strict=True))
    model = fuse_mlir.compile(graph.model(), slices=slices, offload="none", **options)
    for feeds in [graph.feeds] + [graph.feeds | {"x": graph.normal(*shape)} for shape in shapes]:
        whole = run_onnxruntime(graph.model(), feeds)
        assert_close(model.run(feeds), [y[i] for y, i in zip(whole, indices, strict=True)])
    return model


def kinds(model):
    return [kernel["kind"] for kernel in model.report()["kernels"]]


def flops(model, feeds, kind):
    profile = zip(kinds(model), model.profile(feeds), strict=True)
    return [record["flops"] for own, record in profile if own == kind]


@SHAPES
def test_indices_mean_what_they_do_in_numpy(dynamic):
    g = Graph()
    x = g.input("x", g.normal(2, 7, 3), ["b", "n", 3] if dynamic else None)
    g.returns(*(g.Softmax(g.Mul(x, i + 1.0)) for i in range(len(INDICES))))
    shapes = [(2, 0, 3), (0, 2, 3), (1, 1, 3), (3, 3, 3), (1, 12, 3)] if dynamic else []
    check_slices(g, INDICES, *shapes, vectorize=False)


def layer(dims=("b", "n", 8)):
    g = Graph()
    return g.returns(g.Relu(g.MatMul(g.input("x", g.normal(2, 7, 8), dims), g.normal(8, 19))))


def test_an_integer_is_checked_at_the_call():
    g = layer()
    model = check_slices(g, [np.s_[:, -3]], (1, 3, 8))
    with pytest.raises(fuse_mlir.Error, match=r"\[:,-3\]': an index is out of range for axis 1"):
        model.run({"x": g.normal(1, 2, 8)})


@pytest.mark.parametrize(
    "index, message",
    [
        (np.s_[0, 0, 0, 0], "it indexes 4 axes, but the output has 3"),
        (np.s_[..., 19], "out of range for axis 2"),
        (np.s_[::0], "a step cannot be 0"),
        (np.s_[..., 0, ...], "only once"),
        (np.s_[[0, 1]], "must be made of integers"),
        (np.s_[True], "must be made of integers"),
        (np.s_[0.5:], "must be made of integers"),
    ],
)
def test_a_bad_index_is_refused(index, message):
    g = layer()
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(g.model(), slices={g.outputs[0]: index})


def test_a_lowered_module_takes_no_slice():
    g = layer()
    ir = fuse_mlir.compile(g.model(), stop_after="normalize").ir
    with pytest.raises(fuse_mlir.Error, match="has been through the stage"):
        fuse_mlir.compile(ir.encode(), slices={g.outputs[0]: 0})


def test_the_flag(tmp_path):
    g = layer(None)
    command = [BIN / "fuse-run", g.save(tmp_path), "--verify", f"--slice={g.outputs[0]}[1, -1:]"]
    assert "float32[1, 19]" in subprocess.check_output(command, text=True)
    for flag, message in [
        ("y", "such as logits"),
        ("y[1;]", "'1;' is not"),
        (f"{g.outputs[0]}[0]", "two"),
    ]:
        done = subprocess.run([*command, f"--slice={flag}"], capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr


def test_variants_files_and_pickles_keep_it(tmp_path):
    g = Graph()
    x, y = g.input("x", g.normal(5, 8), ["n", 8]), g.input("y", g.normal(5, 8), ["m", 8])
    g.returns(g.Softmax(g.Add(x, y)))
    model = check_slices(g, [np.s_[-1:]], (1, 8))
    assert model.report()["variants"] == 1
    model.save(tmp_path)
    for other in (fuse_mlir.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert_close(other.run(g.feeds), [g.expected()[0][-1:]])


@SHAPES
def test_rows_pass_every_op_that_keeps_them_apart(dynamic):
    g = Graph()
    x = g.input("x", g.normal(4, 9, 6), ["b", "n", 6] if dynamic else None)
    shape = g.Shape(x)
    rows = g.Reshape(g.MatMul(x, g.normal(6, 6)), [-1, 6])
    y = g.Reshape(g.LayerNormalization(rows, g.normal(6), g.normal(6)), shape)
    y = g.Gather(g.Concat(y, g.CumSum(y, 2), axis=2), [7, 0, 3], axis=2)
    y = g.Transpose(g.Mul(y, g.ReduceMax(y, axes=[2])), perm=[2, 1, 0])
    g.returns(g.Slice(g.Expand(y, [2, 1, 1, 1]), [0], [100], [2], [2]))
    shapes = [(1, 1, 6), (3, 4, 6)] if dynamic else []
    model = check_slices(g, [np.s_[:, :, -1]], *shapes)
    assert flops(model, g.feeds, "dense") == [2 * 4 * 6 * 6]


def test_a_range_and_the_indices_of_a_lookup_stay_whole():
    g = Graph()
    ids = g.input("ids", g.integers(9, low=0, high=20), ["n"])
    x, scale, zero = g.DynamicQuantizeLinear(g.Gather(g.normal(20, 16), ids), results=3)
    sums = g.MatMulInteger(x, g.integers(16, 16, low=-60, high=60, dtype=np.int8), zero)
    model = check_slices(g.returns(g.Mul(g.Cast(sums, to=1), scale)), [np.s_[:1]])
    assert flops(model, g.feeds, "dense")[0] < 2 * 2 * 16 * 16
    with pytest.raises(fuse_mlir.Error, match="out of range"):
        model.run({"ids": np.array([0, 20])})


def test_a_gather_that_has_moved_still_checks_its_index():
    g = layer()
    model = check_slices(g.returns(g.Gather(g.outputs[0], 2, axis=1)), [()], (1, 3, 8))
    assert kinds(model) == ["dense"]
    with pytest.raises(fuse_mlir.Error, match="gather"):
        model.run({"x": g.normal(1, 2, 8)})


def test_an_index_is_checked_against_the_slice_that_it_reads():
    g = layer()
    first = g.Slice(g.outputs[0], [0], g.Shape(g.input("k", g.normal(6), ["k"])), [1])
    model = check_slices(g.returns(g.Gather(first, 5, axis=1)), [()])
    with pytest.raises(fuse_mlir.Error, match="gather"):
        model.run(g.feeds | {"k": g.normal(3)})


def describe(port):
    dims = port.type.tensor_type.shape.dim
    return fuse_mlir.Port(port.name, "", tuple(dim.dim_param or dim.dim_value for dim in dims))


@pytest.mark.parametrize(
    "name, index, shapes",
    [
        ("llama-past.torchscript", np.s_[:, -1:], False),
        ("gpt2-past.dynamo", np.s_[:, -1], True),
        ("bert.dynamo", np.s_[:, 0], False),
    ],
)
def test_the_last_layer_of_a_transformer_works_on_one_token(name, index, shapes):
    path = TINY / f"{name}.onnx"
    graph = onnx.load(path).graph
    feeds = random_feeds(list(map(describe, graph.input)), batch=2, length=37, past=5)
    fixed = {key: value.shape for key, value in feeds.items()} if shapes else None
    slices = {graph.output[0].name: index}
    model = fuse_mlir.compile(path, slices=slices, shapes=fixed, offload="none")
    first, *rest = run_onnxruntime(path, feeds)
    assert_close(model.run(feeds), [first[index], *rest])
    assert not model.report()["missed"]
    whole, narrowed = flops(model, feeds, "attention")
    assert narrowed * 30 < whole


def test_both_branches_of_a_merged_decoder_work_on_one_token():
    path = TINY / "published" / "whisper-decoder.onnx"
    model = fuse_mlir.compile(path, slices={"logits": np.s_[:, -1:]}, offload="none")
    sizes = {"batch_size": 2, "encoder_sequence_length": 9, "past_decoder_sequence_length": 4}
    caches = random_feeds(open_onnxruntime(path).get_inputs()[1:-1], **sizes)
    for has_past, length in [(False, 5), (True, 1)]:
        ids = np.arange(2 * length).reshape(2, length)
        feeds = caches | {"input_ids": ids, "use_cache_branch": np.array([has_past])}
        assert_close(model.run(feeds)[:1], [run_onnxruntime(path, feeds)[0][:, -1:]])
    attentions = [k for k in model.report()["kernels"] if k["kind"] == "attention"]
    assert ["MoveSlice" in k["rules"] for k in attentions] == [False, False, True, True] * 2


def draw_graph(seed):
    """Ops along random axes of [a, b, c], with residuals and a second reader."""
    g = Graph(seed=seed)
    sizes = [4, 5, 6]
    x = g.input("x", g.normal(*sizes), [f"n{n}" if g.rng.random() < 0.6 else n for n in sizes])
    values = [x]
    for _ in range(6):
        y, other, axis = values[-1], g.rng.choice(values), int(g.rng.integers(3))
        order = g.rng.permutation(3).tolist()
        moved, back = g.Transpose(y, perm=order), np.argsort(order).tolist()
        width = sizes[order[2]]
        flat = g.Softmax(g.Flatten(moved, axis=axis % 2 + 1))
        choices = [
            g.Transpose(g.MatMul(moved, g.normal(width, width, scale=0.4)), perm=back),
            g.Transpose(g.Reshape(flat, g.Shape(moved)), perm=back),
            g.Add(g.Tanh(y), str(other)),
            g.Sub(y, g.ReduceMean(str(other), axes=[axis])),
            g.MatMul(g.Softmax(g.MatMul(y, g.Transpose(str(other), perm=[0, 2, 1]))), x),
            g.Slice(y, [-1], [-100], [axis], [-1]),
            g.CumSum(y, axis),
            g.Gather(y, g.rng.permutation(sizes[axis]), axis=axis),
        ]
        values.append(choices[g.rng.integers(len(choices))])
    g.returns(values[-1], g.Neg(str(g.rng.choice(values[1:])))).drop_unused()
    parts = [np.s_[:], np.s_[:], 0, -2, np.s_[-1:], np.s_[1:3], np.s_[::-2]]
    first, second = ([parts[i] for i in g.rng.integers(len(parts), size=3)] for _ in range(2))
    return g, [tuple(first), (*first[:2], second[2])]


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(seed):
    check_slices(*draw_graph(seed), vectorize=False)
