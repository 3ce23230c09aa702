"""Fuse or ONNX Runtime, for one row after another. `python -m bench.operators.worker PEER ...`

For a line with a model's path, it loads that and the inputs beside it, runs once, and saves the
outputs there. For a line with a number of seconds, it answers as `bench.worker` does.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import fuse_mlir
from bench.runners import Call
from bench.worker import median_seconds


def load(peer: str, model: Path, threads: int) -> Call:
    feeds = dict(np.load(model.with_name("feeds.npz")))
    if peer == "fuse":
        compiled = fuse_mlir.compile(model, threads=threads)
        return lambda: compiled.run(feeds)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def main(peer: str, threads: str) -> None:
    onnxruntime.disable_telemetry_events()
    for request in map(json.loads, sys.stdin):
        if isinstance(request, str):
            call = load(peer, Path(request), int(threads))
            np.savez(Path(request).with_name(f"{peer}.npz"), *call())
            print("null", flush=True)
        else:
            print(median_seconds(call, request), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
