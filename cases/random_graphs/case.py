"""A graph with its calls and options, and the check of what it compiles to."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import fuse_mlir
from cases.graph import Array, Graph
from cases.random_graphs.reference import evaluate

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Case:
    graph: Graph
    # One compiled model must serve every call. Their shapes differ if the graph's are dynamic.
    calls: list[Feeds]
    options: dict[str, Any]
    # Whether it has something that docs/shapes.md promises only for fixed shapes.
    may_need_shapes: bool = False

    def returning(self, outputs: Iterable[str]) -> Case:
        """A copy without what these outputs do not need."""
        graph = copy.copy(self.graph).returns(*outputs)
        needed = graph.drop_unused()
        calls = [{name: x for name, x in feeds.items() if name in needed} for feeds in self.calls]
        graph.feeds = calls[0]
        return replace(self, graph=graph, calls=calls)

    def save(self, folder: Path) -> list[str]:
        """Writes the model, its text and each call's inputs. Returns a command for each call."""
        folder.mkdir(parents=True, exist_ok=True)
        model = self.graph.model()
        onnx.save(model, folder / "model.onnx")
        (folder / "model.txt").write_text(onnx.printer.to_text(model))
        flags = [f"--{name}={str(value).lower()}" for name, value in self.options.items()]
        commands = []
        for index, feeds in enumerate(self.calls):
            paths = {name: folder / f"call{index}.{name}.npy" for name in feeds}
            for name, path in paths.items():
                np.save(path, feeds[name])
            inputs = [f"--input={name}={path}" for name, path in paths.items()]
            commands.append(" ".join(["fuse-run", str(folder / "model.onnx"), *flags, *inputs]))
        return commands


@dataclass(frozen=True)
class Fault:
    """`kind` is the same for faults that are likely to have one cause."""

    kind: str
    detail: str = ""

    def __str__(self) -> str:
        return self.detail or self.kind


def find_mismatch(graph: Graph, feeds: Feeds, outputs: Sequence[Array]) -> Fault | None:
    values = evaluate(graph, feeds)
    for name, got in zip(graph.outputs, outputs, strict=True):
        want = values[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            detail = f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
            return Fault("wrong type", detail)
        with np.errstate(all="ignore"):
            wrong = np.argwhere(want.rejects(got))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            return Fault(
                "wrong value",
                f"{name}{list(at)} is {got[at].item()}, not from {want.low[at]} to "
                f"{want.high[at]}; {len(wrong)} of {got.size} elements are out of bounds",
            )
    return None


def _refusal(error: fuse_mlir.Error) -> Fault:
    """Its kind is the message without names, shapes and numbers."""
    message = str(error).strip()
    words = re.sub(r"'[^']*'|\[[^]]*\]|\([^()]*\)|-?\d+", "_", message.partition("\n")[0])
    return Fault(f"refused: {words.removeprefix('model.onnx: ')}", f"refused: {message[:600]}")


def _find_fault(case: Case, calls: Sequence[Feeds], **options: Any) -> Fault | None:
    model = fuse_mlir.compile(case.graph.model(), **case.options, **options)
    for feeds in calls:
        copies = {name: array.copy() for name, array in feeds.items()}
        if mismatch := find_mismatch(case.graph, feeds, model.run(copies)):
            return mismatch
        if any(copies[name].tobytes() != array.tobytes() for name, array in feeds.items()):
            return Fault("an input was overwritten")
    return None


def _find_fault_with_fixed_shapes(case: Case) -> Fault | None:
    for feeds in case.calls:
        shapes = {name: array.shape for name, array in feeds.items()}
        if fault := _find_fault(case, [feeds], shapes=shapes):
            return fault
    return None


def find_fault(case: Case) -> Fault | None:
    """A refusal is a fault, unless the docs announce it and the next step that they name works."""
    try:
        try:
            return _find_fault(case, case.calls)
        except fuse_mlir.Error as error:
            if not (case.may_need_shapes and "fix the inputs' shapes" in str(error)):
                raise
            return _find_fault_with_fixed_shapes(case)
    except fuse_mlir.Error as error:
        return _refusal(error)
