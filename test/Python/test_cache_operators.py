"""TensorScatter and GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import pytest
from lowerings import assert_same, every_lowering, run_as

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

INPUTS = ["q", "k", "v", "past_k", "past_v", "last", "total", "cos", "sin", "ids", "bias", "sinks"]
INPUTS += ["k_scale", "v_scale", "q_norm", "k_norm", "counts"]


@every_lowering
def test_tensor_scatter(lowering, tmp_path):
    g = Graph(opset=24)
    cache, starts = g.input("cache", g.normal(2, 3, 7, 19)), g.input("starts", np.array([5, 1]))
    update = g.input("update", g.normal(2, 3, 2, 19))
    flags = g.input("flags", g.normal(2, 7) > 0)
    g.returns(
        g.TensorScatter(cache, update, starts),
        g.TensorScatter(cache, g.Relu(update)),
        g.TensorScatter(g.Neg(cache), update, np.array([6, 13]), mode="circular"),
        g.TensorScatter(cache, g.input("columns", g.normal(2, 3, 7, 9)), starts, axis=-1),
        g.TensorScatter(cache, g.normal(2, 1, 7, 19), np.array([2, 0]), axis=1),
        g.TensorScatter(flags, np.array([[True, False]] * 2), starts, axis=1),
        g.TensorScatter(g.normal(2, 7), g.normal(2, 2), np.array([0, 3]), axis=1),
    )
    expected = g.expected()
    assert_same(run_as(lowering, g, expected, tmp_path), expected)


def attend(g, lengths, count, past, total=None, packed=False, results=3, added=None, **given):
    """A node for rows of these final `lengths`. An input in `given` is its shape or its value."""
    batch, tag = len(lengths), len(g.nodes)
    total = past + count if total is None else total
    shapes = {"q": (batch, count, (8 if packed else 4) * 16)}
    if not packed:
        shapes |= dict.fromkeys("kv", (batch, count if added is None else added, 32))
    if past or packed:
        shapes |= dict.fromkeys(("past_k", "past_v"), (batch, 2, past, 16))
    if given.get("do_rotary"):
        shapes |= dict.fromkeys(("cos", "sin"), (40, 8))
    shapes |= {name: given.pop(name) for name in INPUTS if name in given}
    values = {name: g.normal(*x) if type(x) is tuple else x for name, x in shapes.items()}
    values["last"] = np.array(lengths, np.int32) - 1
    names = {name: g.input(f"{name}{tag}", value) for name, value in values.items()}
    names["total"] = np.int32(total)
    operands = [names.get(name, "") for name in INPUTS]
    while isinstance(operands[-1], str) and not operands[-1]:
        operands.pop()
    return g.microsoft(
        "GroupQueryAttention", *operands, results=results, num_heads=4, kv_num_heads=2, **given
    )


CASES = {
    "prompts": lambda g: [
        attend(g, [5, 2, 1], 5, 0, do_rotary=1),
        attend(g, [5, 1], 5, 0, packed=True, local_window_size=2, softcap=1.5),
        attend(g, [3, 2], 3, 0, causal=0, scale=0.4),
        attend(g, [3, 3], 3, 0, do_rotary=1, ids=np.array([[4, 2, 7], [1, 1, 0]])),
    ],
    "steps": lambda g: [
        attend(g, [20, 3, 1], 1, 19, packed=True, do_rotary=1, rotary_interleaved=1),
        attend(g, [9], 4, 5, local_window_size=3, do_rotary=1, ids=np.array([[9, 2, 2, 30]])),
        attend(g, [4, 2], 1, 3, bias=(2, 1, 1, 4), softcap=2.0),
        attend(g, [4], 2, 4, total=4, added=0, do_rotary=1),
    ],
    "shared buffers": lambda g: [
        attend(g, [3, 2], 3, 12, total=3, do_rotary=1),
        attend(g, [7, 4], 1, 12, total=7, local_window_size=2),
    ],
    "sinks and scores": lambda g: [
        attend(g, [4], 2, 2, sinks=(4,)),
        attend(g, [4, 3], 1, 3, smooth_softmax=1, results=4, qk_output=2),
        attend(g, [5], 2, 3, bias=(1, 4, 2, 5), results=4, qk_output=1),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_group_query_attention(name):
    g = Graph(opset=21)
    nodes = CASES[name](g)
    g.returns(*(output for node in nodes for output in node))
    model = fuse_mlir.compile(g.model())
    assert_close(model.run(g.feeds), g.expected())
    kinds = [kernel["kind"] for kernel in model.report()["kernels"]]
    assert kinds.count("attention") == len(nodes) or name == "sinks and scores"


def test_chunks_that_are_padded_on_the_right():
    g = Graph(opset=21)
    g.returns(*attend(g, [5, 2], 3, 2, counts=np.array([3, 1], np.int32), do_rotary=1))
    got, want = fuse_mlir.compile(g.model()).run(g.feeds), g.expected()
    for outputs in (got, want):
        outputs[0][1, 1:] = outputs[1][1, :, 2:] = outputs[2][1, :, 2:] = 0
    assert_close(got, want)


def test_what_a_shared_buffer_holds_beyond_a_row_is_never_read():
    g = Graph(opset=21)
    g.returns(*attend(g, [7, 4], 1, 12, total=7))
    g.feeds["past_k0"][1, :, 3:] = g.feeds["past_v0"][1, :, 3:] = np.nan
    model = fuse_mlir.compile(g.model())
    assert_close(model.run(g.feeds), run_onnxruntime(g.model(), g.feeds))
    for last in ([7, 3], [6, -2]):
        with pytest.raises(fuse_mlir.Error, match="out of range"):
            model.run(g.feeds | {"last0": np.array(last, np.int32)})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"total": 9}, "the total length must be"),
        ({"added": 3}, "a key for each query"),
        ({"sliding_window_cache": 1}, "caches of full length"),
        ({"k_quant_type": "PER_TENSOR"}, "quantized cache"),
        ({"q_norm": (16,), "k_norm": (16,)}, "for the CPU"),
        ({"local_window_size": 0}, "holds no key"),
        ({"causal": 0, "local_window_size": 2}, "a window needs causal"),
        ({"past_k": (1, 3, 2, 16)}, "sizes of axis 1"),
    ],
)
def test_refusals(given, message):
    g = Graph(opset=21)
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(g.returns(*attend(g, [4], 2, 2, **given)).model())


def test_keys_before_the_window_are_not_read():
    g = Graph()
    g.returns(attend(g, [300, 280], 1, 299, local_window_size=20)[0])
    expected = g.expected()
    for name in ("past_k0", "past_v0"):
        g.feeds[name][:, :, :260] = np.nan
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), expected)


def test_a_step_reads_only_the_window_of_each_row():
    g = Graph(opset=21)
    g.returns(*attend(g, [40, 20], 1, 41, total=40, local_window_size=4))
    expected, values = g.expected(), g.feeds["past_v0"]
    values[0, :, :36] = values[1, :, :16] = values[1, :, 19:] = np.nan
    feeds = dict(g.feeds)
    past = {name: feeds.pop(name) for name in ("past_k0", "past_v0")}
    state = fuse_mlir.compile(g.model(), carry="auto").start(past)
    assert_close(state.run(feeds), expected[:1])


@pytest.mark.parametrize("given", [{}, {"causal": 0}, {"bias": (1, 4, 20, 20)}])
def test_the_padding_of_a_prompt_is_not_read(given):
    lengths = [20, 1, 3, 7, 13, 19]
    g = Graph(opset=21)
    g.returns(attend(g, lengths, 20, 0, **given)[0])
    expected = g.expected()
    for row, length in enumerate(lengths):
        g.feeds["k0"][row, length:] = g.feeds["v0"][row, length:] = np.nan
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), expected)


def test_a_chunk_reads_nothing_stale_in_a_carried_cache():
    g = Graph(opset=21)
    g.returns(*attend(g, [40, 21, 23], 10, 64, total=40, counts=np.full(3, 10, np.int32)))
    expected, feeds = g.expected(), dict(g.feeds)
    past = {name: feeds.pop(name) for name in ("past_k0", "past_v0")}
    for cache in past.values():
        cache[0, :, 30:] = cache[1, :, 11:] = cache[2, :, 13:] = np.nan
    state = fuse_mlir.compile(g.model(), carry="auto").start(past)
    assert_close(state.run(feeds), expected[:1])
