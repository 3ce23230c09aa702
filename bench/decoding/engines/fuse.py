"""Fuse, with carried caches and the logits of the last position."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import fuse_mlir
from bench.decoding.engines import Start
from cases.generation import Carried


def compile_decoder(path: Path, threads: int) -> fuse_mlir.Model:
    return fuse_mlir.compile(path, threads=threads, carry="auto", slices={"logits": np.s_[:, -1:]})


def load(path: Path, threads: int) -> Start:
    model = compile_decoder(path, threads)
    return lambda batch, positions: Carried(model).next_tokens
