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
from typing import TextIO

import numpy as np

from bench.batching import Array, Batching, real_results
from bench.runners import Bind, Call, Facts, Feeds, Job

# Beside a call of so many seconds, cold caches and sleeping threads count for nothing.
LONG_CALL = 0.2
# The same for what an engine sets up when it first meets a shape.
LONG_PASS = 1.0


def time_once(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_median(call: Call, seconds: float) -> float:
    times = [time.perf_counter()]
    while len(times) < 3 or times[-1] - times[0] < seconds:
        call()
        times.append(time.perf_counter())
    return float(statistics.median(np.diff(times)))


def median_seconds(call: Call, seconds: float) -> float:
    # Untimed, since another peer has had the caches and the cores.
    call()
    return warm_median(call, seconds)


def take_turn(call: Call, seconds: float) -> float:
    """As `median_seconds`, but a long call is made only once."""
    first = time_once(call)
    return first if first > max(LONG_CALL, seconds) else warm_median(call, seconds)


def run_batches(
    bind: Bind, feeds: Feeds, batching: Batching, size: int
) -> tuple[float, Call, list[Array]]:
    """The seconds of a pass over all the texts, a call that makes one, and its results."""
    batches = batching.split(feeds, size)
    calls = [bind(batch.feeds) for batch in batches]

    def call() -> list[Array]:
        for each in calls:
            each()
        return []

    start = time.perf_counter()
    # Copies, since an engine may use its outputs' memory again.
    outputs = [[np.asarray(y).copy() for y in each()] for each in calls]
    seconds = time.perf_counter() - start
    if len(batching.sizes) > 1 and seconds < LONG_PASS:
        seconds = time_once(call)
    return seconds, call, real_results(batches, outputs)


def first_run(bind: Bind, job: Job, facts: Facts) -> tuple[Call, list[Array]]:
    if "batching" not in job.options:
        call = bind(job.feeds)
        return call, [np.asarray(output) for output in call()]
    batching = Batching(**job.options["batching"])
    runs = {size: run_batches(bind, job.feeds, batching, size) for size in batching.sizes}
    best = min(runs, key=lambda size: runs[size][0])
    if len(runs) > 1:
        facts["batch_size"] = best
        facts["batch_size_seconds"] = {size: run[0] for size, run in runs.items()}
    return runs[best][1:]


def open_replies() -> TextIO:
    """The pipe to the race. From now on, whatever a library prints goes to the log."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return replies


def main(runner: str, peer: str, folder: str, description: str) -> None:
    replies, fields = open_replies(), json.loads(description)
    for name in ("model", "cache", "unquantized"):
        fields[name] = fields[name] and Path(fields[name])
    job = Job(feeds=dict(np.load(Path(folder, "feeds.npz"))), **fields)
    bind, facts = importlib.import_module(f"bench.runners.{runner}").load(job)
    call, outputs = first_run(bind, job, facts)
    facts["outputs"] = [[output.dtype.name, output.shape] for output in outputs]
    for index, output in enumerate(outputs):
        output.tofile(Path(folder, f"{peer}-{index}.bin"))
    print(json.dumps(facts), file=replies)
    for line in sys.stdin:
        print(take_turn(call, float(line)), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
