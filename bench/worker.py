"""One peer in a process of its own. `python -m bench.worker RUNNER PEER FOLDER JOB_JSON`

Every peer, in any language, speaks the same lines of JSON. It runs once on the folder's inputs,
writes the bytes of each output to `PEER-INDEX.bin`, and prints an object whose `outputs` lists
their types and shapes. Then for each number of seconds that it reads, it calls the model for that
long and prints the median time of a call.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from bench.runners import Call, Job


def median_seconds(call: Call, seconds: float) -> float:
    # Untimed, since another peer has had the caches and the cores.
    call()
    times = [time.perf_counter()]
    while len(times) < 3 or times[-1] - times[0] < seconds:
        call()
        times.append(time.perf_counter())
    return float(statistics.median(np.diff(times)))


def main(runner: str, peer: str, folder: str, description: str) -> None:
    # Whatever a library prints goes to the log.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    fields = json.loads(description)
    for name in ("model", "cache", "unquantized"):
        fields[name] = fields[name] and Path(fields[name])
    job = Job(feeds=dict(np.load(Path(folder, "feeds.npz"))), **fields)
    call, facts = importlib.import_module(f"bench.runners.{runner}").load(job)
    facts["outputs"] = []
    for index, output in enumerate(map(np.asarray, call())):
        output.tofile(Path(folder, f"{peer}-{index}.bin"))
        facts["outputs"].append([output.dtype.name, output.shape])
    print(json.dumps(facts), file=replies)
    for line in sys.stdin:
        print(median_seconds(call, float(line)), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
