"""Programs on libraries that make their own ONNX Runtime sessions, and read only local files."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fuse_mlir
from cases.graph import Array
from cases.models import MODELS, SENTENCES, libraries_python, made_once
from cases.recipes import optimum_export, optimum_rewrite

TEXTS = [" ".join(SENTENCES[start : start + count]) for start in range(8) for count in (1, 2, 3, 4)]
SPOKEN = "The weather is nice today, so we will walk to the station and take the train home."
WHISPER_RATE = 16000

Program = Callable[[], Array | str]


def _minilm_export() -> Path:
    return optimum_export("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction")


def _with_tokenizer(name: str, model: Path) -> Path:
    """A folder whose `onnx` holds `model` and MiniLM's tokenizer, as Chroma's download does."""

    def make(out: Path) -> None:
        shutil.copytree(_minilm_export(), out / "onnx", ignore=shutil.ignore_patterns("*.onnx"))
        shutil.copyfile(model, out / "onnx" / "model.onnx")

    return made_once(f"embedder-{name}", make)


def _plain_minilm() -> Path:
    return _with_tokenizer("plain", MODELS["minilm"].path())


def _optimized_minilm() -> Path:
    """With the fused operators of ONNX Runtime's optimizer."""
    model = optimum_rewrite("minilm-O2", _minilm_export(), "optimize", "-O2")
    return _with_tokenizer("optimized", model)


def _quantized_minilm() -> Path:
    return _with_tokenizer("int8", MODELS["minilm"].quantized_path())


def fastembed(folder: Callable[[], Path]) -> Program:
    from fastembed import TextEmbedding

    model = TextEmbedding(
        "sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(folder() / "onnx")
    )
    return lambda: np.array(list(model.embed(TEXTS)))


def sentence_transformers() -> Program:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(_plain_minilm() / "onnx"), backend="onnx")
    return lambda: np.array(model.encode(TEXTS, normalize_embeddings=True, show_progress_bar=False))


def chroma() -> Program:
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    embed = ONNXMiniLM_L6_V2()
    embed.DOWNLOAD_PATH = _plain_minilm()
    # It makes its session in the first call.
    embed(TEXTS[:1])
    return lambda: np.array(embed(TEXTS[:8]))


def _speak(text: str) -> Array:
    if not shutil.which("espeak-ng"):
        sys.exit("Whisper's input needs the package espeak-ng")
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["espeak-ng", "-s", "140", "-w", file.name, text], check=True)
        with wave.open(file.name) as sound:
            samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
            times = np.arange(0, len(samples), sound.getframerate() / WHISPER_RATE)
    return np.array(np.interp(times, np.arange(len(samples)), samples), np.float32)


def whisper() -> Program:
    from optimum.onnxruntime import pipeline

    folder = optimum_export("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    transcribe, sound = pipeline("automatic-speech-recognition", str(folder)), _speak(SPOKEN)
    return lambda: str(transcribe(sound, generate_kwargs={"language": "en"})["text"])


def t5(**loading: Any) -> Program:
    from optimum.onnxruntime import pipeline

    folder = optimum_export("google-t5/t5-small", "text2text-generation-with-past")
    translate = pipeline("translation_en_to_de", str(folder), model_kwargs=loading)
    return lambda: str(translate(SPOKEN)[0]["translation_text"])


@dataclass(frozen=True)
class Scenario:
    load: Callable[[], Program]
    # For a quantized model, the same program in f32.
    load_exact: Callable[[], Program] | None = None
    padding: str | None = None

    def load_both(self) -> tuple[Program, Program]:
        """As it is, and with Fuse running each of its sessions."""
        theirs = self.load()
        with fuse_mlir.patch_onnxruntime(padding=self.padding):
            return theirs, self.load()


SCENARIOS = {
    "fastembed": Scenario(functools.partial(fastembed, _plain_minilm)),
    "fastembed-zero": Scenario(functools.partial(fastembed, _plain_minilm), padding="zero"),
    "fastembed-optimized-zero": Scenario(
        functools.partial(fastembed, _optimized_minilm), padding="zero"
    ),
    "fastembed-int8-zero": Scenario(
        functools.partial(fastembed, _quantized_minilm),
        functools.partial(fastembed, _plain_minilm),
        padding="zero",
    ),
    "fastembed-optimized": Scenario(functools.partial(fastembed, _optimized_minilm)),
    "fastembed-int8": Scenario(
        functools.partial(fastembed, _quantized_minilm), functools.partial(fastembed, _plain_minilm)
    ),
    "sentence-transformers": Scenario(sentence_transformers),
    "chroma": Scenario(chroma),
    "chroma-zero": Scenario(chroma, padding="zero"),
    "whisper": Scenario(whisper),
    "t5": Scenario(t5),
    "t5-io-binding": Scenario(functools.partial(t5, use_io_binding=True)),
}


def choose_scenarios(module: str, description: str | None) -> dict[str, Scenario]:
    """Those on the command line. Without the libraries, `module` starts again where they are."""
    parser = argparse.ArgumentParser(f"python -m {module}", description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SCENARIOS))
    names = parser.parse_args().names or SCENARIOS
    if unknown := set(names) - SCENARIOS.keys():
        parser.error(f"there is no scenario '{min(unknown)}'")
    if not importlib.util.find_spec("fastembed"):
        python, package = libraries_python(), Path(fuse_mlir.__file__).parents[1]
        variables = {**os.environ, "PYTHONPATH": f"{package}:{Path(__file__).parents[1]}"}
        os.execve(python, [str(python), "-m", module, *sys.argv[1:]], variables)
    # ONNX Runtime's results would always agree.
    warnings.simplefilter("error", fuse_mlir.OnnxRuntimeFallbackWarning)
    return {name: SCENARIOS[name] for name in names}
