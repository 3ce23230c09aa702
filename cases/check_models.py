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
from cases import check_generation
from cases.check_architectures import check_family, check_service
from cases.check_bfloat16 import check_bfloat16
from cases.deploy import example_error
from cases.graph import Array, run_onnxruntime
from cases.models import CLASSIFIERS, FAMILIES, MODELS, POOLED, SENTENCES
from cases.published import FILES, check_published

TOLERANCE = 1e-4
LOGIT_TOLERANCE = 1e-3
QUANTIZED_MARGIN = 1.1
Feeds = dict[str, Array]
Run = tuple[str, Callable[[Path, Feeds], Array], Feeds]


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
        (result,) = Path(folder, "results").glob("*.npy")
        return np.asarray(np.load(result))


def with_fixed_shapes(path: Path, feeds: Feeds) -> Array:
    shapes = {name: array.shape for name, array in feeds.items()}
    return fuse_mlir.compile(path, shapes=shapes).run(feeds)[0]


def check_classifier(name: str) -> bool:
    model = CLASSIFIERS[name]
    runs: list[Run] = [
        ("tools", through_tools, model.images(1)),
        ("Python, dynamic", lambda path, x: fuse_mlir.compile(path).run(x)[0], model.images(3)),
    ]
    return compare(name, model.path(), runs, LOGIT_TOLERANCE)


def check_encoder(name: str) -> bool:
    model = MODELS[name]
    path = model.path()
    dynamic = fuse_mlir.compile(path)
    runs: list[Run] = [
        ("tools", through_tools, model.tokenize()),
        ("Python", with_fixed_shapes, model.tokenize(SENTENCES[:1], 128)),
        ("Python", with_fixed_shapes, model.tokenize(SENTENCES, 128)),
        *(
            ("Python, dynamic", lambda _, feeds: dynamic.run(feeds)[0], feeds)
            for feeds in (model.tokenize(SENTENCES[:1], 1), model.tokenize(SENTENCES[:3], 37))
        ),
    ]
    return compare(name, path, runs, TOLERANCE if model.kind == "text" else LOGIT_TOLERANCE)


def check_padding(name: str) -> bool:
    """A pooled model skips padding unasked, and an encoder with `padding=zero`."""
    is_pooled = name in POOLED
    model = POOLED[name] if is_pooled else MODELS[name.removesuffix("-zero")]
    compiled = fuse_mlir.compile(model.path(), padding=None if is_pooled else "zero")
    errors = []
    for feeds in (model.tokenize(), model.tokenize(SENTENCES, 128)):
        want = run_onnxruntime(model.path(), feeds)[0]
        want = want if is_pooled else want * feeds["attention_mask"][..., None]
        errors.append(np.abs(compiled.run(feeds)[0] - want).max())
    padding = compiled.report()["padding"]
    passes = bool(padding["skipped"] and np.max(errors) <= TOLERANCE)
    state = "padding skipped" if padding["skipped"] else padding.get("reason", "no mask")
    print(
        f"{name:22} {state:28}  largest error {np.max(errors):.1e}  {'ok' if passes else 'FAILED'}",
        flush=True,
    )
    return passes


def compare(name: str, path: Path, runs: list[Run], tolerance: float) -> bool:
    verdicts = []
    for way, run, feeds in runs:
        got, want = run(path, feeds), run_onnxruntime(path, feeds)[0]
        error = np.abs(got - want).max() if got.shape == want.shape else np.inf
        verdicts.append(error <= tolerance)
        size = "x".join(map(str, next(iter(feeds.values())).shape))
        verdict = "ok" if verdicts[-1] else "FAILED"
        print(f"{name:22} {way:16} {size:>11}  largest error {error:.1e}  {verdict}", flush=True)
    return all(verdicts)


def check_quantized(name: str) -> bool:
    """One rounding that falls the other way spreads, so both are compared with the f32 model."""
    base, _, variant = name.partition("-int8")
    model = MODELS[base]
    path = model.quantized_path(attention=variant == "-attention")
    # Each call has its own ranges, and so is another sample of the error.
    batches = (SENTENCES, *([sentence] for sentence in SENTENCES))
    fixed = fuse_mlir.compile(
        path, shapes={key: ids.shape for key, ids in model.tokenize(SENTENCES[:4], 24).items()}
    )
    verdicts = []
    for way, compiled, calls in (
        ("Python, dynamic", fuse_mlir.compile(path), [model.tokenize(each) for each in batches]),
        ("Python", fixed, [model.tokenize(SENTENCES[i : i + 4], 24) for i in range(5)]),
    ):
        ours, theirs = [], []
        for feeds in calls:
            want, is_token = run_onnxruntime(model.path(), feeds)[0], feeds["attention_mask"] != 0
            ours.append((compiled.run(feeds)[0] - want)[is_token])
            theirs.append((run_onnxruntime(path, feeds)[0] - want)[is_token])
        error, rival = (np.sqrt(np.mean(np.concatenate(each) ** 2)) for each in (ours, theirs))
        verdicts.append(error <= QUANTIZED_MARGIN * rival)
        print(
            f"{name:22} {way:23}  RMS error {error:.4f}, ONNX Runtime's {rival:.4f}  "
            f"{'ok' if verdicts[-1] else 'FAILED'}",
            flush=True,
        )
    return all(verdicts)


def check_c_example(name: str) -> bool:
    error = example_error(MODELS[name.removesuffix("-c")].path())
    verdict = "ok" if error <= TOLERANCE else "FAILED"
    print(f"{name:22} {'examples/embed.c':28}  largest error {error:.1e}  {verdict}", flush=True)
    return error <= TOLERANCE


def check_libraries(_: str) -> bool:
    """In a process of its own, since they have their own environment."""
    return subprocess.call([sys.executable, "-m", "cases.check_libraries"]) == 0


def main() -> int:
    checks: dict[str, Callable[[str], bool]] = dict.fromkeys(MODELS, check_encoder)
    checks |= dict.fromkeys(CLASSIFIERS, check_classifier)
    checks |= {f"{name}-int8": check_quantized for name in ("minilm", "bert-base")}
    checks["minilm-int8-attention"] = check_quantized
    checks |= dict.fromkeys([*POOLED, "minilm-zero", "bert-base-zero"], check_padding)
    checks |= dict.fromkeys(FAMILIES, check_family)
    checks |= dict.fromkeys(FILES, check_published)
    checks |= check_generation.CHECKS
    checks["libraries"] = check_libraries
    checks["minilm-service"] = check_service
    checks["minilm-c"] = check_c_example
    checks["minilm-bf16"] = check_bfloat16
    parser = argparse.ArgumentParser("scripts/test-models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"any of {', '.join(checks)}")
    names = parser.parse_args().names or list(checks)
    if unknown := [name for name in names if name not in checks]:
        parser.error(f"unknown model '{unknown[0]}'; choose from {', '.join(checks)}")
    failed = [name for name in names if not checks[name](name)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
