"""Encoder-decoders whose first and later steps are the branches of one `If`."""

import functools
import pickle

import numpy as np
import onnx
import pytest
from decoders import TINY, FedBack, rename

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph

RANDOM = np.random.default_rng(0)
NAMES = ["t5", "whisper"]


def find(name):
    return TINY / "published" / f"{name}-decoder.onnx"


@functools.cache
def load(name):
    return fuse_mlir.compile(find(name), carry="auto", offload="none")


def encode(model, batch, length):
    width = next(port.shape[2] for port in model.inputs if port.name == "encoder_hidden_states")
    feeds = {
        "encoder_hidden_states": RANDOM.standard_normal((batch, length, width), np.float32),
        "encoder_attention_mask": np.tri(batch, length, length - 2, np.int64),
    }
    return {port.name: feeds[port.name] for port in model.inputs if port.name in feeds}


def step(state, reference, encoded, count=1):
    ids = RANDOM.integers(0, 30, (len(encoded["encoder_hidden_states"]), count))
    feeds = encoded | {"input_ids": ids}
    assert_close(state.run(feeds), reference.run(feeds))


@pytest.mark.parametrize("name", NAMES)
def test_beams(name):
    # A restored model has no variants to fall back on.
    model = pickle.loads(pickle.dumps(load(name)))
    state, reference, encoded = model.start(), FedBack(find(name)), encode(model, 2, 9)
    step(state, reference, encoded, count=3)
    for rows in ([0, 0, 1, 1], [1, 0, 3, 3], [2, 1, 0, 0], [0, 1, 2, 3]):
        for each in (state, reference):
            each.reorder(rows)
        encoded = {port: array[rows] for port, array in encoded.items()}
        step(state, reference, encoded)
    for each in (state, reference):
        each.truncate(4)
    step(state, reference, encoded)
    assert state.length == 5
    assert_close([*map(state.get, reference.caches)], [*reference.caches.values()])

    state.truncate(0)
    reference, encoded = FedBack(find(name)), encode(model, 1, 4)
    step(state, reference, encoded | {"use_cache_branch": np.array([False])})
    with pytest.raises(fuse_mlir.Error, match="exactly while it is empty"):
        step(state, reference, encoded | {"use_cache_branch": np.array([False])})
    step(state, reference, encoded)


@pytest.mark.parametrize("name", NAMES)
def test_no_cache_is_copied(name):
    report = load(name).report()
    for each in report["carried"]:
        parts = each["input"].split(".")
        kind = "flag" if len(parts) == 1 else "kept" if "encoder" in parts else "appended"
        assert each["kind"] == kind
    # T5 puts the indices of its mask together.
    copies = [kernel["nodes"] for kernel in report["kernels"] if kernel["kind"] == "copy"]
    assert all("/decoder/Concat_4" in nodes for nodes in copies)


def test_a_first_step_needs_no_variant():
    model = pickle.loads(pickle.dumps(fuse_mlir.compile(find("t5"), offload="none")))
    reference = FedBack(find("t5"))
    encoded = encode(model, 2, 5)
    for _ in range(2):
        given = encoded | {"input_ids": RANDOM.integers(0, 30, (2, 1))}
        assert_close(model.run(reference.feeds(given))[:1], reference.run(given))


def test_a_variant_serves_a_state_that_breaks_a_guard_in_a_branch():
    g = Graph()
    x = g.input("x", g.normal(2, 1, 4), ["batch", "new", 4])
    past = g.input("past", g.normal(2, 0, 4), ["batch", "old", 4])
    bias = g.input("bias", g.normal(2, 1, 4), ["rows", 1, 4])
    logits, cache = g.If(
        g.input("later", np.array(False)),
        then_branch=g.subgraph(
            lambda: [g.Add(present := g.Concat(past, g.Neg(x), axis=1), bias), present]
        ),
        else_branch=g.subgraph(lambda: [g.Abs(x), g.Neg(x)]),
        results=2,
    )
    model = fuse_mlir.compile(g.returns(logits, cache).model(), carry="auto", offload="none")
    state, kept = model.start(), g.normal(2, 0, 4)
    for rows, variants in (1, 0), (2, 0), (1, 1), (2, 1), (1, 1):
        new, added = g.normal(2, 1, 4), g.normal(rows, 1, 4)
        kept = np.concatenate([kept, -new], 1)
        expected = kept + added if state.length else abs(new)
        assert_close(state.run({"x": new, "bias": added}), [expected])
        assert (model.report()["variants"], state.length) == (variants, kept.shape[1])


def test_a_plain_run():
    model, reference = load("whisper"), FedBack(find("whisper"))
    encoded = encode(model, 2, 5)
    for count in (2, 1):
        given = encoded | {"input_ids": RANDOM.integers(0, 30, (2, count))}
        feeds = reference.feeds(given)
        if count == 2:  # The first step ignores what stands for its caches.
            feeds |= {
                name: np.ones((2, shape[0], 1, shape[2]), "f")
                for name, shape in reference.shapes.items()
            }
        logits = reference.run(given)
        names = [port.name.replace("present", "past_key_values") for port in model.outputs[1:]]
        assert_close(model.run(feeds), logits + [reference.caches[name] for name in names])


def test_neither_names_nor_order_pair_the_caches():
    source = onnx.load(find("whisper"))
    ports = [port.name for port in (*source.graph.input, *source.graph.output)]
    names = {
        name: f"t{number}"
        for name, number in zip(ports, RANDOM.permutation(len(ports)), strict=True)
    }
    rename(source, names).graph.input.sort(key=lambda port: port.name)
    carried = fuse_mlir.compile(source, carry="auto", stop_after="linalg").report()["carried"]
    originals = {new: old for old, new in names.items()}
    pairs = [
        (originals[each["output"]], originals[each["input"]])
        for each in carried
        if "output" in each
    ]
    assert len(pairs) == 8
    assert all(output.replace("present", "past_key_values") == past for output, past in pairs)
