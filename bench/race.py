"""Starts a row's peers, compares their outputs, and times them in turns."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench import peers
from bench.accuracy import RIVALS_SLACK, Reference, WrongOutputError, with_bf16_products
from bench.limits import find_limit
from bench.peers import DEFAULT_RIVALS, REFERENCE, RIVALS
from bench.process import Peer, PeerError, TimeLimitError
from bench.rows import Options, Problem, Row
from cases.graph import Array, run_onnxruntime

TIME_LIMIT = 600.0


@dataclass
class Result:
    """One peer on one row: its median in each round, or why it has none."""

    seconds: list[float] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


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


def start(peer: Peer, cache: Path) -> Any:
    """The peer's facts. A rival's overrun is remembered, so that it is waited for only once."""
    if peer.name in DEFAULT_RIVALS or peer.name not in RIVALS:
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


def take_turns(
    running: Iterable[Peer], results: dict[str, Result], rounds: int, seconds: float
) -> None:
    order = list(running)
    for _ in range(rounds):
        # So that no peer always follows the same other.
        order.reverse()
        for peer in list(order):
            try:
                results[peer.name].seconds.append(peer.measure(seconds))
            except PeerError as error:
                results[peer.name] = Result(error=str(error))
                order.remove(peer)


def race(
    row: Row,
    options: Options,
    rounds: int,
    seconds: float,
    variants: dict[str, Options] | None = None,
    *,
    rivals: Sequence[str] = DEFAULT_RIVALS,
    time_limit: float = TIME_LIMIT,
    limit: bool = False,
) -> dict[str, Result]:
    """With `variants`, Fuse races itself under those options, and the reference is not timed.

    With `limit`, Fuse's facts get the row's `Limit`.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
        problem = row(folder)
        options = options | problem.options
        np.savez(folder / "feeds.npz", allow_pickle=False, **problem.feeds)
        digest = peers.model_digest(problem.model)
        entries: dict[str, Options] = {REFERENCE: {}, **(variants or {"fuse": {}})}
        if not variants:
            entries |= {name: {} for name in rivals if RIVALS[name].takes(problem, options)}

        results: dict[str, Result] = {}
        running: list[Peer] = []
        for name, changes in entries.items():
            result = results[name] = Result()
            try:
                if results[REFERENCE].error:
                    raise PeerError(f"without {REFERENCE}, its outputs cannot be checked")
                cache = peers.cache_for(name, digest, problem, options)
                command = peers.command(name, problem, options | changes, folder, cache)
                peer = Peer(name, command, peers.variables(name, options), folder, time_limit)
                result.facts = start(stack.enter_context(closing(peer)), cache)
                outputs = read_outputs(folder, name, result)
                if name == REFERENCE:
                    reference = make_reference(problem, options, outputs)
                result.facts |= reference.judge(outputs, RIVALS_SLACK if name in RIVALS else 1)
                if not variants or name in variants:
                    running.append(peer)
            except (PeerError, WrongOutputError, OSError) as error:
                result.error = str(error)

        take_turns(running, results, rounds, seconds)
        if limit and not results["fuse"].error:
            facts = results["fuse"].facts
            facts["limit"] = asdict(find_limit(problem, options, facts))
        return results
