"""Times a Hugging Face encoder in eager PyTorch, and under `torch.compile` with each backend.

Run it with an interpreter that has torch, transformers and onnxscript.
"""

from __future__ import annotations

import argparse
import statistics
import time
from functools import partial
from typing import Any

import torch
import transformers

from bench.runners.inductor import enable_vectors
from bench.worker import median_seconds
from fuse_mlir.torch_backend import backend

TOLERANCE = 1e-4
# The arguments of `torch.compile`.
BACKENDS: dict[str, dict[str, Any]] = {
    "inductor": {},
    "fuse": {"backend": backend},
    "fuse-frozen": {"backend": backend, "options": {"freeze": True}},
}


def race(model: torch.nn.Module, batch: int, length: int, args: argparse.Namespace) -> None:
    torch.compiler.reset()
    ids = torch.randint(model.config.vocab_size, (batch, length))
    mask = torch.ones_like(ids)
    mask[:, length - length // 8 :] = 0
    compiled = {name: torch.compile(model, **BACKENDS[name]) for name in args.backends}
    variants = {"eager": model, **compiled}
    calls = {name: partial(f, input_ids=ids, attention_mask=mask) for name, f in variants.items()}
    expected, notes = calls["eager"]().last_hidden_state, {}
    for name, call in calls.items():
        start = time.perf_counter()
        error = float((call().last_hidden_state - expected).abs().max())
        notes[name] = f"{time.perf_counter() - start:.1f} | {error:.1e}"
        if not error <= TOLERANCE:
            raise SystemExit(f"{name} is {error:.1e} from eager PyTorch")

    # They can take turns in one process, because they share one pool of threads.
    times = [
        {name: median_seconds(call, args.seconds) for name, call in calls.items()}
        for _ in range(args.rounds)
    ]
    for name in calls:
        median = statistics.median(turn[name] for turn in times)
        ratio = statistics.median(turn["eager"] / turn[name] for turn in times)
        print(f"| {batch}x{length} | {name} | {1e3 * median:.4g} | {ratio:.2f} | {notes[name]} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.torch_compile", description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["1x128", "8x128"], metavar="BATCHxLENGTH")
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a turn")
    args = parser.parse_args()
    torch.manual_seed(0)
    model = transformers.AutoModel.from_pretrained(args.model)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    if "inductor" in args.backends:
        print(f"Inductor uses {enable_vectors()}")
    print("\n| Shape | Backend | ms | Speedup | First call s | Error |\n|---|---|--:|--:|--:|--:|")
    with torch.no_grad():
        for shape in args.shapes:
            batch, length = map(int, shape.split("x"))
            race(model, batch, length, args)


if __name__ == "__main__":
    main()
