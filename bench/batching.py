"""Makes batches of texts, as a library on top of an engine would. It needs only NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.runners import Feeds

Array = NDArray[Any]
MASK = "attention_mask"


@dataclass(frozen=True)
class Batch:
    # The indices of its texts.
    texts: Array
    feeds: Feeds


@dataclass(frozen=True)
class Batching:
    # A peer tries each, and keeps its fastest.
    sizes: Sequence[int]
    # What every batch is padded to. Without it, that is the batch's longest text.
    length: int | None = None
    is_sorted: bool = False

    def split(self, feeds: Feeds, size: int) -> list[Batch]:
        """`feeds` have a row for each text, with the padding on the right."""
        lengths = feeds[MASK].sum(1)
        order = np.argsort(lengths, kind="stable") if self.is_sorted else np.arange(len(lengths))
        batches = []
        for texts in np.split(order, range(size, len(order), size)):
            longest = lengths[texts].max()
            padding = ((0, 0), (0, (self.length or longest) - longest))
            padded = {name: np.pad(x[texts, :longest], padding) for name, x in feeds.items()}
            batches.append(Batch(texts, padded))
        return batches


def real_results(batches: Sequence[Batch], outputs: Sequence[Sequence[Array]]) -> list[Array]:
    """Each output for the texts in their first order, and of their tokens only the real ones."""
    by_text = {}
    for batch, results in zip(batches, outputs, strict=True):
        for row, text in enumerate(batch.texts):
            length = batch.feeds[MASK][row].sum()
            by_text[text] = [y[row, :length] if y.ndim == 3 else y[row] for y in results]
    in_order = (by_text[text] for text in sorted(by_text))
    return [np.concatenate(parts) for parts in zip(*in_order, strict=True)]
