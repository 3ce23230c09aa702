"""ONNX Runtime GenAI, which appends to its caches in place."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai

from bench.decoding.engines import Start, Step, Tokens


def load(path: Path, threads: int) -> Start:
    config = genai.Config(str(path.parent))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = genai.Model(config)

    def start(batch: int, positions: int) -> Step:
        parameters = genai.GeneratorParams(model)
        # At its least length it never ends a text.
        limits = {"min_length": positions + 1, "max_length": positions + 1}
        parameters.set_search_options(batch_size=batch, do_sample=False, **limits)
        generator = genai.Generator(model, parameters)

        def step(ids: Tokens) -> Tokens:
            # It feeds itself the tokens that it chose.
            if ids.shape[1] > 1:
                generator.append_tokens(ids.astype(np.int32))
            generator.generate_next_token()
            return np.array(generator.get_next_tokens()).reshape(batch, 1)

        return step

    return start
