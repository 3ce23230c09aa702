from __future__ import annotations

import sys

from bench.runners import Bind, Call, Facts, Feeds, Job, compiling


def load(job: Job) -> tuple[Bind, Facts]:
    # Or else importing OpenVINO would report its use.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    facts: Facts = {"version": openvino.__version__.partition("-")[0]}
    # Left to itself, it takes bf16 wherever the CPU has it.
    precision = "bf16" if job.is_bf16 else "f32"
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": job.options["threads"],
        "ENABLE_HYPER_THREADING": True,
    }
    core = openvino.Core()
    with compiling(facts):
        model = core.read_model(job.model)
        if not job.options["dynamic"]:
            model.reshape({name: list(array.shape) for name, array in job.feeds.items()})
        compiled = core.compile_model(model, "CPU", settings)
    facts["threads"] = compiled.get_property("INFERENCE_NUM_THREADS")
    if (chosen := compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()) != precision:
        facts["note"] = f"it runs {chosen} on this CPU"
    if job.forgoes_avx512:
        ops = compiled.get_runtime_model().get_ordered_ops()
        if count := sum("mlas" in op.get_rt_info()["primitiveType"].astype(str) for op in ops):
            facts["note"] = f"{count} of its products run in MLAS, which cannot be held to AVX2"
    request = compiled.create_infer_request()

    def bind(feeds: Feeds) -> Call:
        return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()

    return bind, facts
