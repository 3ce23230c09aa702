"""Checks published models against ONNX Runtime, through the tools and from Python."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fuse_mlir
from cases.graph import Array, run_onnxruntime
from cases.models import MODELS, SENTENCES

TOLERANCE = 1e-4
Feeds = dict[str, Array]


def through_tools(path: Path, feeds: Feeds) -> Array:
    """`fuse-translate | fuse-opt | fuse-run`, from a folder that is not the model's."""
    shapes = [f"--shape={name}:{'x'.join(map(str, x.shape))}" for name, x in feeds.items()]
    inputs = [f"--input={name}={name}.npy" for name in feeds]
    with tempfile.TemporaryDirectory() as folder:
        for name, array in feeds.items():
            np.save(Path(folder, name), array)
        piped = b""
        for command in (
            ["fuse-translate", "--import-onnx", str(path), *shapes],
            ["fuse-opt", "--fuse-transformer-pipeline"],
            ["fuse-run", "-", *inputs, "--output=results"],
        ):
            piped = subprocess.check_output(command, input=piped, cwd=folder)
        return np.asarray(np.load(Path(folder, "results", "last_hidden_state.npy")))


def with_fixed_shapes(path: Path, feeds: Feeds) -> Array:
    shapes = {name: array.shape for name, array in feeds.items()}
    return fuse_mlir.compile(path, shapes=shapes).run(feeds)[0]


def check(name: str) -> bool:
    model = MODELS[name]
    path = model.path()
    dynamic = fuse_mlir.compile(path)
    runs: list[tuple[str, Callable[[Path, Feeds], Array], Feeds]] = [
        ("tools", through_tools, model.tokenize()),
        ("Python", with_fixed_shapes, model.tokenize(SENTENCES[:1], 128)),
        ("Python", with_fixed_shapes, model.tokenize(SENTENCES, 128)),
        *(
            ("Python, dynamic", lambda _, feeds: dynamic.run(feeds)[0], feeds)
            for feeds in (model.tokenize(SENTENCES[:1], 1), model.tokenize(SENTENCES[:3], 37))
        ),
    ]
    verdicts = []
    for way, run, feeds in runs:
        got, want = run(path, feeds), run_onnxruntime(path, feeds)[0]
        error = np.abs(got - want).max() if got.shape == want.shape else np.inf
        verdicts.append(error <= TOLERANCE)
        size = "x".join(map(str, feeds["input_ids"].shape))
        verdict = "ok" if verdicts[-1] else "FAILED"
        print(f"{name:22} {way:16} {size:>6}  largest error {error:.1e}  {verdict}", flush=True)
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/test-models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}")
    names = parser.parse_args().names or list(MODELS)
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"unknown model '{unknown[0]}'; choose from {', '.join(MODELS)}")
    failed = [name for name in names if not check(name)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
