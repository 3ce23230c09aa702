"""llama.cpp, built for this CPU. As a program, it quantizes a GGUF file to Q4_0."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

import llama_cpp as llama
import numpy as np

from bench.decoding.engines import Start, Step, Tokens

MAX_POSITIONS = 2304


def load(path: Path, threads: int, flash_attention: bool) -> Start:
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(os.fsencode(path), llama.llama_model_default_params())
    words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    parameters = llama.llama_context_default_params()
    parameters.n_ctx = parameters.n_batch = MAX_POSITIONS
    parameters.n_threads = parameters.n_threads_batch = threads
    parameters.flash_attn_type = int(flash_attention)
    context = llama.llama_init_from_model(model, parameters)

    def step(ids: Tokens) -> Tokens:
        row = ids[0].astype(np.int32)
        tokens = row.ctypes.data_as(ctypes.POINTER(llama.llama_token))
        if status := llama.llama_decode(context, llama.llama_batch_get_one(tokens, len(row))):
            raise RuntimeError(f"llama_decode gave status {status}")
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (1, 1, words))
        return np.asarray(logits.argmax(-1))

    def start(batch: int, positions: int) -> Step:
        if batch != 1 or positions > MAX_POSITIONS:
            raise ValueError(f"it is set up for one conversation of {MAX_POSITIONS} positions")
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        return step

    return start


if __name__ == "__main__":
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
    sys.exit(llama.llama_model_quantize(*map(os.fsencode, sys.argv[1:]), ctypes.byref(settings)))
