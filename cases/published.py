"""Files as people publish them, and the check of `scripts/test-models` on each."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import fuse_mlir
from cases import recipes
from cases.architectures import find_unfused
from cases.decoders import T5
from cases.graph import Array, open_onnxruntime
from cases.models import MODELS, SENTENCES
from cases.published_calls import calls

# Of the largest expected magnitude of each output.
TOLERANCE = 1e-4
# Of ONNX Runtime's distance from the model of floats.
QUANTIZED_MARGIN = 1.1
MINILM = MODELS["minilm"]
PRESETS = ("arm64", "avx2", "avx512", "avx512_vnni")
# The presets take the range of all the probabilities before they round one, so those are stored.
RANGED_ATTENTION = "/attention/self/"
# The products with relative positions and with the alignment, the splines' softmaxes, WaveNet's
# gates on the halves of a convolution, and the activation after a transposed convolution.
VITS_APART = (
    r"/(MatMul|Transpose)[_\d]*$|flows\.\d/Softmax|^(Tanh|Sigmoid)_|/flow/|LeakyRelu(_\d)?$"
)
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@dataclass(frozen=True)
class Published:
    path: Callable[[], Path]
    # The model of floats, if this one rounds activations to integers.
    original: Callable[[], Path] | None = None
    # Matches the nodes that are known to be kernels of their own.
    apart: str | None = None


def _hub(name: str, file: str) -> Callable[[], Path]:
    return lambda: Path(hf_hub_download(name, file))


def _xenova(name: str, model: str, stem: str) -> dict[str, Published]:
    plain, quantized = (_hub(f"Xenova/{model}", f"onnx/{stem}{x}.onnx") for x in ("", "_quantized"))
    return {name: Published(plain), f"{name}-quantized": Published(quantized, plain)}


def _optimum(hub_name: str, task: str, stem: str = "model") -> Published:
    return Published(lambda: recipes.optimum_export(hub_name, task) / f"{stem}.onnx")


_EXPORTED = _optimum("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction").path


def _rewritten(command: str, flag: str) -> Path:
    return recipes.optimum_rewrite(f"minilm-{flag.lstrip('-')}", _EXPORTED().parent, command, flag)


def _optimized(level: str) -> Path:
    return recipes.session_optimized(f"minilm-{level}", MINILM.path(), level.upper())


def _static(form: str) -> Path:
    calibration = (MINILM.tokenize([sentence]) for sentence in SENTENCES)
    return recipes.statically_quantized(f"minilm-{form.lower()}", MINILM.path(), form, calibration)


FILES = {
    **_xenova("xenova-minilm", "all-MiniLM-L6-v2", "model"),
    **_xenova("xenova-whisper-encoder", "whisper-tiny", "encoder_model"),
    **_xenova("xenova-whisper-decoder", "whisper-tiny", "decoder_model_merged"),
    "optimum-t5-encoder": _optimum(*T5, "encoder_model"),
    "optimum-t5-decoder": _optimum(*T5, "decoder_model_merged"),
    "optimum-dinov2": _optimum("facebook/dinov2-small", "feature-extraction"),
    "optimum-detr": _optimum("facebook/detr-resnet-50", "object-detection"),
    "optimum-wav2vec2": _optimum("facebook/wav2vec2-base-960h", "automatic-speech-recognition"),
    **{f"minilm-{x}": Published(partial(_optimized, x)) for x in ("basic", "extended", "all")},
    **{f"minilm-O{x}": Published(partial(_rewritten, "optimize", f"-O{x}")) for x in (1, 2, 3)},
    **{
        f"minilm-{preset}": Published(
            partial(_rewritten, "quantize", f"--{preset}"), _EXPORTED, RANGED_ATTENTION
        )
        for preset in PRESETS
    },
    **{
        f"minilm-static-{form.lower()}": Published(partial(_static, form), MINILM.path)
        for form in ("QDQ", "QOperator")
    },
    "minilm-4bit": Published(lambda: recipes.in_four_bits("minilm-4bit", MINILM.path())),
    "piper": Published(_hub("rhasspy/piper-voices", VOICE), apart=VITS_APART),
}


def find_unexpected(path: Path, report: fuse_mlir.Report, apart: str | None) -> list[str]:
    """What is unfused and not matched by `apart`. An activation may also follow a norm."""
    unfused = find_unfused(path, report, hosts={"layer_norm", "matmul"})
    return [node for node in unfused if not (apart and re.search(apart, node))]


def relative_error(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst of any output. It is infinite for a wrong shape or a NaN."""
    errors = [
        np.abs(got - want).max(initial=0) / np.abs(want).max(initial=1e-30)
        if got.shape == want.shape
        else np.inf
        for got, want in zip(outputs, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def quantized_error(model: fuse_mlir.Model, path: Path, original: Path) -> float:
    """Fuse's RMS distance from the model of floats, over ONNX Runtime's.

    One rounding that falls the other way spreads, so the two cannot be compared directly.
    """
    floats, ours, theirs = open_onnxruntime(original), 0.0, 0.0
    for feeds, expected in calls(path):
        exact = floats.run(None, feeds)[0]
        ours += np.square(model.run(feeds)[0] - exact).sum()
        theirs += np.square(expected[0] - exact).sum()
    return float(np.sqrt(ours / theirs))


def check_published(name: str) -> bool:
    file = FILES[name]
    model = fuse_mlir.compile(path := file.path())
    if file.original:
        error = quantized_error(model, path, file.original())
        agrees, figure = error <= QUANTIZED_MARGIN, f"{error:.2f} of ONNX Runtime's error"
    else:
        error = max(relative_error(model.run(feeds), want) for feeds, want in calls(path))
        agrees, figure = error <= TOLERANCE, f"relative error {error:.1e}"
    report = model.report()
    unfused = find_unexpected(path, report, file.apart)
    passes = agrees and not unfused
    print(
        f"{name:33} {len(report['kernels']):4} kernels  {figure}  "
        f"unfused: {', '.join(unfused) or 'none'}  {'ok' if passes else 'FAILED'}",
        flush=True,
    )
    return passes
