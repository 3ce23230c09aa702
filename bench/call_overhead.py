"""What a session's call costs beside its kernels. `python -m bench.call_overhead`

The model is a decoder's caches and nothing else: it appends a row to each of its inputs.
"""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import onnxruntime

import fuse_mlir
from cases.graph import Array, Graph

CALLS = 200


def caches(count: int) -> Graph:
    g = Graph()
    row = g.input("row", g.normal(1, 1, 1, 4))
    pasts = [g.input(f"past{i}", g.normal(1, 1, 1, 4), [1, 1, "past", 4]) for i in range(count)]
    return g.returns(*(g.Concat(past, row, axis=2) for past in pasts))


def fastest_microseconds(session: Any, calls: list[dict[str, Array]]) -> float:
    times = []
    for feeds in calls:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


def main() -> None:
    print("| Inputs and outputs | ONNX Runtime, µs | Fuse, new shapes | Fuse, known shapes |")
    print("|--:|--:|--:|--:|")
    for count in 1, 15, 60:
        g = caches(count)
        pasts = (np.zeros((1, 1, length, 4), np.float32) for length in range(1, CALLS))
        calls = [{**dict.fromkeys(g.feeds, past), "row": g.feeds["row"]} for past in pasts]
        data = g.model().SerializeToString()
        theirs, ours = onnxruntime.InferenceSession(data), fuse_mlir.InferenceSession(data)
        times = [fastest_microseconds(session, calls) for session in (theirs, ours, ours)]
        print(f"| {2 * count + 1} |", *(f"{each:.0f} |" for each in times))


if __name__ == "__main__":
    main()
