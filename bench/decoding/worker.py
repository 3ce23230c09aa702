"""One engine in a process of its own. `python -m bench.decoding.worker ENGINE ARGUMENTS_JSON`

It prints a line once the engine has loaded. Then for each line of JSON with a batch, a context and
a number of steps, it reads a prompt, generates, and prints a `Turn`.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import TypedDict

import numpy as np

from bench.decoding.engines import Start

# Any vocabulary has these, and none of them is special.
FIRST_WORD, LAST_WORD = 100, 30000
# A prompt repeats a phrase, so that a trained model has a sure next token for engines to agree on.
PHRASE = 23


class Turn(TypedDict):
    prefill_seconds: float
    # The median.
    step_seconds: float
    tokens: list[int]
    resident_bytes: int


def take_turn(start: Start, batch: int, context: int, steps: int) -> Turn:
    phrases = np.random.default_rng(0).integers(FIRST_WORD, LAST_WORD, (batch, PHRASE))
    ids = np.ascontiguousarray(phrases[:, np.arange(context) % PHRASE])
    step = start(batch, context + steps + 1)
    times, tokens = [time.perf_counter()], []
    for _ in range(steps + 1):
        ids = step(ids)
        times.append(time.perf_counter())
        tokens.append(int(ids[0, 0]))
    prefill, *rest = np.diff(times).tolist()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "prefill_seconds": prefill,
        "step_seconds": statistics.median(rest),
        "tokens": tokens,
        "resident_bytes": pages * os.sysconf("SC_PAGESIZE"),
    }


def main(engine: str, arguments: str) -> None:
    # Whatever a library prints goes to the log.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    path, *rest = json.loads(arguments)
    start = importlib.import_module(f"bench.decoding.engines.{engine}").load(Path(path), *rest)
    take_turn(start, batch=1, context=8, steps=2)
    print("{}", file=replies)
    for line in sys.stdin:
        print(json.dumps(take_turn(start, **json.loads(line))), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
