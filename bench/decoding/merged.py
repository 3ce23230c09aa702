"""Races Whisper-tiny and t5-small against ONNX Runtime, from the input to the last token."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import onnx

import fuse_mlir
from bench.decoding.engines.ort import open_session
from bench.process import Peer
from cases.decoders import encoder_and_decoder
from cases.generation import Array, Carried, FedBack, compile_decoder, encoder_inputs

ENGINES = ("fuse", "onnxruntime")
HIDDEN = "last_hidden_state"


def needed_outputs(decoder: Path) -> list[str]:
    """Those that ONNX Runtime is asked for. Whisper's file also returns probabilities."""
    names = (port.name for port in onnx.load(decoder, load_external_data=False).graph.output)
    return [name for name in names if name == "logits" or name.startswith("present.")]


def load(engine: str, name: str) -> Callable[[int], tuple[float, float, Array]]:
    """A function of the number of tokens. It gives the encoder's and decoder's seconds too."""
    paths, threads = encoder_and_decoder(name), len(os.sched_getaffinity(0))
    if engine == "fuse":
        encoder = fuse_mlir.InferenceSession(paths[0], threads=threads, outputs=[HIDDEN])
        model = compile_decoder(paths[1], threads=threads, outputs=needed_outputs(paths[1]))
    else:
        encoder, session = (open_session(path, threads) for path in paths)
    feeds, fixed, start = encoder_inputs({port.name for port in encoder.get_inputs()})

    def generate(count: int) -> tuple[float, float, Array]:
        began = time.perf_counter()
        (fixed["encoder_hidden_states"],) = encoder.run([HIDDEN], feeds)
        encoded = time.perf_counter()
        decoder = Carried(model, fixed) if engine == "fuse" else FedBack(session, fixed)
        tokens = decoder.generate(start, count)
        return encoded - began, time.perf_counter() - encoded, tokens

    return generate


def serve(engine: str, name: str) -> None:
    generate = load(engine, name)
    generate(2)
    print("{}", flush=True)
    for line in sys.stdin:
        *seconds, tokens = generate(int(line))
        print(json.dumps([*seconds, tokens.tolist()]), flush=True)


def race(name: str, tokens: int, rounds: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
        peers = []
        for engine in ENGINES:
            command = [sys.executable, "-m", "bench.decoding.merged", "--serve", engine, name]
            peer = Peer(engine, command, {"OPENBLAS_NUM_THREADS": "1"}, folder, 600)
            peers.append(stack.enter_context(closing(peer)))
            peer.receive()
        turns = [[peer.ask(tokens) for peer in peers] for _ in range(rounds)]
    if any(ours[2] != theirs[2] for ours, theirs in turns):
        sys.exit(f"{name}: the engines generate different tokens")
    cells = [
        f"{1e3 * statistics.median(turn[engine][part] for turn in turns):.0f}"
        for engine in range(len(ENGINES))
        for part in (0, 1)
    ]
    speedup = statistics.median(sum(theirs[:2]) / sum(ours[:2]) for ours, theirs in turns)
    print(f"| {name} | {' | '.join(cells)} | {speedup:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.decoding.merged", description=__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=7, help="turns of each engine")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(*args.serve)
    if min(args.tokens, args.rounds) < 1:
        parser.error("--tokens and --rounds must be at least 1")
    print("| Model | Fuse: encoder ms | Decoder ms | ORT: encoder ms | Decoder ms | Speedup |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in ("whisper", "t5"):
        race(name, args.tokens, args.rounds)


if __name__ == "__main__":
    main()
