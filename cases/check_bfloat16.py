"""Checks what `precision=bf16` does to a published model's sentence embeddings."""

from __future__ import annotations

import numpy as np

from cases.graph import Array, run_onnxruntime
from cases.models import MODELS
from cases.retarget import compile_as

LEAST_COSINE = 0.999


def embed(states: Array, mask: Array) -> Array:
    """The mean over each sentence's tokens, at length 1."""
    sums = (states.astype(np.float64) * mask[..., None]).sum(1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def check_bfloat16(name: str) -> bool:
    """The option only acts on some CPUs, so this takes the code of one of them."""
    model = MODELS[name.removesuffix("-bf16")]
    compiled, tiled = compile_as("znver4", model.path(), "precision=bf16")
    feeds = model.tokenize()
    ours, theirs = (
        embed(outputs[0], feeds["attention_mask"])
        for outputs in (compiled.run(feeds), run_onnxruntime(model.path(), feeds))
    )
    cosine = (ours * theirs).sum(1).min()
    is_close = "xbf16>" in tiled and bool(cosine >= LEAST_COSINE)
    print(
        f"{name:22} least cosine to f32 {cosine:.6f}  {'ok' if is_close else 'FAILED'}", flush=True
    )
    return is_close
