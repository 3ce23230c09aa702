"""Exports a decoder with ONNX Runtime GenAI's builder: `export_genai.py SOURCE fp32|int4 FOLDER`"""

from __future__ import annotations

import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

# First, since GenAI would load a libstdc++ that is too old for conda-forge's PyTorch.
import torch  # noqa: F401

BUILDER = "onnxruntime_genai.models.builder"


def export_with_genai(source: str | Path, precision: str, folder: str | Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["-i", str(source), "-o", str(folder), "-p", precision, "-e", "cpu"]
        arguments += ["-c", scratch, "--extra_options", "hf_token=false"]
        with mock.patch("sys.argv", [BUILDER, *arguments]):
            runpy.run_module(BUILDER, run_name="__main__")


if __name__ == "__main__":
    export_with_genai(*sys.argv[1:])
