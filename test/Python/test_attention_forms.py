"""Each way in which exporters write attention is one kernel, and gives what the graph gives."""

import math

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph

BATCH, HEADS, QUERIES, KEYS, DEPTH = 2, 6, 19, 23, 10
LOWEST = float(np.finfo(np.float32).min)


def keeps(g, *shape):
    """A boolean mask that leaves each query a key."""
    mask = g.rng.random(shape) < 0.7
    mask[..., 0] = True
    return mask


def scale_factor(g, constant):
    return 0.3 if constant else g.input("scale", np.float32(0.3))


SCALES = {
    "none": lambda g, q, k, s: g.MatMul(q, k),
    "after": lambda g, q, k, s: g.Mul(g.MatMul(q, k), s),
    "divisor": lambda g, q, k, s: g.Div(g.MatMul(q, k), s),
    "queries": lambda g, q, k, s: g.MatMul(g.Mul(s, q), k),
    "keys": lambda g, q, k, s: g.MatMul(q, g.Mul(k, s)),
    "split": lambda g, q, k, s: g.MatMul(g.Mul(q, root := g.Sqrt(s)), g.Mul(k, root)),
}


def add_padding(g, scores):
    bias = np.where(keeps(g, BATCH, 1, 1, KEYS), 0, LOWEST).astype(np.float32)
    return g.Add(scores, g.input("mask", bias, ["b", 1, 1, "k"]))


def select_by_mask(g, scores):
    mask = g.input("mask", keeps(g, BATCH, 1, QUERIES, KEYS), ["b", 1, "q", "k"])
    return g.Where(mask, scores, -math.inf)


def fill_masked(g, scores):
    mask = g.input("mask", keeps(g, QUERIES, KEYS), ["q", "k"])
    return g.Where(g.Not(mask), LOWEST, scores)


def cut_causal_table(g, scores):
    table = np.tril(np.ones((31, 31), bool))
    ends = g.Slice(g.Shape(scores), [-2], [4])
    return g.Where(g.Slice(table, [0, 0], ends), scores, LOWEST)


def add_position_bias(g, scores):
    bias = g.input("bias", g.normal(1, HEADS, QUERIES, KEYS), [1, HEADS, "q", "k"])
    return add_padding(g, g.Add(bias, scores))


def add_looked_up_bias(g, scores):
    """As DeBERTa's relative positions, which come after the scores."""
    table = g.input("table", g.normal(BATCH, HEADS, QUERIES, 5), ["b", HEADS, "q", 5])
    buckets = g.rng.integers(0, 5, (BATCH, HEADS, QUERIES, KEYS))
    bias = g.GatherElements(table, g.input("buckets", buckets, ["b", HEADS, "q", "k"]), axis=3)
    return add_padding(g, g.Add(scores, bias))


def add_shared_bias(g, scores):
    """As T5's first layer, which makes the bias of all layers."""
    bias = g.Log(g.input("bias", g.rng.random((BATCH, HEADS, QUERIES, KEYS), np.float32) + 1))
    g.shared = [bias]
    return g.Add(bias, scores)


def mask_whole_rows(g, scores):
    mask = keeps(g, QUERIES, KEYS)
    mask[3] = False
    return g.Where(g.input("mask", mask, ["q", "k"]), scores, -math.inf)


MASKS = {
    "none": lambda g, scores: scores,
    "additive": add_padding,
    "boolean": select_by_mask,
    "inverted": fill_masked,
    "causal": cut_causal_table,
    "position": add_position_bias,
    "looked-up": add_looked_up_bias,
    "shared": add_shared_bias,
    "empty": mask_whole_rows,
}


