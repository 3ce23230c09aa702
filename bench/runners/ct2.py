"""CTranslate2's encoder, which drops padding. Pooling and a classifier's last layer are NumPy's."""

from __future__ import annotations

from typing import Any

import ctranslate2
import numpy as np

from bench.batching import MASK
from bench.runners import Bind, Call, Facts, Feeds, Job, compiling


def load(job: Job) -> tuple[Bind, Facts]:
    facts: Facts = {"version": ctranslate2.__version__}
    with compiling(facts):
        encoder = ctranslate2.Encoder(
            str(job.model),
            compute_type="int8" if job.unquantized else "float32",
            intra_threads=job.options["threads"],
        )
    if job.unquantized:
        facts["note"] = "it quantizes the model itself"
    classifier = dict(np.load(job.model / "classifier.npz")) if job.encoder == "score" else {}

    def bind(feeds: Feeds) -> Call:
        lengths = feeds[MASK].sum(1)
        # It takes texts without their padding.
        ids, types = (
            [row[:length].tolist() for row, length in zip(feeds[name], lengths, strict=True)]
            for name in ("input_ids", "token_type_ids")
        )
        weights = (feeds[MASK] / lengths[:, None])[:, None, : lengths.max()].astype(np.float32)

        def call() -> list[Any]:
            output = encoder.forward_batch(ids, token_type_ids=types)
            if classifier:
                pooled = np.asarray(output.pooler_output)
                return [pooled @ classifier["weight"].T + classifier["bias"]]
            tokens = np.asarray(output.last_hidden_state)
            return [(weights @ tokens)[:, 0] if job.encoder == "mean" else tokens]

        return call

    return bind, facts
