"""The rows that generate text, on the engines of `bench.decoding`. One conversation gives two."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from bench import ct2_files
from bench.decoding.__main__ import ENGINES
from bench.decoding.files import DECODERS
from bench.environments import installed_version, python_with
from bench.generation_limits import decoding_limit, prefill_limit, whisper_limit
from bench.limits import weight_bytes
from bench.peers import REFERENCE, RIVAL_TITLES
from bench.process import Peer
from bench.race import Pace, Result, failing_into, turns
from bench.rows import Options
from cases.decoders import encoder_and_decoder
from cases.generation import encoder_inputs

DECODER, WHISPER = "smollm2", "openai/whisper-tiny"
STEPS, WHISPER_TOKENS = 32, 64
CONTEXTS = (128, 2048)
PHASES = {"prefill": "prefill_seconds", "decode": "step_seconds"}
# CTranslate2 would stop at this token, so it may not choose it, and is compared only up to there.
END_OF_TEXT = 50257
Rows = dict[str, dict[str, Result]]


@dataclass(frozen=True)
class Conversation:
    precision: str
    context: int

    def row(self, phase: str) -> str:
        suffix = "" if self.precision == "f32" else f"-{self.precision}"
        return f"{DECODER}{suffix}_{phase}{self.context}"


CONVERSATIONS = [Conversation(each, context) for each in ("f32", "4bit") for context in CONTEXTS]
WHISPER_ROW = "whisper-tiny"
ROWS = [*(each.row(phase) for each in CONVERSATIONS for phase in PHASES), WHISPER_ROW]


def start_engines(
    stack: ExitStack, commands: Mapping[str, Callable[[Path], list[str]]], pace: Pace
) -> tuple[list[Peer], dict[str, Result]]:
    """Those that started, and for each engine its error. A command is made from a folder."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
    running, results = [], {name: Result() for name in commands}
    for name, make in commands.items():
        pace.status(f"starting {name}")
        with failing_into(results[name]):
            command = make(folder)
            peer = Peer(name, command, {"OPENBLAS_NUM_THREADS": "1"}, folder, pace.time_limit)
            stack.enter_context(closing(peer)).receive()
            if name != "fuse":
                package = (name in ENGINES and ENGINES[name].package) or name
                results[name].facts["version"] = installed_version(Path(command[0]), package)
            running.append(peer)
    return running, results


def converse(
    running: Sequence[Peer], started: Mapping[str, Result], request: object, pace: Pace
) -> dict[str, list[Any]]:
    """Each engine's replies. One that fails is marked in `started`, and has none."""
    replies: dict[str, list[Any]] = {name: [] for name in started}
    for peer in turns(running, pace, lambda peer: started[peer.name].error):
        with failing_into(started[peer.name]):
            replies[peer.name].append(peer.ask(request))
    return {name: [] if started[name].error else own for name, own in replies.items()}


def judge_tokens(
    results: Mapping[str, Result], tokens: Mapping[str, Sequence[int]], must_agree: bool
) -> None:
    for name, own in tokens.items():
        if expected := tokens.get(REFERENCE):
            same = sum(a == b for a, b in zip(own, expected, strict=False))
            results[name].facts["same_tokens"] = [same, len(own)]
            results[name].facts["further"] = must_agree and same < len(own)
        else:
            results[name].facts["unchecked"] = True


def peer_of(engine: str) -> str | None:
    """An engine is a peer, or a setting of one such as `llama.cpp-flash`."""
    names = (engine, engine.partition("-")[0])
    return "fuse" if engine == "fuse" else next((x for x in names if x in RIVAL_TITLES), None)


def fastest_settings(results: Mapping[str, Result]) -> dict[str, Result]:
    settings: dict[str, list[str]] = {}
    for engine in results:
        settings.setdefault(peer_of(engine) or engine, []).append(engine)
    fastest = {peer: min(own, key=lambda x: results[x].median) for peer, own in settings.items()}
    return {
        peer: replace(results[engine], facts=results[engine].facts | {"setting": engine})
        for peer, engine in fastest.items()
    }


