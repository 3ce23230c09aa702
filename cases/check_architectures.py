"""The checks of `scripts/test-models` on each family of models, and on a service's calls."""

from __future__ import annotations

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError

import fuse_mlir
from cases.architectures import find_unfused, memory_growth, threads_agree
from cases.feeds import random_feeds
from cases.graph import run_onnxruntime
from cases.models import FAMILIES, MODELS

# Of the largest expected magnitude.
TOLERANCE = 1e-4
SIZES = (
    {"batch": 1, "length": 1, "past": 9, "height": 224, "width": 224},
    {"batch": 2, "length": 37, "past": 0, "height": 97, "width": 131},
)
MAX_GROWTH_BYTES = 4 << 20


def is_withheld(hub_name: str) -> bool:
    """Whether the hub answers, but refuses this model, as a mirror may."""
    try:
        hf_hub_download(hub_name, "config.json")
    except OSError as error:
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if isinstance(answer, HfHubHTTPError) and answer.response.status_code in (401, 403, 404):
            return True
        raise
    return False


def check_family(name: str) -> bool:
    if is_withheld(hub_name := FAMILIES[name].hub_name):
        print(f"{name:26} SKIPPED, since the hub does not serve {hub_name}", flush=True)
        return True
    path = FAMILIES[name].path()
    model = fuse_mlir.compile(path)
    errors = []
    for sizes in SIZES:
        feeds = random_feeds(model.inputs, **sizes)
        for got, want in zip(model.run(feeds), run_onnxruntime(path, feeds), strict=True):
            is_alike = got.shape == want.shape
            errors.append(np.abs(got - want).max() / np.abs(want).max() if is_alike else np.inf)
    error, report = np.max(errors), model.report()
    unfused = find_unfused(path, report)
    passes = bool(error <= TOLERANCE) and not unfused
    print(
        f"{name:26} {len(report['kernels']):4} kernels  relative error {error:.1e}  "
        f"unfused: {', '.join(unfused) or 'none'}  {'ok' if passes else 'FAILED'}",
        flush=True,
    )
    return passes


def check_service(name: str) -> bool:
    path = MODELS[name.removesuffix("-service")].path()
    growth = memory_growth(path, calls=1000, batch=4, length=64)
    agree = threads_agree(fuse_mlir.compile(path), calls=40, batch=4, length=64)
    passes = growth <= MAX_GROWTH_BYTES and agree
    print(
        f"{name:26} 1,000 calls add {growth / 1e6:.1f} MB, and four threads "
        f"{'agree' if agree else 'disagree'} with one  {'ok' if passes else 'FAILED'}",
        flush=True,
    )
    return passes
