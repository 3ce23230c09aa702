"""Races Fuse against itself: unfused, generated, with oneDNN, and as `offload=auto` chooses."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from typing import Any

from bench.race import Result

VARIANTS: dict[str, dict[str, Any]] = {
    "fuse-unfused": {"offload": "none", "fusion": False},
    "fuse-generated": {"offload": "none"},
    "fuse-onednn": {"offload": "all"},
    "fuse-auto": {"offload": "auto"},
}
TITLES = ("unfused ms", "passes", "generated ms", "passes", "oneDNN ms", "passes", "auto ms")


def format_regret(results: Mapping[str, Result]) -> str:
    """How much longer `auto` takes than the better of `none` and `all`, round by round."""
    if any(results[name].error for name in VARIANTS):
        return ""
    choices = (results[name].seconds for name in ("fuse-generated", "fuse-onednn"))
    best = min(choices, key=statistics.median)
    ratios = (a / b for a, b in zip(results["fuse-auto"].seconds, best, strict=True))
    return f"{statistics.median(ratios) - 1:+.0%}"
