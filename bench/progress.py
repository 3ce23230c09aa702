"""Shows how far a race is, and keeps what installers and exporters print out of the way."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

STDOUT, STDERR = 1, 2


def format_duration(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


class Progress:
    """A line for each finished row. On a terminal, the last line says what is running."""

    def __init__(self, rows: int, screen: TextIO) -> None:
        self.rows, self.screen, self.done = rows, screen, 0
        self.start = time.monotonic()

    def _prefix(self) -> str:
        return f"[{self.done}/{self.rows}, {format_duration(time.monotonic() - self.start)}]"

    def status(self, row: str, step: str) -> None:
        text = f"{row}: {step}"
        if self.screen.isatty():
            line = f"{self._prefix()} {text}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=self.screen, flush=True)
        # It also heads that step's part of the log.
        print(f"== {text}", flush=True)

    def finish_row(self, text: str) -> None:
        self.done += 1
        erase = "\r\x1b[K" if self.screen.isatty() else ""
        print(f"{erase}{self._prefix()} {text}", file=self.screen, flush=True)


@contextmanager
def logging_to(path: Path) -> Iterator[TextIO]:
    """Sends there all that this process and its children print. It gives the former stderr."""

    def redirect(out: int, err: int) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(out, STDOUT)
        os.dup2(err, STDERR)

    with (
        path.open("a") as log,
        os.fdopen(os.dup(STDOUT), "w") as out,
        os.fdopen(os.dup(STDERR), "w") as screen,
    ):
        redirect(log.fileno(), log.fileno())
        try:
            yield screen
        finally:
            redirect(out.fileno(), screen.fileno())
