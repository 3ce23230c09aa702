"""ONNX Runtime on the file that Fuse gets, with its caches fed back."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnxruntime

from bench.decoding.engines import Start
from cases.generation import FedBack, head_depth


def open_session(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


def load(path: Path, threads: int) -> Start:
    session, depth = open_session(path, threads), head_depth(path)
    return lambda batch, positions: FedBack(session, depth=depth).next_tokens
