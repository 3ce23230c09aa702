"""A peer's process, from the side of the race."""

from __future__ import annotations

import json
import os
import re
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MESSAGE_LINES, MESSAGE_COLUMNS = 6, 300
TRACEBACK = "Traceback (most recent call last):"


class PeerError(Exception):
    pass


class TimeLimitError(PeerError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"it gave no result within the time limit of {seconds:g} s")


def summarize(log: str) -> str:
    """A compiler's first error, or else the log's end, without Python's stack frames."""
    lines = [line[:MESSAGE_COLUMNS] for line in log.strip().splitlines()]
    if TRACEBACK in lines:
        lines = [line for line in lines[lines.index(TRACEBACK) + 1 :] if line[:1].strip()]
    first = next((index for index, line in enumerate(lines) if "error: " in line), len(lines))
    start = min(first, max(len(lines) - MESSAGE_LINES, 0))
    return "\n".join(lines[start : start + MESSAGE_LINES])


def without_folders(log: str) -> str:
    """Errors are published, and where the files lay says nothing."""
    return re.sub(r"(?<![\w.:/])(/[\w.+@-]+)+/", "", log)


def program(name: str) -> Path:
    """A program of `bench/CMakeLists.txt`, from the build that Fuse's library is in."""
    library = Path(os.environ.get("FUSE_LIBRARY") or ROOT / "build/lib/libFuse.so")
    return library.parents[1] / "bin" / name


class Peer:
    """A process that follows `bench.worker`. It is stopped between turns, as idle pools spin."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        variables: Mapping[str, str],
        folder: Path,
        time_limit: float,
    ) -> None:
        self.name, self.log, self.time_limit = name, folder / f"{name}.log", time_limit
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(ROOT)]),
            # So that a peer that is killed leaves nothing behind.
            "TMPDIR": str(folder),
            **variables,
        }
        pipe = subprocess.PIPE
        with self.log.open("w") as log:
            # In a group with the compilers that it starts, which signals then reach too.
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env=environment, process_group=0
            )

    def signal(self, number: int) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, number)

    def receive(self) -> Any:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], self.time_limit)[0]:
            self.signal(signal.SIGKILL)
            raise TimeLimitError(self.time_limit)
        line = self.process.stdout.readline()
        if not line:
            status = self.process.wait()
            message = summarize(without_folders(self.log.read_text(errors="replace")))
            raise PeerError(message or f"it ended with status {status}")
        self.signal(signal.SIGSTOP)
        return json.loads(line)

    def ask(self, request: object) -> Any:
        assert self.process.stdin
        self.signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        return self.receive()

    def measure(self, seconds: float) -> float:
        return float(self.ask(seconds))

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            pipe.close()
