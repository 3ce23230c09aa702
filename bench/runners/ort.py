"""ONNX Runtime, on the model as it is."""

from __future__ import annotations

from pathlib import Path

import onnxruntime

from bench.runners import Bind, Facts, Job, compiling

onnxruntime.disable_telemetry_events()


def describe(job: Job) -> Facts:
    facts = {"version": onnxruntime.__version__}
    if job.is_bf16:
        facts["note"] = "it has no bf16, and runs f32"
    elif job.forgoes_avx512:
        facts["note"] = "it cannot be held to AVX2"
    return facts


def start_session(model: Path, job: Job, facts: Facts) -> Bind:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = job.options["threads"]
    settings.log_severity_level = 3
    with compiling(facts):
        session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    return lambda feeds: lambda: session.run(None, feeds)


def load(job: Job) -> tuple[Bind, Facts]:
    facts = describe(job)
    return start_session(job.model, job, facts), facts
