"""Greedy generation with a decoder whose ports are named as optimum's, GenAI's or `export.py`'s.

`FedBack` drives anything with ONNX Runtime's interface, and `Carried` a state of Fuse.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import fuse_mlir

Array = NDArray[Any]


def head_depth(path: Path) -> int | None:
    """GenAI's files leave it open, but their rotary tables have a column for each pair."""
    graph = onnx.load(path, load_external_data=False).graph
    return next((2 * x.dims[1] for x in graph.initializer if x.name == "cos_cache"), None)


def encoder_inputs(names: Collection[str]) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """For Whisper's or T5's encoder, then for each step of its decoder, and its first tokens."""
    rng = np.random.default_rng(0)
    if "input_features" in names:
        # Transcribe English, without timestamps.
        start = np.array([[50258, 50259, 50359, 50363]])
        return {"input_features": rng.standard_normal((1, 80, 3000), np.float32)}, {}, start
    ids = rng.integers(100, 30000, (1, 64))
    mask, start = np.ones_like(ids), np.zeros((1, 1), np.int64)
    return {"input_ids": ids, "attention_mask": mask}, {"encoder_attention_mask": mask}, start


def compile_decoder(path: Path, **options: Any) -> fuse_mlir.Model:
    return fuse_mlir.compile(path, carry="auto", slices={"logits": np.s_[:, -1:]}, **options)


class Conversation(ABC):
    """Makes the inputs that follow from the tokens so far. `fixed` are the same in every step."""

    def __init__(self, names: Collection[str], fixed: Mapping[str, Array]) -> None:
        self.names, self.fixed = set(names), fixed
        self.mask: Array | None = None

    @abstractmethod
    def run(self, feeds: dict[str, Array]) -> Array:
        """The logits."""

    def feed(self, ids: Array, mask: Array | None = None) -> Array:
        """The logits after `ids`. `mask` is 0 at padding."""
        mask = np.ones_like(ids) if mask is None else mask
        has_past = self.mask is not None
        self.mask = mask if self.mask is None else np.concatenate([self.mask, mask], 1)
        feeds = {"input_ids": ids, "attention_mask": self.mask, **self.fixed}
        if "position_ids" in self.names:
            feeds["position_ids"] = (self.mask.cumsum(1) - 1).clip(0)[:, -ids.shape[1] :]
        if "use_cache_branch" in self.names:
            feeds["use_cache_branch"] = np.array([has_past])
        return self.run({name: x for name, x in feeds.items() if name in self.names})

    def next_tokens(self, ids: Array, mask: Array | None = None) -> Array:
        return np.asarray(self.feed(ids, mask)[:, -1:].argmax(-1))

    def generate(self, ids: Array, count: int, mask: Array | None = None) -> Array:
        tokens = [self.next_tokens(ids, mask)]
        while len(tokens) < count:
            tokens.append(self.next_tokens(tokens[-1]))
        return np.concatenate(tokens, 1)


class FedBack(Conversation):
    """`depth` is that of a head, for a file that leaves it open."""

    def __init__(
        self, session: Any, fixed: Mapping[str, Array] | None = None, depth: int | None = None
    ) -> None:
        super().__init__([port.name for port in session.get_inputs()], fixed or {})
        self.session, self.depth = session, depth
        self.pasts = [port for port in session.get_inputs() if port.name.startswith("past")]
        self.outputs = ["logits", *(f"present.{x.name.partition('.')[2]}" for x in self.pasts)]
        self.caches: dict[str, Array] = {}
        self.latest_feeds: dict[str, Array] = {}

    def run(self, feeds: dict[str, Array]) -> Array:
        is_first = not self.caches
        for port in self.pasts if is_first else ():
            _, heads, _, depth = port.shape
            shape = (len(feeds["input_ids"]), heads, 0, self.depth or depth)
            self.caches[port.name] = np.zeros(shape, np.float32)
        self.latest_feeds = feeds | self.caches
        logits, *presents = self.session.run(self.outputs, self.latest_feeds)
        for name, present in zip(self.caches, presents, strict=True):
            # A merged decoder computes the encoder's keys and values only in its first step.
            if is_first or ".encoder." not in name:
                self.caches[name] = present
        return np.asarray(logits)


class Carried(Conversation):
    def __init__(self, model: fuse_mlir.Model, fixed: Mapping[str, Array] | None = None) -> None:
        self.state = model.start()
        super().__init__([port.name for port in self.state.inputs], fixed or {})

    def run(self, feeds: dict[str, Array]) -> Array:
        return self.state.run(feeds)[0]

    def truncate(self, length: int) -> None:
        assert self.mask is not None
        self.state.truncate(length)
        self.mask = self.mask[:, :length]
