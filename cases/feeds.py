"""Random inputs for the exports of `export.py`, found from the names of their ports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import fuse_mlir
from cases.graph import Array

# Every vocabulary has these. Id 1 is padding in RoBERTa and MPNet, which count positions by it.
FIRST_WORD, WORDS, PADDING = 3, 50, 1


def random_tokens(
    rng: np.random.Generator, batch: int, length: int, past: int = 0
) -> dict[str, Array]:
    """Every row but the first ends in padding."""
    total = length + past
    ends = rng.integers(total // 2, total + 1, batch).clip(1)
    ends[:1] = total
    mask = np.arange(total) < ends[:, None]
    words = rng.integers(FIRST_WORD, FIRST_WORD + WORDS, (batch, length))
    return {
        "input_ids": np.where(mask[:, past:], words, PADDING),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(words),
    }


def random_feeds(ports: Sequence[fuse_mlir.Port], seed: int = 0, **sizes: int) -> dict[str, Array]:
    """`sizes` has each named dimension."""
    rng = np.random.default_rng(seed)
    batch, length, past = (sizes.get(name, 0) for name in ("batch", "length", "past"))
    has_past = any(port.name.startswith("past") for port in ports)
    tokens = random_tokens(rng, batch, length, past * has_past)

    def noise(port: fuse_mlir.Port) -> Array:
        shape = [size if isinstance(size, int) else sizes[str(size)] for size in port.shape]
        return rng.standard_normal(shape, np.float32)

    return {port.name: tokens[port.name] if port.name in tokens else noise(port) for port in ports}
