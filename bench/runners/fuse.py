from __future__ import annotations

import fuse_mlir
from bench.runners import Call, Facts, Job, compiling

CONTRACTIONS = ("dense", "matmul", "attention", "conv")


def load(job: Job) -> tuple[Call, Facts]:
    options, facts = dict(job.options), Facts()
    if not options.pop("dynamic"):
        options["shapes"] = {name: array.shape for name, array in job.feeds.items()}
    try:
        with compiling(facts):
            model = fuse_mlir.compile(job.model, **options)
    except fuse_mlir.Error as error:
        raise SystemExit(str(error)) from None
    report = model.report()
    records = zip(report["kernels"], model.profile(job.feeds), strict=True)
    work = [(kernel["kind"], record["flops"]) for kernel, record in records]
    facts["weights_bytes"] = report["weights_bytes"]
    facts["backends"] = [kernel["backend"] for kernel in report["kernels"]]
    facts["flops"] = sum(flops for kind, flops in work if kind in CONTRACTIONS)
    facts["dense_flops"] = sum(flops for kind, flops in work if kind == "dense")
    return lambda: model.run(job.feeds), facts
