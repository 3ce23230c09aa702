"""Attention skips blocks of masked keys, and still gives what the graph gives."""

import numpy as np
import pytest
from test_kernels import softmax

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph

QUERIES, KEYS, DEPTH = 37, 601, 13
LOWEST = np.finfo(np.float32).min
# How each hides a score, in a graph and in NumPy.
FORMS = {
    "added": (lambda g, s, m: g.Add(m, s), lambda s, m: s + m),
    "selected": (
        lambda g, s, m: g.Where(g.Less(m, 0.0), m, s),
        lambda s, m: np.where(m < 0, m, s),
    ),
    "scaled after": (lambda g, s, m: g.Mul(g.Add(s, m), 1e-38), lambda s, m: (s + m) * 1e-38),
}


def inputs(hidden, rows):
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(size=(2, n, DEPTH)).astype(np.float32) for n in (QUERIES, KEYS, KEYS))
    ends = 150 + 9 * np.arange(rows)[:, None]
    return {"q": q, "k": k, "v": v, "m": np.where(np.arange(KEYS) < ends, 0, hidden).astype("f")}


def one_open_key(x):
    x["m"][-1, 500] = 0


def hidden_row(x):
    x["m"][-1] = x["m"][0, -1]


def padding_on_the_left(x):
    x["m"][:] = x["m"][:, ::-1]


def sliding_window(x):
    x["m"][:, 590:] = 0


def poison(name, index, value):
    def change(x):
        x[name][index] = value

    return change


def outweighed(x):
    x["q"][0, 3], x["k"][0, 450] = 1e17, 1e17
    x["m"][:] = np.maximum(x["m"], -2e30)


CHANGES = [
    lambda x: None,
    one_open_key,
    hidden_row,
    padding_on_the_left,
    sliding_window,
    outweighed,
    poison("k", (1, 599, 12), np.nan),
    poison("v", (0, 400, 5), np.inf),
    poison("m", (-1, 577), np.nan),
]


@pytest.mark.parametrize(("rows", "dynamic"), [(1, False), (QUERIES, False), (QUERIES, True)])
@pytest.mark.parametrize("form", FORMS)
def test_skipping_changes_nothing(form, rows, dynamic):
    build, hide = FORMS[form]
    g = Graph()
    dims = {"q": (2, "q", DEPTH), "k": (2, "k", DEPTH), "v": (2, "k", DEPTH), "m": ("q", "k")}
    q, k, v, m = (g.input(n, x, dims[n] if dynamic else None) for n, x in inputs(0, rows).items())
    scores = build(g, g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), m)
    model = fuse_mlir.compile(g.returns(g.MatMul(g.Softmax(scores, axis=-1), v)).model())
    assert model.report()["kernels"][-1]["kind"] == "attention"
    for hidden in (-np.inf, LOWEST):
        for change in CHANGES:
            feeds = inputs(hidden, rows)
            change(feeds)
            x = {name: array.astype(np.float64) for name, array in feeds.items()}
            with np.errstate(invalid="ignore"):
                want = softmax(hide(x["q"] @ x["k"].swapaxes(1, 2), x["m"])) @ x["v"]
            assert_close(model.run(feeds), [want.astype(np.float32)])
