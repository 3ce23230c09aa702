"""The random choices that every generator makes."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Choices:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def options(self) -> dict[str, Any]:
        """For the compiler."""
        options: dict[str, Any] = {"threads": self.pick((1, 2, 3))}
        if self.chance(0.15) and platform.machine() == "x86_64":
            options["cpu"] = "x86-64-v2"
        return options | {name: False for name in ("fusion", "vectorize") if self.chance(0.08)}
