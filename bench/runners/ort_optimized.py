"""ONNX Runtime, after its offline transformer optimizer."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import onnx
import onnxruntime

from bench.runners import Bind, Facts, Job, compile_once
from bench.runners.ort import describe, start_session

MODEL_TYPES = {"AutoModelForCausalLM": "gpt2", "AutoModelForImageClassification": "vit"}


def simplify(source: Path, target: Path) -> None:
    """The optimizer's own first step, which would import PyTorch to ask about GPUs."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(target)
    # From a path, the result would refer to external data that is not beside it.
    whole = onnx.load(source).SerializeToString()
    onnxruntime.InferenceSession(whole, settings, disabled_optimizers=["ConstantSharing"])


def load(job: Job) -> tuple[Bind, Facts]:
    facts, path, fusions = describe(job), job.cache / "model.onnx", job.cache / "fusions.json"

    def optimize() -> None:
        # These take longer to import than a cached model takes to load.
        from onnxruntime.quantization import quantize_dynamic
        from onnxruntime.transformers.optimizer import optimize_model

        model_type = MODEL_TYPES.get(job.source[0] if job.source else "", "bert")
        with tempfile.TemporaryDirectory() as folder:
            # Its patterns are those of f32 models, so it comes before the quantizer.
            simplify(job.unquantized or job.model, simple := Path(folder, "simple.onnx"))
            optimized = optimize_model(str(simple), model_type, opt_level=0)
        counts = optimized.get_fused_operator_statistics()
        fusions.write_text(json.dumps({name: count for name, count in counts.items() if count}))
        if job.unquantized:
            del optimized.model.graph.value_info[:]
            settings = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(optimized.model, path, extra_options=settings)
        else:
            optimized.save_model_to_file(str(path))

    # The cost of an offline step is no part of the time to load.
    compile_once(job.cache, {"version": facts["version"]}, optimize)
    facts["fusions"] = json.loads(fusions.read_text())
    if job.encoder and not any("Attention" in name for name in facts["fusions"]):
        notes = [facts.get("note"), "its optimizer does not recognize this export's attention"]
        facts["note"] = "; ".join(filter(None, notes))
    return start_session(path, job, facts), facts
