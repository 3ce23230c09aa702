"""Streams a chat model's reply, and prints its speed.

The folder holds `model.onnx`, `tokenizer.json` and a chat template, as optimum's exporter and the
builder of ONNX Runtime GenAI leave it.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

import fuse_mlir


def chat_prompt(folder: Path, config: dict[str, Any], message: str) -> str:
    template = config.get("chat_template") or (folder / "chat_template.jinja").read_text("utf-8")
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    return jinja.from_string(template).render(
        config, messages=[{"role": "user", "content": message}], add_generation_prompt=True
    )


def generate(model: fuse_mlir.Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest token after the prompt, and after each such token."""
    state, ids = model.start(), np.array([prompt])
    while True:
        total = state.length + ids.shape[1]
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(state.length, total)[None],
        }
        logits = state.run({port.name: feeds[port.name] for port in state.inputs})[0]
        ids = logits.argmax(2)
        yield ids.item()


def reply(folder: Path, message: str, most_tokens: int) -> None:
    config = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    prompt = tokenizer.encode(chat_prompt(folder, config, message), add_special_tokens=False).ids
    end = tokenizer.get_vocab()[config["eos_token"]]
    model = fuse_mlir.compile(folder / "model.onnx", carry="auto", slices={"logits": np.s_[:, -1:]})

    stream, times = tokenizer.decode_stream(prompt), [time.perf_counter()]
    for token in islice(generate(model, list(prompt)), most_tokens):
        times.append(time.perf_counter())
        if token == end:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()
    prefill, *steps = np.diff(times)
    print(f"prompt: {len(prompt)} tokens, {len(prompt) / prefill:.0f} a second", file=sys.stderr)
    if steps:
        rate = len(steps) / sum(steps)
        print(f"reply: {len(steps) + 1} tokens, {rate:.0f} a second", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("message")
    parser.add_argument("--tokens", type=int, default=256, help="the longest reply")
    args = parser.parse_args()
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        reply(args.folder, args.message, args.tokens)
    except (OSError, fuse_mlir.Error) as error:
        sys.exit(f"{parser.prog}: {error}")
