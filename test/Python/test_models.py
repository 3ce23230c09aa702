"""Tiny exports of each architecture compile once, fuse, and agree with ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import fuse_mlir
from cases.architectures import find_unfused, memory_growth, outline, threads_agree
from cases.check import assert_close
from cases.feeds import random_feeds
from cases.graph import run_onnxruntime
from cases.programs import SANITIZED

EXPORTS = {path.stem: path for path in sorted(Path(__file__).parents[2].glob("cases/tiny/*.onnx"))}
ODD = {"batch": 3, "length": 37, "past": 5, "height": 37, "width": 29}
SIZES = [
    ODD,
    {"batch": 1, "length": 1, "past": 0, "height": 8, "width": 9},
    {"batch": 2, "length": 1, "past": 197, "height": 32, "width": 32},
    {"batch": 1, "length": 203, "past": 0, "height": 61, "width": 8},
]


@cache
def compiled(name):
    return fuse_mlir.compile(EXPORTS[name])


@pytest.fixture(scope="module", autouse=True)
def compile_side_by_side(request):
    """Most of a compilation is LLVM's, on one thread. An error comes again in its own test."""
    selected = (item for item in request.session.items if item.module is request.module)
    names = {item.callspec.params.get("name") for item in selected if hasattr(item, "callspec")}
    with ThreadPoolExecutor(2) as pool:
        for name in sorted(names - {None}):
            pool.submit(compiled, name)


def test_both_exporters_have_every_architecture():
    families = ["bert", "distilbert", "roberta", "mpnet", "gpt2", "gpt2-past", "llama"]
    families += ["llama-past", "t5", "whisper", "vit", "segformer", "resnet"]
    for exporter in ("dynamo", "torchscript"):
        assert {f"{family}.{exporter}" for family in families} <= EXPORTS.keys()


def expected(name, feeds):
    if name != "llama-past.dynamo23":
        return run_onnxruntime(EXPORTS[name], feeds)
    # ONNX Runtime's RotaryEmbedding does not broadcast this export's angles over a batch.
    rows = [{key: x[[i]] for key, x in feeds.items()} for i in range(len(feeds["input_ids"]))]
    results = [run_onnxruntime(EXPORTS[name], row) for row in rows]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


@pytest.mark.parametrize("name", EXPORTS)
def test_agrees_with_onnxruntime(name):
    model = compiled(name)
    for sizes in SIZES:
        feeds = random_feeds(model.inputs, **sizes)
        assert_close(model.run(feeds), expected(name, feeds))


@pytest.mark.parametrize("name", EXPORTS)
def test_takes_empty_inputs(name):
    """ONNX Runtime refuses most of these, at a Reshape."""
    model = compiled(name)
    assert all(len(x) == 0 for x in model.run(random_feeds(model.inputs, **ODD | {"batch": 0})))
    if "length" in model.inputs[0].shape:
        feeds = random_feeds(model.inputs, **ODD | {"length": 0})
        first, *presents = model.run(feeds)
        assert first.shape[:2] == (ODD["batch"], 0)
        assert_close(presents, [x for key, x in feeds.items() if key.startswith("past")])


@pytest.mark.parametrize("name", EXPORTS)
def test_fuses_as_with_fixed_shapes(name):
    model = compiled(name)
    shapes = {key: x.shape for key, x in random_feeds(model.inputs, **ODD).items()}
    fixed = fuse_mlir.compile(EXPORTS[name], shapes=shapes, stop_after="linalg").report()
    for report in (model.report(), fixed):
        assert find_unfused(EXPORTS[name], report) == []
        assert report["missed"] == []
    assert outline(model.report()) == outline(fixed)


@pytest.mark.parametrize("family", ["attention", "epilogue", "rms_norm"])
def test_the_check_sees_what_did_not_fuse(family):
    path = EXPORTS["llama.dynamo"]
    assert find_unfused(
        path, fuse_mlir.compile(path, disable=[family], stop_after="linalg").report()
    )


@pytest.mark.parametrize("name", ["bert.dynamo", "gpt2.torchscript", "roberta.dynamo"])
def test_a_sequence_past_the_positions_is_an_error(name):
    model = compiled(name)
    with pytest.raises(fuse_mlir.Error, match="211"):
        model.run(random_feeds(model.inputs, batch=1, length=212))


@pytest.mark.skipif(SANITIZED, reason="ASan holds freed memory back")
def test_memory_is_flat_over_many_shapes():
    assert memory_growth(EXPORTS["bert.dynamo"], calls=1000, batch=8, length=96) < 2 << 20


def test_four_threads_get_what_one_gets():
    assert threads_agree(compiled("bert.dynamo"), calls=200, batch=8, length=96)
