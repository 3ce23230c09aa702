"""One peer in a process of its own. `python -m bench.worker PEER MODEL FOLDER OPTIONS_JSON`

Every peer, in any language, speaks the same lines of JSON. It runs once on the folder's inputs,
writes the bytes of each output to `PEER-INDEX.bin`, and prints an object whose `outputs` lists
their types and shapes. Then for each number of seconds that it reads, it calls the model for that
long and prints the median time of a call.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Call = Callable[[], list[NDArray[Any]]]
Facts = dict[str, Any]


def peak_bytes() -> int:
    """Unlike `getrusage`, this leaves out the parent's memory."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def load_fuse(path: str, feeds: Feeds, options: dict[str, Any]) -> tuple[Call, Facts]:
    import fuse_mlir

    if not options.pop("dynamic"):
        options["shapes"] = {name: array.shape for name, array in feeds.items()}
    start = time.perf_counter()
    try:
        model = fuse_mlir.compile(path, **options)
    except fuse_mlir.Error as error:
        raise SystemExit(str(error)) from None
    facts: Facts = {"compile_seconds": time.perf_counter() - start, "peak_bytes": peak_bytes()}
    report = model.report()
    facts["weights_bytes"] = report["weights_bytes"]
    facts["backends"] = [kernel["backend"] for kernel in report["kernels"]]
    facts["flops"] = sum(
        record["flops"]
        for kernel, record in zip(report["kernels"], model.profile(feeds), strict=True)
        if kernel["kind"] in ("dense", "matmul", "attention", "conv")
    )
    return lambda: model.run(feeds), facts


def load_onnxruntime(path: str, feeds: Feeds, options: dict[str, Any]) -> tuple[Call, Facts]:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options["threads"]
    settings.log_severity_level = 3
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    facts = {
        "compile_seconds": time.perf_counter() - start,
        "peak_bytes": peak_bytes(),
        "version": onnxruntime.__version__,
    }
    return lambda: session.run(None, feeds), facts


def median_seconds(call: Call, seconds: float) -> float:
    # Untimed, since another peer has had the caches and the cores.
    call()
    times = [time.perf_counter()]
    while len(times) < 3 or times[-1] - times[0] < seconds:
        call()
        times.append(time.perf_counter())
    return float(statistics.median(np.diff(times)))


def main(peer: str, model: str, folder: str, options: str) -> None:
    load = {"fuse": load_fuse, "onnxruntime": load_onnxruntime}[peer.partition("-")[0]]
    call, facts = load(model, dict(np.load(Path(folder, "feeds.npz"))), json.loads(options))
    facts["outputs"] = []
    for index, output in enumerate(call()):
        output.tofile(Path(folder, f"{peer}-{index}.bin"))
        facts["outputs"].append([output.dtype.name, output.shape])
    print(json.dumps(facts), flush=True)
    for line in sys.stdin:
        print(median_seconds(call, float(line)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
