"""`torch.compile` with its default backend, frozen weights and autotuning."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
import torch._inductor.cpu_vec_isa
import transformers

from bench.runners import Bind, Call, Facts, Feeds, Job, compile_once
from bench.runners.onnx_in_torch import OnnxModule


def enable_vectors() -> str:
    """The instructions that Inductor will use. If its probe fails, it silently emits scalars."""
    # conda-forge's PyTorch keeps SLEEF in a library that neither the probe nor a kernel links.
    if (sleef := Path(sys.prefix, "lib/libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = str(sleef)
    if not (instructions := torch._inductor.cpu_vec_isa.pick_vec_isa()):
        raise SystemExit("Inductor cannot build vector code here")
    return str(instructions)


def published_model(job: Job, loader: str, hub_name: str) -> Callable[..., list[torch.Tensor]]:
    model = getattr(transformers, loader).from_pretrained(hub_name, dtype="float32")
    model.config.use_cache = False
    if job.unquantized:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    return lambda **inputs: [model(**inputs)[0]]


def load(job: Job) -> tuple[Bind, Facts]:
    # One for all rows, so that probing the CPU and precompiling headers count only once.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.cache.with_name("inductor"))
    facts: Facts = {"version": str(torch.__version__), "instructions": enable_vectors()}
    torch.set_num_threads(job.options["threads"])
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = published_model(job, *job.source) if job.source else OnnxModule(job.model)
    compiled = torch.compile(model, mode="max-autotune", dynamic=job.options["dynamic"])

    def bind(feeds: Feeds) -> Call:
        inputs = {name: torch.from_numpy(array) for name, array in feeds.items()}

        def call() -> list[Any]:
            with torch.autocast("cpu", torch.bfloat16, enabled=job.is_bf16):
                outputs = compiled(**inputs)
            return [y.float() if y.dtype == torch.bfloat16 else y for y in outputs]

        return call

    compile_once(job.cache, facts, bind(job.feeds))
    if job.unquantized:
        facts["note"] = "it quantizes the dense layers itself, and not the embeddings"
    return bind, facts