def attention(scale="after", constant=True, mask="none", guard=False, groups=HEADS, rank=4):
    g = Graph()
    g.shared = []

    def resize(x, *sizes):
        return g.Reshape(x, np.array(sizes))

    def heads(name, length, axis, count):
        x = g.input(name, g.normal(BATCH, length, count * DEPTH), ["b", axis, count * DEPTH])
        x = g.Transpose(resize(x, 0, 0, count, DEPTH), perm=[0, 2, 1, 3])
        if count != HEADS:
            x = g.Expand(g.Unsqueeze(x, [2]), [1, 1, HEADS // count, 1, 1])
            x = resize(x, 0, HEADS, -1, DEPTH)
        if rank == 3:
            x = g.Reshape(x, g.Concat([-1], g.Shape(x, start=2), axis=0))
        return x

    q = heads("q", QUERIES, "q", HEADS)
    k, v = heads("k", KEYS, "k", groups), heads("v", KEYS, "k", groups)
    k = g.Transpose(k, perm=[*range(rank - 2), rank - 1, rank - 2])
    weights = g.Softmax(MASKS[mask](g, SCALES[scale](g, q, k, scale_factor(g, constant))), axis=-1)
    if guard:
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    context = g.MatMul(weights, v)
    if rank == 3:
        context = g.Reshape(context, g.Concat([-1, HEADS], g.Shape(context, start=1), axis=0))
    context = resize(g.Transpose(context, perm=[0, 2, 1, 3]), 0, 0, HEADS * DEPTH)
    return g.returns(context, *g.shared)


def operator(mask=None, groups=HEADS, rank=4, past=0, **attributes):
    g = Graph(opset=23)

    def heads(name, length, axis, count, rank=rank):
        if rank == 3:
            return g.input(name, g.normal(BATCH, length, count * DEPTH), ["b", axis, count * DEPTH])
        return g.input(name, g.normal(BATCH, count, length, DEPTH), ["b", count, axis, DEPTH])

    operands = [heads("q", QUERIES, "q", HEADS), *(heads(x, KEYS, "k", groups) for x in "kv")]
    if mask:
        values = keeps(g, QUERIES, KEYS) if mask is bool else g.normal(QUERIES, KEYS)
        values[3] = False if mask is bool else -np.inf
        operands.append(g.input("mask", values, ["q", "k"]))
    if past:
        operands += ["", *(heads(f"past_{x}", past, "p", groups, rank=4) for x in "kv")]
    if rank == 3:
        attributes |= {"q_num_heads": HEADS, "kv_num_heads": groups}
    return g.returns(*g.Attention(*operands, results=3, **attributes)[: 3 if past else 1])


FORMS = {
    **{
        f"scale-{scale}-{'constant' if constant else 'input'}": attention(scale, constant)
        for scale in SCALES
        for constant in (True, False)
        if constant or scale != "none"
    },
    **{f"mask-{mask}": attention(mask=mask) for mask in MASKS if mask != "none"},
    "guard": attention("split", mask="empty", guard=True),
    "3-d": attention("queries", mask="inverted", rank=3),
    "grouped": attention("split", mask="boolean", guard=True, groups=2),
    "grouped-3-d": attention(groups=3, rank=3),
    "one-group": attention(groups=1),
    "operator": operator(),
    "operator-3-d-grouped": operator(rank=3, groups=2, scale=0.2),
    "operator-boolean": operator(mask=bool),
    "operator-additive-capped": operator(mask=float, softcap=2.0),
    "operator-causal": operator(is_causal=1),
    "operator-past": operator(past=5, groups=3),
}
# The rest differ from these only in scalar code.
RUN = (
    *("scale-split-input", "scale-divisor-input", "mask-causal", "mask-position", "guard"),
    *("mask-inverted", "mask-looked-up", "mask-shared"),
    *("grouped-3-d", "operator-boolean", "operator-additive-capped", "operator-causal"),
)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_is_one_kernel(form, dynamic):
    g = FORMS[form]
    shapes = {} if dynamic else {name: value.shape for name, value in g.feeds.items()}
    report = fuse_mlir.compile(g.model(), shapes=shapes, stop_after="linalg").report()
    *others, last = (kernel["kind"] for kernel in report["kernels"])
    assert last == "attention"
    # What the heads share is made once: a mask and its empty rows, or the joined past.
    if form == "operator-past":
        assert others == ["copy", "copy"]
    elif form in ("mask-looked-up", "mask-shared"):
        assert others == ["gather" if form == "mask-looked-up" else "elementwise"]
    elif form in ("operator-boolean", "operator-additive-capped", "operator-causal"):
        assert set(others) <= {"other", "elementwise", "reduce"}
    else:
        assert others == []


@pytest.mark.parametrize("form", RUN)
def test_agrees_with_onnxruntime(form):
    g = FORMS[form]
    assert_close(fuse_mlir.compile(g.model()).run(g.feeds), g.expected())


@pytest.mark.parametrize("inverted", [False, True])
def test_a_zeroed_row_still_shows_a_value_that_is_not_finite(inverted):
    g = Graph()
    scores, values = g.normal(2, 21, 203), g.normal(2, 203, 7)
    scores[0, 3], scores[0, 4, 200], scores[1, 5, 0] = -np.inf, np.nan, np.nan
    values[1, 9, 2] = np.inf
    is_zeroed = np.isin(np.arange(21), [3, 4])[:, None]
    weights = g.Softmax(g.input("scores", scores))
    rows = g.input("rows", is_zeroed != inverted)
    weights = g.Where(rows, weights, 0.0) if inverted else g.Where(rows, 0.0, weights)
    g.returns(g.MatMul(weights, g.input("v", values)))
    model = fuse_mlir.compile(g.model())
    assert [kernel["kind"] for kernel in model.report()["kernels"]] == ["attention"]

    with np.errstate(invalid="ignore"):
        powers = np.exp(scores.astype(np.float64))
        expected = np.where(is_zeroed, 0, powers / powers.sum(-1, keepdims=True)) @ values
    assert np.isnan(expected[1, 3, 2]) and not expected[0, 3:5].any()
    assert_close(model.run(g.feeds), [expected.astype(np.float32)])
