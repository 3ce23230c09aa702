"""Runs the checks in a process of their own."""

from __future__ import annotations

import faulthandler
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from cases.random_graphs.generate import Offload, find_fault, generate

HANG_SECONDS = 120


def _check(seed: int, patterns: int, offload: Offload) -> str | None:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        return find_fault(generate(seed, patterns), offload)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    """Checks graphs in another process, so that a crash is one more failure."""

    def __init__(self, offload: Offload) -> None:
        self._offload = offload
        self._pool: ProcessPoolExecutor | None = None

    def check(self, seed: int, patterns: int) -> str | None:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_check, seed, patterns, self._offload).result()
        except BrokenProcessPool:
            self._pool = None
            return "crashed or hung"
