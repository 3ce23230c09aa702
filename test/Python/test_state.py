"""Decoders whose caches a state carries, against ONNX Runtime with the caches fed back."""

import copy
import functools
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from decoders import TINY, WORDS, FedBack, grouped_decoder

import fuse_mlir
from cases.check import assert_close
from cases.deploy import build_program
from cases.programs import BIN

ROOT = Path(__file__).parents[2]
LLAMA = "llama-past.dynamo"
EXPORTS = [LLAMA, "llama-past.dynamo23", "gpt2-past.dynamo"]
RANDOM = np.random.default_rng(0)


@functools.cache
def load(name):
    source = grouped_decoder() if name == "grouped" else TINY / f"{name}.onnx"
    return source, fuse_mlir.compile(source, carry="auto", offload="none")


class Twins:
    """A state and its reference, which take the same steps."""

    def __init__(self, name, model=None, batch=2):
        source, compiled = load(name)
        self.state, self.reference = (model or compiled).start(), FedBack(source)
        self.mask = np.ones((batch, 0), np.int64)

    def feeds(self, count, mask=None):
        batch = len(self.mask)
        added = np.ones((batch, count), np.int64) if mask is None else np.array(mask)
        ids = RANDOM.integers(0, WORDS, (batch, count))
        return {"input_ids": ids, "attention_mask": np.hstack([self.mask, added])}

    def step(self, count=1, mask=None):
        feeds = self.feeds(count, mask)
        self.mask = feeds["attention_mask"]
        is_real = self.mask[:, -count:] == 1
        got, want = (each.run(feeds)[0][is_real] for each in (self.state, self.reference))
        assert_close([got], [want])
        assert self.state.length == self.mask.shape[1]

    def truncate(self, length):
        self.state.truncate(length)
        self.reference.truncate(length)
        self.mask = self.mask[:, :length]

    def reorder(self, rows):
        self.state.reorder(rows)
        self.reference.reorder(rows)
        self.mask = self.mask[rows]

    def contents(self):
        return [self.state.get(name).tobytes() for name in self.reference.shapes]


@pytest.mark.parametrize("name", [*EXPORTS, "grouped"])
def test_decoding_appends_in_place(name):
    # ONNX Runtime cannot run the RotaryEmbedding of that export on two rows.
    twins = Twins(name, batch=1 if name.endswith("23") else 2)
    for count in (5, 1, 1):
        twins.step(count)
    for port, cache in twins.reference.caches.items():
        assert_close([twins.state.get(port)], [cache])
    assert [port.name for port in twins.state.inputs] == ["input_ids", "attention_mask"]
    assert [port.name for port in twins.state.outputs] == ["logits"]

    report = load(name)[1].report()
    assert report["variants"] == 0
    assert [(each["kind"], each["axis"]) for each in report["carried"]] == [("appended", 2)] * 4
    assert all(
        each["output"] == each["input"].replace("past", "present") for each in report["carried"]
    )
    kinds = [kernel["kind"] for kernel in report["kernels"]]
    # Only the rotary tables are copied, before the first layer.
    assert kinds.count("attention") == 2 and "copy" not in kinds[kinds.index("dense") :]


@pytest.mark.parametrize("name", [LLAMA, "grouped"])
def test_a_step_moves_only_what_attention_reads(name):
    def count_bytes(past):
        twins = Twins(name, batch=1)
        twins.step(past)
        records = twins.state.profile(twins.feeds(1))
        pairs = zip(load(name)[1].report()["kernels"], records, strict=True)
        return sum(record["bytes"] for kernel, record in pairs if kernel["kind"] != "attention")

    # Masks take a few bytes for a position, and each cache at least 80.
    assert count_bytes(102) - count_bytes(2) < 100 * 80


@pytest.mark.parametrize("name", [LLAMA, "grouped"])
def test_caches_grow(name):
    twins = Twins(name, batch=1)
    for count in (3, 254, 1, 1, 1, 1):
        twins.step(count)


def test_left_padding():
    twins = Twins(LLAMA)
    twins.step(4, [[1, 1, 1, 1], [0, 0, 1, 1]])
    twins.step()
    twins.step(3)


def test_rows_that_are_padded_on_the_right_go_on_from_their_own_lengths():
    twins = Twins("grouped", batch=3)
    twins.step(4, [[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]])
    for _ in range(4):
        twins.step()


@pytest.mark.parametrize("name", [LLAMA, "grouped"])
def test_truncating_copying_and_reordering(name):
    twins = Twins(name, batch=3)
    twins.step(6)
    twins.truncate(4)
    twins.step()
    for rows in ([2, 0, 1], [1, 1, 0], [0, 2, 2, 1, 0], [4, 0, 0, 2, 1], [3]):
        twins.reorder(rows)
        twins.step()

    fork = copy.copy(twins)
    fork.state, fork.reference = twins.state.copy(), copy.copy(twins.reference)
    fork.reference.caches = dict(twins.reference.caches)
    for each in (twins, fork, fork, twins):
        each.step()

    twins.state.truncate(0)
    twins.reference.caches, twins.mask = {}, np.ones((2, 0), np.int64)
    twins.step(3)


