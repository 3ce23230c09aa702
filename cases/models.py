"""Published models, downloaded or exported on first use. `python -m cases.models [NAME...]`

Exports go to `$XDG_CACHE_HOME/fuse/models`. They need PyTorch, which gets an environment of its
own beside them unless `FUSE_TORCH_PYTHON` names an interpreter that has torch, transformers, onnx
and onnxscript.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Tokenizer

SENTENCES = (
    "The quick brown fox jumps over the lazy dog.",
    "Fusion keeps intermediates out of memory, which is where most of a slow model's time goes.",
    "Hello!",
    "In 1843, Ada Lovelace published an algorithm for a machine that was never built.",
    "Où est la bibliothèque?",
    "A padded batch has rows of different lengths.",
    "It rained for eleven days, and on the twelfth the river took the bridge, the mill and "
    "the only road that led to either of them.",
    "Nothing else happened.",
)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fuse"


def _install_with_torch(name: str, builds: Sequence[str], packages: Sequence[str]) -> Path:
    """An interpreter that has PyTorch, and the `builds` that are compiled against it."""
    folder = cache_folder() / name
    python, complete = folder / "bin" / "python", folder / "complete"
    wanted = " ".join([*builds, *packages])
    if not complete.exists() or complete.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        # conda-forge has a build of PyTorch without the gigabytes of CUDA.
        if conda := shutil.which("micromamba") or shutil.which("conda"):
            create = [conda, "create", "-y", "-p", str(folder), "-c", "conda-forge"]
            # optimum's exporter of decoders fails on Python 3.14.
            create += ["python=3.13", "pip"]
            subprocess.run([*create, *(f"{x}=*=cpu*" for x in ("pytorch", *builds))], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "torch", *builds], check=True)
        subprocess.run([python, "-m", "pip", "install", *packages], check=True)
        complete.write_text(wanted)
    return python


def torch_python() -> Path:
    """An interpreter that can export models, installed if there is none."""
    if chosen := os.environ.get("FUSE_TORCH_PYTHON"):
        return Path(chosen)
    # conda-forge's onnxscript can be too old for its PyTorch.
    packages = ["transformers", "onnx", "onnxscript", "gguf", "onnxruntime-genai"]
    return _install_with_torch("torch", [], packages)


def libraries_python() -> Path:
    """An interpreter with the libraries on top of ONNX Runtime, which need older transformers."""
    exporters = ["optimum-onnx[onnxruntime]", "accelerate", "sentencepiece", "timm"]
    embedders = ["chromadb", "fastembed", "sentence-transformers"]
    return _install_with_torch("onnx-libraries", ["torchvision"], [*exporters, *embedders])


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """A folder of the cache, which `make` fills. It appears only when it is whole."""
    folder = cache_folder() / "models" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            staged = Path(temporary) / name
            staged.mkdir()
            make(staged)
            staged.rename(folder)
    return folder


def export(name: str, kind: str, hub_name: str, exporter: str) -> Path:
    """The ONNX file that `export.py` makes, once."""

    def make(folder: Path) -> None:
        arguments = [kind, hub_name, exporter, str(folder / "model.onnx")]
        script = Path(__file__).with_name("export.py")
        subprocess.run([torch_python(), script, *arguments], check=True)

    return made_once(name, make) / "model.onnx"


@dataclass(frozen=True)
class TextEncoder:
    name: str
    hub_name: str
    # Which of PyTorch's exporters makes the ONNX file, if the hub does not have one.
    exporter: str | None = None
    # One of the kinds of `export.py`.
    kind: str = "text"

    def path(self) -> Path:
        """The ONNX file, which has dynamic batch and length."""
        if self.exporter is None:
            return Path(hf_hub_download(self.hub_name, "onnx/model.onnx"))
        return export(self.name, self.kind, self.hub_name, self.exporter)

    def quantized_path(self, *, attention: bool = False) -> Path:
        """The same with int8 weights, as ONNX Runtime's dynamic quantizer leaves it.

        With `attention`, products of two activations are quantized too, as by optimum's presets.
        """
        suffix = "int8-attention" if attention else "int8"
        path = cache_folder() / "models" / f"{self.name}-{suffix}.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as temporary:
                model = onnx.load(self.path())
                # The quantizer rejects some of the shapes that exporters record.
                del model.graph.value_info[:]
                staged = Path(temporary) / path.name
                quantize_dynamic(model, staged, extra_options={"MatMulConstBOnly": not attention})
                staged.rename(path)
        return path

    def tokenize(
        self, sentences: Sequence[str] = SENTENCES, length: int | None = None
    ) -> dict[str, NDArray[np.int64]]:
        """The model's inputs, padded to `length`, or else to the longest sentence."""
        tokenizer = Tokenizer.from_file(hf_hub_download(self.hub_name, "tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        encode = tokenizer.compile().encode
        rows = [encode(sentence).ids[:length] for sentence in sentences]
        ids = np.zeros((len(rows), length or max(map(len, rows))), np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        types = {"token_type_ids": np.zeros_like(ids)} if self.kind != "decoder" else {}
        return {"input_ids": ids, "attention_mask": mask, **types}


@dataclass(frozen=True)
class ImageClassifier:
    name: str
    hub_name: str
    exporter: str

    def path(self) -> Path:
        """The ONNX file, which has a dynamic batch."""
        return export(self.name, "image", self.hub_name, self.exporter)

    def images(self, batch: int) -> dict[str, NDArray[np.float32]]:
        """The model's input: patches of colour with noise, in the range of normalized photos."""
        rng = np.random.default_rng(batch)
        patches = rng.normal(size=(batch, 3, 8, 8)).repeat(28, 2).repeat(28, 3)
        return {"pixel_values": (patches + rng.normal(0, 0.3, patches.shape)).astype(np.float32)}


@dataclass(frozen=True)
class Export:
    name: str
    kind: str
    hub_name: str
    exporter: str

    def path(self) -> Path:
        return export(self.name, self.kind, self.hub_name, self.exporter)


MODELS = {
    model.name: model
    for model in (
        TextEncoder("minilm", "Xenova/all-MiniLM-L6-v2"),
        TextEncoder("bert-base", "google-bert/bert-base-uncased", "dynamo"),
        TextEncoder("bert-base-torchscript", "google-bert/bert-base-uncased", "torchscript"),
        TextEncoder("gpt2", "openai-community/gpt2", "torchscript", "decoder"),
    )
}

# These give one result for each text, in which no padded position shows.
POOLED = {
    model.name: model
    for model in (
        TextEncoder("minilm-mean", "sentence-transformers/all-MiniLM-L6-v2", "torchscript", "mean"),
        TextEncoder("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "torchscript", "score"),
    )
}

CLASSIFIERS = {
    model.name: model
    for model in (
        ImageClassifier("resnet-50", "microsoft/resnet-50", "torchscript"),
        ImageClassifier("vit-base", "google/vit-base-patch16-224", "dynamo"),
    )
}

# A small published model of each architecture, from each exporter.
FAMILIES: dict[str, Export | ImageClassifier] = {
    f"{name}.{exporter}": Export(f"{name}.{exporter}", kind, hub_name, exporter)
    for name, kind, hub_name in (
        ("bert", "text", "sentence-transformers/all-MiniLM-L6-v2"),
        ("distilbert", "text", "distilbert/distilbert-base-uncased"),
        ("roberta", "text", "FacebookAI/roberta-base"),
        ("mpnet", "base", "sentence-transformers/all-mpnet-base-v2"),
        ("gpt2", "decoder", "distilbert/distilgpt2"),
        ("gpt2-past", "decoder-past", "distilbert/distilgpt2"),
        ("llama-past", "decoder-past", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("t5", "text", "google-t5/t5-small"),
        ("whisper", "speech", "openai/whisper-tiny"),
        ("vit", "image", "google/vit-base-patch16-224"),
        ("segformer", "image", "nvidia/mit-b0"),
        ("resnet", "image", "microsoft/resnet-50"),
    )
    for exporter in ("dynamo", "torchscript")
}
# These two are exported already.
FAMILIES |= {"resnet.torchscript": CLASSIFIERS["resnet-50"], "vit.dynamo": CLASSIFIERS["vit-base"]}

if __name__ == "__main__":
    for name in sys.argv[1:] or [*MODELS, *CLASSIFIERS]:
        print(((MODELS | POOLED).get(name) or CLASSIFIERS.get(name) or FAMILIES[name]).path())
