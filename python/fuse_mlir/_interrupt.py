"""Lets Ctrl-C end a compilation.

Python handles a signal only between bytecodes of the main thread. So another thread makes the long
call into C, and the main thread waits for it.
"""

from __future__ import annotations

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from fuse_mlir._library import library

T = TypeVar("T")

_THREAD_NAME = "fuse_mlir.compile"


def interruptibly(function: Callable[[], T]) -> T:
    """Returns `function()`. What a signal raises comes at once, and stops the compiler soon."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    stop, watch = ctypes.c_int(), library().fuseWatchInterrupt
    outcome: Future[T] = Future()

    def work() -> None:
        watch(stop)
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name=_THREAD_NAME, daemon=True)
    try:
        thread.start()
        # A signal that another thread receives does not end a wait. Nor can this be a `join`,
        # which takes the thread for finished once it is interrupted.
        while not outcome.done():
            wait([outcome], 0.1)
        thread.join()
    finally:
        stop.value = 1
    return outcome.result()


@atexit.register
def _wait_for_compilers() -> None:
    """Exiting destroys LLVM's globals, unless Ctrl-C has gone unhandled and kills the process."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for thread in threading.enumerate():
            if thread.name == _THREAD_NAME:
                thread.join()