def race_decoder(
    conversations: Sequence[Conversation], options: Options, pace: Pace, rivals: Sequence[str]
) -> Rows:
    """The conversations have one precision, so each engine loads once."""
    decoder, precision, rows = DECODERS[DECODER], conversations[0].precision, Rows()

    def command(engine: str, folder: Path) -> list[str]:
        return ENGINES[engine].command(decoder, precision, options["threads"])

    engines = [name for name in ENGINES if peer_of(name) in ("fuse", REFERENCE, *rivals)]
    with ExitStack() as stack:
        running, started = start_engines(stack, {x: partial(command, x) for x in engines}, pace)
        for each in conversations:
            request = {"batch": 1, "context": each.context, "steps": STEPS}
            replies = converse(running, started, request, pace)
            tokens = {name: own[0]["tokens"] for name, own in replies.items() if own}
            for phase, key in PHASES.items():
                results = {
                    name: Result([x[key] for x in replies[name]], dict(result.facts), result.error)
                    for name, result in started.items()
                }
                # Rounded weights differ, and at a long context the model is unsure of its phrase.
                judge_tokens(results, tokens, precision == "f32" and each.context == CONTEXTS[0])
                rows[each.row(phase)] = fastest_settings(results)
    with failing_into():
        config = json.loads((decoder.checkpoint() / "config.json").read_text())
        size = weight_bytes(onnx.load(decoder.onnx(precision), load_external_data=False).graph)
        arithmetic = "f32" if precision == "f32" else "int8"
        for each in conversations:
            for phase, limit in (("prefill", prefill_limit), ("decode", decoding_limit)):
                found = limit(options, config, arithmetic, size, each.context)
                rows[each.row(phase)]["fuse"].facts["limit"] = asdict(found)
    return rows


def whisper_command(engine: str, options: Options, folder: Path) -> list[str]:
    if engine != "ctranslate2":
        # So that the download is no part of the engine's time limit.
        encoder_and_decoder("whisper")
        return [sys.executable, "-m", "bench.decoding.merged", "--serve", engine, "whisper"]
    feeds, _, prompt = encoder_inputs({"input_features"})
    np.savez(inputs := folder / "inputs.npz", features=feeds["input_features"], prompt=prompt)
    arguments = [ct2_files.converted(WHISPER), inputs, options["threads"], END_OF_TEXT]
    return list(map(str, [python_with(engine), "-m", "bench.ct2_whisper", *arguments]))


def race_whisper(options: Options, pace: Pace, rivals: Sequence[str]) -> Rows:
    engines = ["fuse", REFERENCE, *({"ctranslate2"} & set(rivals))]
    with ExitStack() as stack:
        commands = {name: partial(whisper_command, name, options) for name in engines}
        running, results = start_engines(stack, commands, pace)
        replies = converse(running, results, WHISPER_TOKENS, pace)
    tokens = {name: own[0][2][0] for name, own in replies.items() if own}
    if END_OF_TEXT in tokens.get(REFERENCE, ()) and "ctranslate2" in tokens:
        del tokens["ctranslate2"][tokens[REFERENCE].index(END_OF_TEXT) :]
    judge_tokens(results, tokens, must_agree=True)
    for name, own in replies.items():
        results[name].seconds = [encoder + decoder for encoder, decoder, _ in own]
        results[name].facts["encoder_seconds"] = [reply[0] for reply in own]
    with failing_into():
        config = json.loads(Path(hf_hub_download(WHISPER, "config.json")).read_text())
        results["fuse"].facts["limit"] = asdict(whisper_limit(options, config, WHISPER_TOKENS))
    return {WHISPER_ROW: results}


def heats(names: Sequence[str]) -> list[tuple[list[str], Callable[..., Rows]]]:
    """Those of these rows that are raced together, and a function that races them."""
    found: list[tuple[list[str], Callable[..., Rows]]] = []
    for precision in dict.fromkeys(each.precision for each in CONVERSATIONS):
        wanted = {
            each.row(phase): each
            for each in CONVERSATIONS
            for phase in PHASES
            if each.precision == precision and each.row(phase) in names
        }
        if wanted:
            conversations = list(dict.fromkeys(wanted.values()))
            found.append((list(wanted), partial(race_decoder, conversations)))
    if WHISPER_ROW in names:
        found.append(([WHISPER_ROW], race_whisper))
    return found