@pytest.mark.parametrize("name", [LLAMA, "grouped"])
def test_failures_leave_the_state_as_it_was(name):
    twins = Twins(name)
    state = twins.state
    with pytest.raises(fuse_mlir.Error, match="no rows yet"):
        state.reorder([0])
    with pytest.raises(fuse_mlir.Error, match="out of range"):
        state.run({"input_ids": np.full((5, 3), 1000), "attention_mask": np.ones((5, 3), "l")})
    twins.step(3)
    before, feeds = twins.contents(), twins.feeds(1)
    for message, attempt in {
        "out of range": lambda: state.run(feeds | {"input_ids": np.full((2, 1), 1000)}),
        "has type": lambda: state.run(feeds | {"input_ids": np.zeros((2, 1), "f")}),
        "length is 3": lambda: state.run({name: array[:1] for name, array in feeds.items()}),
        "is missing": lambda: state.run({"input_ids": feeds["input_ids"]}),
        "is carried": lambda: state.run(twins.reference.feeds(feeds)),
        "no input 'x'": lambda: state.run(feeds | {"x": 0}),
        "length 3 to 4": lambda: state.truncate(4),
        "length 3 to -1": lambda: state.truncate(-1),
        "must be an integer": lambda: state.truncate(1.5),
        "not a row": lambda: state.reorder([0, 2]),
        "no carried tensor": lambda: state.set("input_ids", feeds["input_ids"]),
        "has shape": lambda: state.set("past.0.key", np.zeros(3, "f")),
    }.items():
        with pytest.raises(fuse_mlir.Error, match=message):
            attempt()
    assert twins.contents() == before
    twins.step()


@pytest.mark.parametrize("name", [LLAMA, "grouped"])
def test_a_plain_run_still_takes_and_gives_the_caches(name):
    twins = Twins(name)
    for count in (3, 1):
        feeds = twins.reference.feeds(twins.feeds(count))
        assert_close(load(name)[1].run(feeds), twins.reference.session.run(None, feeds))
        twins.step(count)
    twins.state = load(name)[1].start(twins.reference.caches)
    twins.step()


def test_threads():
    model = load(LLAMA)[1]

    def converse(seed):
        state, ids, tokens = model.start(), np.array([[seed, 7]]), []
        for total in range(2, 12):
            (logits,) = state.run({"input_ids": ids, "attention_mask": np.ones((1, total), "l")})
            ids = logits[:, -1:].argmax(2)
            tokens.append(ids.item())
        return tokens

    # The mask may be longer than the tokens so far, so these calls can come in any order.
    feeds = {"input_ids": np.array([[5]]), "attention_mask": np.ones((1, 300), "l")}
    shared, alone = model.start(), model.start()
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(converse, range(8))] == [*map(converse, range(8))]
        [*pool.map(shared.run, [feeds] * 299)]
    for _ in range(299):
        alone.run(feeds)
    assert_close(shared.run(feeds), alone.run(feeds))


def test_saved_and_pickled_models(tmp_path):
    model = load("grouped")[1]
    model.save(tmp_path)
    for other in (fuse_mlir.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert other.report()["carried"] == model.report()["carried"]
        twins = Twins("grouped", other)
        twins.step(3)
        twins.step()
    with pytest.raises(TypeError, match="pickle its model"):
        pickle.dumps(twins.state)


def test_the_c_example(tmp_path):
    source = TINY / f"{LLAMA}.onnx"
    flags = ["--name=llm", "--carry=auto", "--slice=logits[:,-1:]"]
    subprocess.run([BIN / "fuse-compile", source, "-o", tmp_path, *flags], check=True)
    program = build_program(ROOT / "examples" / "generate.c", tmp_path, "-lllm")
    arguments = [program, tmp_path / "llm.weights", "12"]
    printed = subprocess.check_output([*arguments, "4", "9", "30"], text=True)

    reference, ids, tokens = FedBack(source), np.array([[4, 9, 30]]), []
    for total in range(3, 15):
        (logits,) = reference.run({"input_ids": ids, "attention_mask": np.ones((1, total), "l")})
        ids = logits[:, -1:].argmax(2)
        tokens.append(str(ids.item()))
    assert printed.split() == tokens
    refusal = subprocess.run([*arguments, "1000"], capture_output=True, text=True, check=False)
    assert refusal.returncode == 1 and "out of range" in refusal.stderr
