"""The peak memory of compiling, each model in a new process. `python -m bench.memory FILE...`"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# It imports nothing that a user need not. The first model pages in the compiler's own code.
PROGRAM = """
import sys, fuse_mlir
def read(key):
    line = next(line for line in open("/proc/self/status") if line.startswith(key))
    return int(line.split()[1]) << 10
fuse_mlir.compile(sys.argv[1])
base = read("VmRSS")
weights = fuse_mlir.compile(sys.argv[2]).report()["weights_bytes"]
print(weights, base, read("VmHWM"))
"""
SMALLEST = Path(__file__).parents[1] / "test" / "Tools" / "Inputs" / "dense.mlir"


class Memory(NamedTuple):
    """In bytes. Mapped pages of files count. `base` is Python, NumPy, MLIR and LLVM."""

    weights: int
    base: int
    peak: int


def measure(model: Path) -> Memory:
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, SMALLEST, model])
    return Memory(*map(int, printed.split()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.memory", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    models = parser.parse_args().models
    print("| Model | Weights, MiB | Base | Peak | Peak over weights | Without the base |")
    print("|---|--:|--:|--:|--:|--:|")
    for model in models:
        weights, base, peak = measure(model)
        sizes = " | ".join(str(size >> 20) for size in (weights, base, peak))
        print(f"| {model} | {sizes} | {peak / weights:.2f} | {(peak - base) / weights:.2f} |")


if __name__ == "__main__":
    main()
