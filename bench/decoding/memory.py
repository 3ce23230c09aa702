"""The peak memory of a program that loads a compiled decoder on 4 bits, and generates."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.decoding.files import DECODERS
from bench.process import ROOT
from cases.deploy import build_program
from cases.generation import compile_decoder

STEPS, TOKEN = 32, 1000
# A child inherits its parent's peak, so a small process starts each.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)
"""
# It takes a folder, and then what examples/generate.c does.
GENERATE = """
import sys, numpy as np, fuse_mlir
state, ids = fuse_mlir.load(sys.argv[1]).start(), np.array([sys.argv[3:]], np.int64)
for _ in range(int(sys.argv[2])):
    mask = np.ones((1, state.length + ids.size), np.int64)
    ids = state.run({"input_ids": ids, "attention_mask": mask})[0].argmax(2)
"""


def measure_peak(command: list[str | Path], context: int) -> int:
    arguments = [*command, str(STEPS), *[str(TOKEN)] * context]
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, *arguments]))


def cache_bytes(model: Path, positions: int) -> int:
    sizes = json.loads(model.with_name("genai_config.json").read_text())["model"]["decoder"]
    numbers = 2 * sizes["num_hidden_layers"] * sizes["num_key_value_heads"] * sizes["head_size"]
    return int(4 * numbers * positions)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.decoding.memory", description=__doc__)
    parser.add_argument("--model", choices=DECODERS, default="smollm2")
    path = DECODERS[parser.parse_args().model].onnx("4bit")
    size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    print("| Prompt | File, MB | Caches | C program | Over file and caches | Python |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="fuse-bench-") as temporary:
        folder = Path(temporary)
        compile_decoder(path).save(folder, name="llm")
        program = build_program(ROOT / "examples" / "generate.c", folder, "-lllm")
        for context in (128, 2048):
            caches = cache_bytes(path, context + STEPS)
            in_c = measure_peak([program, folder / "llm.weights"], context)
            in_python = measure_peak([sys.executable, "-c", GENERATE, folder], context)
            print(
                f"| {context} | {size / 1e6:.0f} | {caches / 1e6:.0f} | {in_c / 1e6:.0f} "
                f"| {in_c / (size + caches):.2f} | {in_python / 1e6:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
