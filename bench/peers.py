"""Who races, and the command that starts each."""

from __future__ import annotations

import functools
import hashlib
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench import ct2_files
from bench.environments import onednn3_program, python_with
from bench.limits import cpu_name
from bench.process import PeerError, program, summarize
from bench.rows import PADDED_TO_MOST, Options, Problem
from cases.models import cache_folder, torch_python

REFERENCE = "onnxruntime"
HELD_TO_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def takes_any(problem: Problem, options: Options) -> bool:
    return True


def takes_one_shape(problem: Problem, options: Options) -> bool:
    return "batching" not in options


def takes_dense(problem: Problem, options: Options) -> bool:
    return bool(problem.dense) and options.get("precision") != "bf16"


def takes_encoder(problem: Problem, options: Options) -> bool:
    return bool(problem.encoder) and options.get("precision") != "bf16"


@dataclass(frozen=True)
class Entrant:
    title: str
    # Installs the interpreter or the program if it is missing.
    locate: Callable[[], Path]
    # The module of `bench.runners`. Without one, this is a build of `onednn.cpp`.
    runner: str | None = None
    takes: Callable[[Problem, Options], bool] = takes_any
    # The model in the form that it reads.
    model: Callable[[Problem], Path] = field(default=lambda problem: problem.model)


def this_python() -> Path:
    return Path(sys.executable)


FUSE = Entrant("Fuse", this_python, "fuse")
RIVALS = {
    REFERENCE: Entrant("ORT", this_python, "ort"),
    "onnxruntime-optimized": Entrant(
        "ORT optimized", lambda: python_with("onnxruntime", "onnx", "sympy"), "ort_optimized"
    ),
    "openvino": Entrant("OpenVINO", lambda: python_with("openvino"), "openvino"),
    "ctranslate2": Entrant(
        "CTranslate2", lambda: python_with("ctranslate2"), "ct2", takes_encoder, ct2_files.encoder
    ),
    "onednn": Entrant("oneDNN", lambda: program("fuse-bench-onednn"), takes=takes_dense),
    "onednn3": Entrant("oneDNN 3", onednn3_program, takes=takes_dense),
    "iree": Entrant(
        "IREE",
        lambda: python_with("iree-base-compiler", "iree-base-runtime", "onnx"),
        "iree",
        takes_one_shape,
    ),
    "torch": Entrant("torch.compile", torch_python, "inductor", takes_one_shape),
}
# These only generate text, as `bench.generation` has them do.
GENERATORS = {"genai": "GenAI", "llama.cpp": "llama.cpp"}
RIVAL_TITLES = {name: entrant.title for name, entrant in RIVALS.items()} | GENERATORS
# Fuse under other options. They show what padding costs it, and count as no rivals.
CONTROLS: dict[str, Options] = {
    "fuse-padded": {"padding": "keep", "disable": ["padding"]},
    "fuse-256": PADDED_TO_MOST,
}
TITLES = {
    "fuse": FUSE.title,
    **RIVAL_TITLES,
    "fuse-padded": "Fuse, computing padding",
    "fuse-256": "Fuse, padded to 256",
}
ALL_PEERS = (*RIVAL_TITLES, *CONTROLS)
# These need nothing installed.
DEFAULT_RIVALS = (REFERENCE, "onednn")
# These take up to a minute to compile each row.
COMPILERS = ("iree", "torch")
PUBLISHED_PEERS = tuple(name for name in ALL_PEERS if name not in COMPILERS)


@functools.cache
def _install(entrant: Entrant) -> Path | str:
    """The program, or why there is none. It is tried once in a run."""
    try:
        return entrant.locate()
    except subprocess.CalledProcessError as error:
        return f"it cannot be installed: {summarize(error.output or str(error))}"
    except OSError as error:
        return f"it cannot be installed: {error}"


@functools.cache
def model_digest(model: Path) -> str:
    """Of the file, and of the external data that is named after it."""
    digest = hashlib.sha256()
    for path in sorted(model.parent.iterdir()):
        if path.name.startswith(model.name) and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def cache_for(name: str, digest: str, problem: Problem, options: Options) -> Path:
    shapes = {name: array.shape for name, array in problem.feeds.items()}
    settings = {key: value for key, value in options.items() if key != "offload"}
    # The transformer optimizer's output serves every shape and setting.
    key = [digest] if name == "onnxruntime-optimized" else [digest, shapes, settings, cpu_name()]
    suffix = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    return cache_folder() / "compiled" / f"{name}-{suffix}"


def command(name: str, problem: Problem, options: Options, folder: Path, cache: Path) -> list[str]:
    entrant = RIVALS.get(name, FUSE)
    if isinstance(path := _install(entrant), str):
        raise PeerError(path)
    if entrant.runner is None:
        assert problem.dense
        return list(map(str, [path, folder, *problem.dense, options["threads"], name]))
    job = {
        "model": entrant.model(problem),
        "options": options,
        "cache": cache,
        "source": problem.source,
        "unquantized": problem.unquantized,
        "encoder": problem.encoder,
    }
    arguments = [entrant.runner, name, str(folder), json.dumps(job, default=str)]
    return [str(path), "-m", "bench.worker", *arguments]


def variables(name: str, options: Options) -> dict[str, str]:
    # NumPy's own pool would only get in the way, but PyTorch may multiply with that library.
    blas_threads = options["threads"] if name == "torch" else 1
    held = HELD_TO_AVX2 if options.get("cpu") == "x86-64-v3" else {}
    return {"OPENBLAS_NUM_THREADS": str(blas_threads), **held}
