"""What a compiled model costs to load and to hold. `python -m bench.deploy [MODEL]`

Each load is the first of a new process, after its imports, with the files in the page cache.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import onnxruntime

import fuse_mlir
from _fuse_native import open_library
from cases.deploy import build_program
from cases.models import MODELS, SENTENCES


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    result = function(*arguments)
    end = time.perf_counter()
    del result
    return end - start


def seconds_in_new_process(function: Callable[..., object], path: Path) -> float:
    # Opening Fuse's library is part of its import, unless FUSE_LIBRARY puts that off.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), open_library) as pool:
        return pool.submit(seconds, function, str(path)).result()


def run_c(program: Path) -> dict[str, float]:
    files = [program.with_name(name) for name in ("libmodel.so", "model.weights")]
    lines = subprocess.check_output([program, *files], text=True).splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return {key: float(fields[key].split()[0]) for key in ("load", "call 1", "call 2", "VmHWM")}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.deploy", description=__doc__)
    parser.add_argument("model", nargs="?", default="bert-base", choices=["bert-base", "minilm"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    source = MODELS[options.model].path()
    feeds = MODELS[options.model].tokenize(SENTENCES[:1], 128)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        compiled = fuse_mlir.compile(source)
        compiled.save(folder)
        program = build_program(Path(__file__).with_suffix(".c"), folder)
        weights = (folder / "model.weights").stat().st_size
        load_mapped = functools.partial(fuse_mlir.load, map_weights=True)
        c, python, mapped, peer = [], [], [], []
        for _ in range(options.rounds):
            c.append(run_c(program))
            python.append(seconds_in_new_process(fuse_mlir.load, folder))
            mapped.append(seconds_in_new_process(load_mapped, folder))
            peer.append(seconds_in_new_process(onnxruntime.InferenceSession, source))
        loaded = load_mapped(folder)
        ratios = sorted(
            seconds(loaded.run, feeds) / seconds(compiled.run, feeds)
            for _ in range(4 * options.rounds)
        )

    of_c = {key: median(run[key] for run in c) for key in c[0]}
    for name, value in [
        (f"ONNX Runtime {onnxruntime.__version__}'s session", median(peer)),
        ("load from C", of_c["load"]),
        ("load from Python", median(python)),
        ("load from Python, mapped", median(mapped)),
        ("first call from C", of_c["call 1"]),
        ("second call from C", of_c["call 2"]),
    ]:
        print(f"{name:32} {1e3 * value:8.1f} ms  {value / median(peer):.4f} of the session")
    peak = 1024 * max(run["VmHWM"] for run in c)
    print(f"{'peak memory from C':32} {peak / 1e6:8.0f} MB  {peak / weights:.2f} of the weights")
    low, high = ratios[len(ratios) // 4], ratios[len(ratios) * 3 // 4]
    print(f"time on mapped over compiled weights {median(ratios):.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
