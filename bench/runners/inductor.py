"""`torch.compile` with its default backend, frozen weights and autotuning."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
import transformers

from bench.runners import Call, Facts, Job, compile_once
from bench.runners.onnx_in_torch import OnnxModule


def published_model(job: Job, loader: str, hub_name: str) -> Callable[..., list[torch.Tensor]]:
    model = getattr(transformers, loader).from_pretrained(hub_name, dtype="float32")
    model.config.use_cache = False
    if job.unquantized:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    return lambda **inputs: [model(**inputs)[0]]


def load(job: Job) -> tuple[Call, Facts]:
    # One for all rows, so that probing the CPU and precompiling headers count only once.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.cache.with_name("inductor"))
    torch.set_num_threads(job.options["threads"])
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = published_model(job, *job.source) if job.source else OnnxModule(job.model)
    compiled = torch.compile(model, mode="max-autotune", dynamic=job.options["dynamic"])
    inputs = {name: torch.from_numpy(array) for name, array in job.feeds.items()}

    def call() -> list[Any]:
        with torch.autocast("cpu", torch.bfloat16, enabled=job.is_bf16):
            outputs = compiled(**inputs)
        return [y.float() if y.dtype == torch.bfloat16 else y for y in outputs]

    facts: Facts = {"version": str(torch.__version__)}
    compile_once(job.cache, facts, call)
    if job.unquantized:
        facts["note"] = "it quantizes the dense layers itself, and not the embeddings"
    return call, facts
