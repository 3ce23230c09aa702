"""Fuse, with carried caches and the logits of the last position."""

from __future__ import annotations

from pathlib import Path

from bench.decoding.engines import Start
from cases.generation import Carried, compile_decoder


def load(path: Path, threads: int) -> Start:
    model = compile_decoder(path, threads=threads)
    return lambda batch, positions: Carried(model).next_tokens
