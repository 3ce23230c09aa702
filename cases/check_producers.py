"""Compiles the tiny architectures as torch-mlir, JAX and IREE lower them, and checks the results.

The producers and their IR are kept in `$XDG_CACHE_HOME/fuse`, in `producers` and `produced`.
Remove both to try newer versions.
"""

from __future__ import annotations

import argparse
import fnmatch
import re
import subprocess
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import fuse_mlir
from cases.models import cache_folder, torch_python

ROOT = Path(__file__).parents[1]
EXPORTS = {path.name.split(".")[0]: path for path in sorted(ROOT.glob("cases/tiny/*.dynamo.onnx"))}
CASES = [
    ".".join(parts)
    for parts in product(EXPORTS, ("torch-mlir", "jax", "iree"), ("fixed", "dynamic"))
]
PACKAGES = ("torch-mlir", "jax", "torchax", "iree-base-compiler")
# Of the largest expected magnitude.
TOLERANCE = 1e-4
# The kinds of kernel that a model must have as many of as its ONNX export has.
COUNTED = ("attention", "layer_norm", "rms_norm", "softmax", "matmul")
# An op that only an activation has, such as the comparison of floats in a rectifier.
ACTIVATION = re.compile(r"fgraph\.(gelu|silu|sigmoid|erf|tanh|exp|relu|max|compare [gl][te]) .*f32")
# What a producer leaves of its own dialects where it has no lowering.
LEFTOVER = re.compile(r'= "?((torch|torch_c|tm_tensor|stablehlo|flow|iree_\w+)\.[\w.]+)')


def producers_python() -> Path:
    """An interpreter that has the producers beside PyTorch, installed if there is none."""
    folder = cache_folder() / "producers"
    python, complete = folder / "bin" / "python", folder / "complete"
    if not complete.exists():
        subprocess.run([torch_python(), "-m", "venv", "--clear", folder], check=True)
        ask = ["-c", "import site; print(site.getsitepackages()[0])"]
        own, shared = (
            subprocess.check_output([interpreter, *ask], text=True)
            for interpreter in (python, torch_python())
        )
        Path(own.strip(), "torch.pth").write_text(shared)
        subprocess.run([python, "-m", "pip", "install", *PACKAGES], check=True)
        complete.touch()
    return python


def lower(cases: list[str], folder: Path) -> None:
    def is_done(case: str) -> bool:
        return any((folder / case / name).exists() for name in ("model.mlir", "error.txt"))

    if missing := [case for case in cases if not is_done(case)]:
        command = [str(producers_python()), "-m", "cases.lower_tiny", str(folder), *missing]
        subprocess.run(command, check=True, cwd=ROOT)


def find_producer_fault(folder: Path) -> str | None:
    if (error := folder / "error.txt").exists():
        return " ".join(error.read_text().split())[:110]
    leftover = LEFTOVER.search((folder / "model.mlir").read_text())
    return f"it leaves {leftover[1]}" if leftover else None


def ties_a_size_to_one(text: str) -> bool:
    """Whether a loop is 1 long for one operand and dynamic for another.

    torch-mlir infers that 1 when it broadcasts some dynamic sizes, whatever they are in a call.
    """
    maps = dict(re.findall(r"^(#map\d*) = .*-> \((.*)\)>", text, re.MULTILINE))
    for names, operands in re.findall(r"indexing_maps = \[(.*?)\].*?\} (ins.*)", text):
        shapes = re.findall(r"tensor<((?:[\d?]+x)*)", operands)
        sizes = {
            pair
            for name, shape in zip(names.split(", "), shapes, strict=False)
            for pair in zip(maps[name].split(", "), shape.split("x"), strict=False)
        }
        if any(size == "1" and loop != "0" and (loop, "?") in sizes for loop, size in sizes):
            return True
    return False


def count_fusions(path: Path) -> Counter[str]:
    """The kernels of each counted kind, and those that hold an activation but no product."""
    text = fuse_mlir.compile(path, offload="none", stop_after="fuse").ir or ""
    counts: Counter[str] = Counter()
    for kernel in text.split("ftensor.kernel ")[1:]:
        anchor, body = kernel.split(maxsplit=1)
        if (kind := re.sub("^(safe|guarded)_", "", anchor)) in COUNTED:
            counts[kind] += 1
        elif anchor == "map" and ACTIVATION.search(body.split(" outs(")[0]):
            counts["activation alone"] += 1
    return counts


def measure_error(folder: Path) -> float:
    model = fuse_mlir.compile(folder / "model.mlir", offload="none")
    errors = []
    for call in map(np.load, sorted(folder.glob("call*.npz"))):
        outputs = model.run({port.name: call[f"input{i}"] for i, port in enumerate(model.inputs)})
        expected = [call[name] for name in call if name.startswith("output")]
        for got, want in zip(outputs, expected, strict=True):
            is_alike = got.shape == want.shape
            errors.append(np.abs(got - want).max() / np.abs(want).max() if is_alike else np.inf)
    return float(np.max(errors))


def check(folder: Path) -> tuple[bool, str]:
    found = count_fusions(folder / "model.mlir")
    wanted = count_fusions(EXPORTS[folder.name.split(".")[0]])
    error = measure_error(folder)
    differences = [
        f", {kind} {found[kind]} and not {wanted[kind]}"
        for kind in sorted(found | wanted)
        if found[kind] != wanted[kind]
    ]
    return error <= TOLERANCE and not differences, f"error {error:.1e}" + "".join(differences)


def judge(folder: Path) -> tuple[str, str]:
    if fault := find_producer_fault(folder):
        return "skipped", f"the producer fails: {fault}"
    try:
        passes, detail = check(folder)
    except fuse_mlir.Error as error:
        passes, detail = False, str(error).splitlines()[0].replace(f"{folder}/", "")
        if ties_a_size_to_one((folder / "model.mlir").read_text()):
            return "skipped", f"the producer takes a dynamic size for 1: {detail[:70]}"
    return "passed" if passes else "failed", detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="such as 'bert.*.dynamic'")
    patterns = parser.parse_args().patterns or ["*"]
    cases = [case for case in CASES if any(fnmatch.fnmatch(case, each) for each in patterns)]
    if not cases:
        parser.error(f"no case matches; they are {', '.join(CASES)}")
    folder = cache_folder() / "produced"
    lower(cases, folder)

    tally: Counter[str] = Counter()
    for case in cases:
        verdict, detail = judge(folder / case)
        tally[verdict] += 1
        print(f"{case:30} {verdict:8} {detail}", flush=True)
    print(", ".join(f"{tally[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return 1 if tally["failed"] or not tally["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
