"""Each engine is a module whose `load(path, threads)` gives a `Start`. They import little else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Tokens = NDArray[Any]
# Takes the latest token of each row, and gives the likeliest next ones, as `[batch, 1]`.
Step = Callable[[Tokens], Tokens]
# Makes an empty conversation for a batch, and for at most so many positions.
Start = Callable[[int, int], Step]
