"""The published models that generate text, as files of the cache."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

from cases import recipes
from cases.models import made_once, torch_python

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = ("google-t5/t5-small", "text2text-generation-with-past")


def smollm2_checkpoint() -> Path:
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"]))


def genai_export(name: str, checkpoint: Callable[[], Path], precision: str) -> Path:
    """`precision` is `fp32` or `int4`."""

    def make(folder: Path) -> None:
        script = Path(__file__).with_name("export_genai.py")
        subprocess.run([torch_python(), script, checkpoint(), precision, folder], check=True)

    return made_once(f"{name}-genai-{precision}", make) / "model.onnx"


def encoder_and_decoder(name: str) -> tuple[Path, Path]:
    """`name` is `whisper` or `t5`. The decoder is a merged one."""
    encoder, decoder = (
        recipes.optimum_export(*T5) / file
        if name == "t5"
        else Path(hf_hub_download("Xenova/whisper-tiny", f"onnx/{file}"))
        for file in ("encoder_model.onnx", "decoder_model_merged.onnx")
    )
    return encoder, decoder
