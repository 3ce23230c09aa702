"""The decoders that race, as a file for each engine and precision. Each is made on first use."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.environments import python_with
from bench.process import ROOT
from cases.decoders import genai_export, smollm2_checkpoint
from cases.models import export, made_once, torch_python


def _run_module(python: Path, *arguments: str | Path) -> None:
    subprocess.run([python, "-m", *arguments], check=True, cwd=ROOT)


def _convert(name: str, form: str, source: Callable[[], Path]) -> Path:
    command = ("bench.decoding.convert", form)
    return made_once(name, lambda out: _run_module(torch_python(), *command, source(), out))


@dataclass(frozen=True)
class Decoder:
    name: str
    checkpoint: Callable[[], Path]
    # The name of its ordinary export in the cache.
    exported: str

    def genai(self, precision: str) -> Path:
        return genai_export(self.name, self.checkpoint, "fp32" if precision == "f32" else "int4")

    def onnx(self, precision: str) -> Path:
        """PyTorch's export in f32, and GenAI's on 4 bits."""
        if precision != "f32":
            return self.genai(precision)
        return export(self.exported, "decoder-past", str(self.checkpoint()), "dynamo")

    def gguf(self, precision: str) -> Path:
        if precision == "f32":
            return _convert(f"{self.name}-gguf", "gguf", self.checkpoint) / "model.gguf"

        def quantize(out: Path) -> None:
            python, module = python_with("llama-cpp-python"), "bench.decoding.engines.llama"
            _run_module(python, module, self.gguf("f32"), out / "model.gguf")

        return made_once(f"{self.name}-gguf-q4", quantize) / "model.gguf"


DECODERS = {
    "smollm2": Decoder("smollm2", smollm2_checkpoint, "llama-past.dynamo"),
    "billion": Decoder(
        "billion", lambda: _convert("billion", "random", smollm2_checkpoint), "billion-onnx"
    ),
}
