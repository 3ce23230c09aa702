"""Races Fuse's prefill and decoding against ONNX Runtime, GenAI and llama.cpp."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from bench.decoding.files import DECODERS, Decoder
from bench.decoding.worker import Turn
from bench.environments import python_with
from bench.limits import measure_rate
from bench.process import Peer, PeerError

FUSE = "fuse"
PRECISIONS = ("f32", "4bit")
TIME_LIMIT = 900.0
# The turns of each engine at each context.
Turns = dict[tuple[str, int], list[Turn]]


@dataclass(frozen=True)
class Engine:
    module: str
    file: Callable[[Decoder, str], Path]
    # The package of PyPI that it is, if this environment does not have it.
    package: str | None = None
    settings: Sequence[object] = ()

    def command(self, decoder: Decoder, precision: str, threads: int) -> list[str]:
        python = python_with(self.package) if self.package else sys.executable
        arguments = json.dumps([str(self.file(decoder, precision)), threads, *self.settings])
        return [str(python), "-m", "bench.decoding.worker", self.module, arguments]


ENGINES = {
    FUSE: Engine("fuse", Decoder.onnx),
    "onnxruntime": Engine("ort", Decoder.onnx),
    "genai": Engine("genai", Decoder.genai, "onnxruntime-genai"),
    "llama.cpp": Engine("llama", Decoder.gguf, "llama-cpp-python", [False]),
    "llama.cpp-flash": Engine("llama", Decoder.gguf, "llama-cpp-python", [True]),
}


def take_turns(commands: dict[str, list[str]], args: argparse.Namespace) -> Turns:
    turns: Turns = defaultdict(list)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuse-bench-")))
        peers = []
        for name, command in commands.items():
            peer = Peer(name, command, {"OPENBLAS_NUM_THREADS": "1"}, folder, TIME_LIMIT)
            peers.append(stack.enter_context(closing(peer)))
            peer.receive()
        for context in args.contexts:
            for _ in range(args.rounds):
                # So that no engine always follows the same other.
                peers.reverse()
                for peer in peers:
                    request = {"batch": args.batch, "context": context, "steps": args.steps}
                    turns[peer.name, context].append(peer.ask(request))
    return turns


def tokens_a_second(turns: Turns, name: str, args: argparse.Namespace) -> list[float]:
    """Prefill at each context, then decoding at each."""
    prefill, decoding = [], []
    for context in args.contexts:
        own = turns[name, context]
        prefill.append(context / statistics.median(turn["prefill_seconds"] for turn in own))
        decoding.append(1 / statistics.median(turn["step_seconds"] for turn in own))
    return [args.batch * rate for rate in prefill + decoding]


def print_table(title: str, turns: Turns, args: argparse.Namespace) -> None:
    columns = [f"{phase} {context}" for phase in ("Prefill", "Decode") for context in args.contexts]
    print(f"\n| {title} | {' | '.join(columns)} | MB | Tokens as Fuse's |")
    print("|---" + "|--:" * (len(columns) + 2) + "|")
    rates = {name: tokens_a_second(turns, name, args) for name in args.engines}
    for name, own in rates.items():
        # At a long context the model is no longer sure of the phrase.
        tokens, fuses = (turns[each, args.contexts[0]][0]["tokens"] for each in (name, FUSE))
        same = sum(a == b for a, b in zip(tokens, fuses, strict=True))
        last = turns[name, args.contexts[-1]][-1]
        cells = [f"{rate:.{1 if rate < 100 else 0}f}" for rate in own]
        cells += [f"{last['resident_bytes'] / 1e6:.0f}", f"{same} of {len(tokens)}"]
        print(f"| {name} | {' | '.join(cells)} |")
    ours = rates.pop(FUSE)
    if rates:
        ratios = [own / max(peers) for own, *peers in zip(ours, *rates.values(), strict=True)]
        print(f"| Fuse over the fastest | {' | '.join(f'{x:.2f}' for x in ratios)} | | |")
        half, mean = len(args.contexts), statistics.geometric_mean
        print(f"\nMeans: prefill {mean(ratios[:half]):.2f}, decoding {mean(ratios[half:]):.2f}.")


def print_share_of_limit(path: Path, step_seconds: float, threads: int) -> None:
    size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    rate = measure_rate("native", threads, "memory", str(size))
    print(
        f"At the first context, a step of Fuse reads the file's {size / 1e6:.0f} MB at "
        f"{size / step_seconds / rate:.0%} of memory's {rate / 1e9:.0f} GB/s.",
        flush=True,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.decoding", description=__doc__)
    parser.add_argument("--model", choices=DECODERS, default="smollm2")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--contexts", nargs="+", type=int, default=[128, 2048])
    parser.add_argument("--batch", type=int, default=1, help="conversations; not for llama.cpp")
    parser.add_argument("--steps", type=int, default=32, help="tokens after each prompt")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each engine")
    parser.add_argument("--apart", action="store_true", help="hold one engine in memory at a time")
    args = parser.parse_args()
    if min(args.batch, args.steps, args.rounds) < 1 or min(args.contexts) < 2:
        parser.error("--batch, --steps and --rounds must be at least 1, and a context at least 2")
    args.engines = list(dict.fromkeys([FUSE, *args.engines]))
    return args


def main() -> None:
    args = parse_arguments()
    decoder, threads = DECODERS[args.model], len(os.sched_getaffinity(0))
    for precision in args.precisions:
        commands = {x: ENGINES[x].command(decoder, precision, threads) for x in args.engines}
        turns: Turns = {}
        for group in [{x: commands[x]} for x in commands] if args.apart else [commands]:
            turns |= take_turns(group, args)
        print_table(f"{args.model}, {precision}", turns, args)
        steps = (turn["step_seconds"] for turn in turns[FUSE, args.contexts[0]])
        print_share_of_limit(decoder.onnx(precision), statistics.median(steps), threads)


if __name__ == "__main__":
    try:
        main()
    except PeerError as error:
        sys.exit(f"an engine failed: {error}")
