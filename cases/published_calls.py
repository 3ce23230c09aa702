"""Calls of a published file, found from the names of its inputs, with ONNX Runtime's results."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cases.feeds import random_tokens
from cases.generation import FedBack, head_depth
from cases.graph import Array, open_onnxruntime

# Sizes that exports leave open. Whisper's weights fix its two.
SIZES = {"num_channels": 3, "feature_size": 80, "encoder_sequence_length": 3000}
# The batch, the tokens, an image's height and width, and the samples of a sound.
SHAPES = ((2, 13, 70, 85, 4003), (1, 29, 45, 30, 1000))
# piper's noise, its speed, and the noise of its durations.
NO_NOISE = np.array([0, 1, 0], np.float32)


def _feeds(ports: list[Any], seed: int, shape: tuple[int, ...]) -> dict[str, Array]:
    batch, length, height, width, samples = shape
    rng = np.random.default_rng(seed)
    sizes = SIZES | {"batch_size": batch, "height": height, "width": width}
    sizes["sequence_length"] = samples
    known = random_tokens(rng, batch, length)
    lengths = known["attention_mask"].sum(1)
    known |= {"input": known["input_ids"], "input_lengths": lengths, "scales": NO_NOISE}

    def noise(port: Any) -> Array:
        return rng.standard_normal([sizes.get(size, size) for size in port.shape], np.float32)

    return {port.name: known[port.name] if port.name in known else noise(port) for port in ports}


def _steps(path: Path, session: Any) -> Iterator[dict[str, Array]]:
    """A prompt, and two more tokens on the caches that ONNX Runtime returns."""
    rng, batch, source = np.random.default_rng(0), 2, 19
    mask = (np.arange(source) < [[source], [11]]).astype(np.int64)
    fixed: dict[str, Array] = {"encoder_attention_mask": mask}
    for port in session.get_inputs():
        if port.name == "encoder_hidden_states":
            fixed[port.name] = rng.standard_normal((batch, source, port.shape[-1]), np.float32)
    conversation = FedBack(session, fixed, head_depth(path))
    for length in (4, 1, 1):
        conversation.feed(rng.integers(3, 50, (batch, length)))
        yield conversation.latest_feeds


def calls(path: Path) -> Iterator[tuple[dict[str, Array], list[Array]]]:
    session = open_onnxruntime(path)
    ports = session.get_inputs()
    if any(port.name.startswith("past") for port in ports):
        every = _steps(path, session)
    else:
        every = (_feeds(ports, seed, shape) for seed, shape in enumerate(SHAPES))
    for feeds in every:
        yield feeds, session.run(None, feeds)
