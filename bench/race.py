"""Starts a row's peers, compares their outputs, and times them in turns."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.accuracy import Reference, WrongOutputError, with_bf16_products
from bench.rows import Problem, Row
from cases.graph import Array, run_onnxruntime

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = "onnxruntime"

Options = dict[str, Any]


class PeerError(Exception):
    pass


@dataclass
class Result:
    """One peer on one row: its median in each round, or why it has none."""

    seconds: list[float] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


def program(name: str) -> Path:
    """A program of `bench/CMakeLists.txt`, from the build that Fuse's library is in."""
    library = Path(os.environ.get("FUSE_LIBRARY") or ROOT / "build/lib/libFuse.so")
    return library.parents[1] / "bin" / name


class Peer:
    """A process that follows `bench.worker`. It is stopped between turns, as idle pools spin."""

    def __init__(self, name: str, command: list[str], folder: Path) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        paths = os.pathsep.join([str(ROOT / "python"), str(ROOT)])
        # NumPy's own pool would only get in the way.
        environment = {**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
            )

    def receive(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            status = self.process.wait()
            raise PeerError(self.log.read_text().strip() or f"it ended with status {status}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def measure(self, seconds: float) -> float:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{seconds}\n".encode())
        return float(self.receive())

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def read_outputs(folder: Path, peer: str, result: Result) -> list[Array]:
    return [
        np.fromfile(folder / f"{peer}-{index}.bin", dtype).reshape(shape)
        for index, (dtype, shape) in enumerate(result.facts["outputs"])
    ]


def make_reference(problem: Problem, options: Options, outputs: list[Array]) -> Reference:
    """`outputs` are those of the reference peer, which has no bf16."""
    feeds = dict(problem.feeds)
    if problem.unquantized:
        return Reference(outputs, run_onnxruntime(problem.unquantized, feeds))
    if options.get("precision") == "bf16" and all(a.dtype == np.float32 for a in outputs):
        rounded = run_onnxruntime(with_bf16_products(problem.model), feeds)
        return Reference(rounded, outputs)
    return Reference(outputs)


def list_commands(
    problem: Problem, folder: Path, options: Options, variants: dict[str, Options] | None
) -> dict[str, list[str]]:
    worker = [sys.executable, "-m", "bench.worker"]
    peers: dict[str, Options] = {REFERENCE: {}, **(variants or {"fuse": {}})}
    commands = {
        peer: [*worker, peer, str(problem.model), str(folder), json.dumps(options | changes)]
        for peer, changes in peers.items()
    }
    if problem.dense and not variants:
        arguments = [program("fuse-bench-onednn"), folder, *problem.dense, options["threads"]]
        commands["onednn"] = list(map(str, arguments))
    return commands


def race(
    row: Row,
    options: Options,
    rounds: int,
    seconds: float,
    variants: dict[str, Options] | None = None,
) -> dict[str, Result]:
    """With `variants`, Fuse races itself under those options, and the reference is not timed."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
        problem = row(folder)
        np.savez(folder / "feeds.npz", allow_pickle=False, **problem.feeds)

        results: dict[str, Result] = {}
        peers: list[Peer] = []
        for name, command in list_commands(problem, folder, options, variants).items():
            result = results[name] = Result()
            try:
                peer = stack.enter_context(closing(Peer(name, command, folder)))
                result.facts = peer.receive()
                if results[REFERENCE].error:
                    raise PeerError(f"without {REFERENCE}, its outputs cannot be checked")
                outputs = read_outputs(folder, name, result)
                if name == REFERENCE:
                    reference = make_reference(problem, options, outputs)
                result.facts |= reference.judge(outputs)
                if not variants or name in variants:
                    peers.append(peer)
            except (PeerError, WrongOutputError, OSError) as error:
                result.error = str(error)

        for _ in range(rounds):
            # So that no peer always follows the same other.
            peers.reverse()
            for peer in list(peers):
                try:
                    results[peer.name].seconds.append(peer.measure(seconds))
                except PeerError as error:
                    results[peer.name] = Result(error=str(error))
                    peers.remove(peer)
        return results
