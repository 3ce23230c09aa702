from __future__ import annotations

from collections import defaultdict

import numpy as np

import fuse_mlir
from bench.batching import MASK, Batching
from bench.runners import Bind, Facts, Feeds, Job, compiling

CONTRACTIONS = ("dense", "matmul", "attention", "conv")
# A text's work is quadratic in its length, so three lengths give that of any.
PROBES = (8, 16, 32)


def sum_by_kind(model: fuse_mlir.Model, feeds: Feeds) -> tuple[dict[str, int], dict[str, float]]:
    """The operations and the seconds of each kind of kernel."""
    flops, seconds = defaultdict[str, int](int), defaultdict[str, float](float)
    for kernel, record in zip(model.report()["kernels"], model.profile(feeds), strict=True):
        flops[kernel["kind"]] += record["flops"]
        seconds[kernel["kind"]] += record["seconds"]
    return flops, seconds


def real_tokens_flops(model: fuse_mlir.Model, texts: Feeds) -> dict[str, int]:
    """As if each text ran alone."""
    probes = [
        sum_by_kind(model, {name: np.ones((1, length), x.dtype) for name, x in texts.items()})[0]
        for length in PROBES
    ]
    fits = {kind: np.polyfit(PROBES, [probe[kind] for probe in probes], 2) for kind in probes[0]}
    return {kind: round(np.polyval(fit, texts[MASK].sum(1)).sum()) for kind, fit in fits.items()}


def load(job: Job) -> tuple[Bind, Facts]:
    options, facts = dict(job.options), Facts()
    batching = options.pop("batching", None)
    if not options.pop("dynamic"):
        options["shapes"] = {name: array.shape for name, array in job.feeds.items()}
    try:
        with compiling(facts):
            model = fuse_mlir.compile(job.model, **options)
    except fuse_mlir.Error as error:
        raise SystemExit(str(error)) from None
    report, feeds = model.report(), job.feeds
    if batching:
        feeds = Batching(**batching).split(feeds, batching["sizes"][0])[0].feeds
    # The first call would count the faults of new pages.
    model.run(feeds)
    flops, facts["kind_seconds"] = sum_by_kind(model, feeds)
    if batching:
        flops = real_tokens_flops(model, job.feeds)
    facts["weights_bytes"] = report["weights_bytes"]
    facts["backends"] = [kernel["backend"] for kernel in report["kernels"]]
    facts["flops"] = sum(flops.get(kind, 0) for kind in CONTRACTIONS)
    facts["dense_flops"] = flops.get("dense", 0)
    return lambda feeds: lambda: model.run(feeds), facts
