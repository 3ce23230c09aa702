"""One module for each engine, whose `load` takes a `Job` and returns a `Bind` and facts.

Each runs in its peer's own environment, so this file needs only NumPy.
"""

from __future__ import annotations

import json
import resource
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Call = Callable[[], Sequence[Any]]
# Does what a user would do once for these inputs, and gives the call that is timed.
Bind = Callable[[Feeds], Call]
Facts = dict[str, Any]


@dataclass(frozen=True)
class Job:
    model: Path
    feeds: Feeds
    options: dict[str, Any]
    # A folder that lasts, for this peer, model, options and machine.
    cache: Path
    # The class of transformers and the hub's name, if the model is a published one.
    source: tuple[str, str] | None
    # The f32 model, if `model` is its quantized form.
    unquantized: Path | None
    # The kind of `cases/export.py`, if the model is a published encoder of text.
    encoder: str | None

    @property
    def is_bf16(self) -> bool:
        return self.options.get("precision") == "bf16"

    @property
    def forgoes_avx512(self) -> bool:
        cpu = Path("/proc/cpuinfo").read_text()
        return self.options.get("cpu") == "x86-64-v3" and "avx512f" in cpu


def peak_bytes() -> int:
    """Of this process or a compiler that it ran. Its own `getrusage` would count the parent's."""
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return 1024 * max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)


@contextmanager
def compiling(facts: Facts) -> Iterator[None]:
    """Adds the cost of the block to `facts`."""
    start = time.perf_counter()
    yield
    seconds = facts.get("compile_seconds", 0) + time.perf_counter() - start
    facts.update(compile_seconds=seconds, peak_bytes=max(peak_bytes(), facts.get("peak_bytes", 0)))


def compile_once(folder: Path, facts: Facts, build: Callable[[], object]) -> None:
    """Has `build` fill `folder`, unless it did before. `facts` gets the cost of that first time."""
    record, cost = folder / "cost.json", Facts()
    if record.exists():
        cost = json.loads(record.read_text())
    # Another version of the peer, or other settings, would compile something else.
    facts["cached"] = cost.pop("of", None) == (identity := json.dumps(facts))
    if not facts["cached"]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with compiling(cost := {}):
            build()
        (staged := folder / "cost.partial").write_text(json.dumps({**cost, "of": identity}))
        staged.rename(record)
    facts.update(cost)
