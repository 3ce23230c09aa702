"""Runs the checks in a process of their own."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from cases.random_graphs.case import Fault

HANG_SECONDS = 120
CRASH, HANG = Fault("crashed"), Fault(f"took more than {HANG_SECONDS} s")

# After a crash, a new process starts from one that has the imports behind it.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _watch_parent() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _watched(check: Callable[..., Fault | None], *arguments: Any) -> Fault | None:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        return check(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    """Checks graphs in another process, so that a crash is one more failure."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, _CONTEXT, _watch_parent)

    def run(self, check: Callable[..., Fault | None], *arguments: Any) -> Fault | None:
        start = time.monotonic()
        try:
            return self._pool.submit(_watched, check, *arguments).result()
        except BrokenProcessPool:
            self._pool = ProcessPoolExecutor(1, _CONTEXT, _watch_parent)
            return CRASH if time.monotonic() - start < HANG_SECONDS else HANG

    def close(self) -> None:
        self._pool.shutdown()
