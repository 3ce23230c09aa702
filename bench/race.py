"""Starts a row's peers, compares their outputs, and times them in turns."""

from __future__ import annotations

import math
import statistics
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench import peers
from bench.accuracy import SLACK, Reference, WrongOutputError, with_bf16_products
from bench.batching import Batch, real_results
from bench.limits import find_limit
from bench.peers import CONTROLS, DEFAULT_RIVALS, REFERENCE, RIVALS
from bench.process import Peer, PeerError, TimeLimitError, summarize, without_folders
from bench.rows import Options, Problem, Row
from cases.graph import Array, run_onnxruntime

TIME_LIMIT = 600.0
# A reference that is not timed takes the texts with the least padding.
QUICKEST_BATCHING = {"batching": {"sizes": [4], "is_sorted": True}}


@dataclass
class Result:
    """One peer on one row: its median in each round, or why it has none."""

    seconds: list[float] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds) if self.seconds else math.inf


@dataclass(frozen=True)
class Pace:
    rounds: int
    # The length of a turn.
    seconds: float
    # A peer whose turns in a row have taken this long takes no more.
    budget: float = math.inf
    time_limit: float = TIME_LIMIT
    # Is told what starts.
    status: Callable[[str], None] = field(default=lambda text: None)


@contextmanager
def failing_into(*results: Result) -> Iterator[None]:
    """Whatever goes wrong in the block costs only these cells."""
    try:
        yield
    except Exception as error:  # Hubs, exporters and engines have no common base.
        message = str(error)
        if not isinstance(error, PeerError | WrongOutputError):
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}"
        if isinstance(error, subprocess.CalledProcessError):
            print(error.output or "")
            message = f"it cannot be set up: {error.output or 'see the log'}"
        for result in results:
            result.seconds, result.error = [], summarize(without_folders(message))


def read_outputs(folder: Path, peer: str, result: Result) -> list[Array]:
    return [
        np.fromfile(folder / f"{peer}-{index}.bin", dtype).reshape(shape)
        for index, (dtype, shape) in enumerate(result.facts["outputs"])
    ]


def make_reference(problem: Problem, options: Options, outputs: list[Array]) -> Reference:
    """`outputs` are those of the reference peer, which has no bf16."""
    feeds = dict(problem.feeds)

    def run(model: Any) -> list[Array]:
        results = run_onnxruntime(model, feeds)
        if "batching" not in options:
            return results
        return real_results([Batch(np.arange(len(results[0])), feeds)], [results])

    if problem.unquantized:
        return Reference(outputs, run(problem.unquantized))
    if options.get("precision") == "bf16" and all(a.dtype == np.float32 for a in outputs):
        return Reference(run(with_bf16_products(problem.model)), outputs)
    return Reference(outputs)


def start(peer: Peer, cache: Path) -> Any:
    """The peer's facts. A compiler's overrun is remembered, so that it is waited for only once."""
    if peer.name not in peers.COMPILERS:
        return peer.receive()
    overrun = cache.with_suffix(".overrun")
    if overrun.exists() and peer.time_limit <= float(overrun.read_text()):
        peer.close()
        raise TimeLimitError(float(overrun.read_text()))
    try:
        facts = peer.receive()
    except TimeLimitError:
        overrun.parent.mkdir(parents=True, exist_ok=True)
        overrun.write_text(str(peer.time_limit))
        raise
    overrun.unlink(missing_ok=True)
    return facts


def turns(running: Iterable[Peer], pace: Pace, failed: Callable[[Peer], object]) -> Iterator[Peer]:
    """The peer whose turn it is, until each has had its rounds, used its budget or failed."""
    spent = dict.fromkeys(running, 0.0)
    order = list(spent)
    for index in range(pace.rounds):
        pace.status(f"round {index + 1} of {pace.rounds}")
        # So that no peer always follows the same other.
        order.reverse()
        for peer in order:
            if spent[peer] < pace.budget and not failed(peer):
                began = time.monotonic()
                yield peer
                spent[peer] += time.monotonic() - began


def race(
    row: Row,
    options: Options,
    pace: Pace,
    variants: dict[str, Options] | None = None,
    *,
    rivals: Sequence[str] = DEFAULT_RIVALS,
    limit: bool = False,
) -> dict[str, Result]:
    """With `variants`, Fuse races itself under those options. With `limit`, it gets a `Limit`.

    The reference always runs once, to check the others. It is timed only as one of `rivals`.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
        timed = dict(variants or {"fuse": {}})
        results = {name: Result() for name in timed}
        pace.status("preparing the model")
        with failing_into(*results.values()):
            problem = row(folder)
            np.savez(folder / "feeds.npz", allow_pickle=False, **problem.feeds)
            digest = peers.model_digest(problem.model)
        if any(result.error for result in results.values()):
            return results

        options = options | problem.options
        for name in () if variants else rivals:
            if name in RIVALS and RIVALS[name].takes(problem, options):
                timed[name] = problem.rival_options
            elif name in problem.controls:
                timed[name] = CONTROLS[name]
        entries = {REFERENCE: QUICKEST_BATCHING if "batching" in options else {}} | timed
        results = {name: Result() for name in entries}
        running, reference = list[Peer](), None
        for name, changes in entries.items():
            pace.status(f"starting {name}")
            with failing_into(result := results[name]):
                cache = peers.cache_for(name, digest, problem, options)
                command = peers.command(name, problem, options | changes, folder, cache)
                peer = Peer(name, command, peers.variables(name, options), folder, pace.time_limit)
                result.facts = start(stack.enter_context(closing(peer)), cache)
                outputs = read_outputs(folder, name, result)
                if name == REFERENCE:
                    reference = make_reference(problem, options, outputs)
                if reference:
                    result.facts |= reference.judge(outputs, 1 if variants else SLACK)
                else:
                    result.facts["unchecked"] = True
                if name in timed:
                    running.append(peer)

        for peer in turns(running, pace, lambda peer: results[peer.name].error):
            with failing_into(result := results[peer.name]):
                result.seconds.append(peer.measure(pace.seconds))
        if limit and not results["fuse"].error:
            pace.status("measuring the limit")
            with failing_into():
                facts = results["fuse"].facts
                facts["limit"] = asdict(find_limit(problem, options, facts))
        return {name: r for name, r in results.items() if name in timed or r.error}
