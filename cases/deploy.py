"""Builds C programs against compiled models, and checks the example that does so."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from cases.graph import run_onnxruntime
from cases.programs import BIN

EXAMPLE = Path(__file__).parents[1] / "examples" / "embed.c"
EXAMPLE_TOKENS = ([101, 7592, 999, 102], [101, 1996, 4248, 2829, 4419, 1012, 102])


def build_program(source: Path, folder: Path, *libraries: str) -> Path:
    """Builds `source` against the models in `folder`, and puts the program there too."""
    program = folder / source.stem
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{folder}", f"-L{folder}", *libraries]
    subprocess.run(["cc", source, *flags, "-Wl,-rpath,$ORIGIN", "-o", program], check=True)
    return program


def example_error(model: Path) -> float:
    """How far what examples/embed.c prints for an encoder is from ONNX Runtime's results."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run([BIN / "fuse-compile", model, "-o", folder, "--name=encoder"], check=True)
        program = build_program(EXAMPLE, folder, "-lencoder")
        lines = subprocess.check_output([program, folder / "encoder.weights"], text=True)
    errors = []
    for line, tokens in zip(lines.splitlines(), EXAMPLE_TOKENS, strict=True):
        ids = np.array([tokens])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        want = [len(tokens), *run_onnxruntime(model, feeds)[0][0, 0, :3]]
        errors.append(np.array(line.replace("tokens:", "").split(), float) - want)
    return float(np.abs(errors).max())
