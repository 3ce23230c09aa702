"""Decides whether a peer's outputs are right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter

from cases.graph import Array

# As a fraction of the reference's largest magnitude. Other types must be equal.
TOLERANCE = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3}
# Whoever misses the tolerance by less than this factor is still timed, and marked. If that is Fuse,
# the command fails all the same.
SLACK = 100
# How much further than ONNX Runtime a rounded result may be from that of the f32 model.
MARGIN = 1.1
# The first in which Cast knows bf16.
BF16_OPSET = 13


class WrongOutputError(Exception):
    pass


def check_layouts(outputs: Sequence[Array], expected: Sequence[Array]) -> None:
    if [(a.dtype, a.shape) for a in outputs] != [(a.dtype, a.shape) for a in expected]:
        raise WrongOutputError("its outputs' types or shapes are not those of ONNX Runtime")


def compare(outputs: Sequence[Array], expected: Sequence[Array], slack: float = 1) -> float:
    """The largest absolute error. Raises `WrongOutputError` if it is too large."""
    check_layouts(outputs, expected)
    largest = 0.0
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        error = float(np.abs(got[differs].astype(np.float64) - want[differs]).max(initial=0))
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        if not error <= slack * TOLERANCE.get(want.dtype.name, 0) * scale:
            raise WrongOutputError(f"its output {index} is {error:.1e} from that of ONNX Runtime")
        largest = max(largest, error)
    return largest


def distance(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    """The root of the mean squared difference, over the elements of all outputs."""
    check_layouts(outputs, expected)
    pairs = zip(outputs, expected, strict=True)
    errors = np.concatenate([(got.astype(np.float64) - want).ravel() for got, want in pairs])
    if not np.isfinite(errors).all():
        raise WrongOutputError("its outputs, or those of the f32 model, are not all finite")
    return float(np.sqrt(np.mean(errors**2)))


@dataclass(frozen=True)
class Reference:
    """ONNX Runtime's outputs for a row."""

    outputs: Sequence[Array]
    # Those of the f32 model, if the row rounds to int8 or bf16. One rounding that falls the other
    # way spreads through a model, so two right answers are then far from each other.
    unrounded: Sequence[Array] | None = None

    def judge(self, outputs: Sequence[Array], slack: float = 1) -> dict[str, float | bool]:
        if self.unrounded is None:
            try:
                return {"error": compare(outputs, self.outputs)}
            except WrongOutputError:
                return {"error": compare(outputs, self.outputs, slack), "further": True}
        ours, theirs = distance(outputs, self.unrounded), distance(self.outputs, self.unrounded)
        return {"distance": ours, "reference_distance": theirs, "further": ours > MARGIN * theirs}


def with_bf16_products(path: Path) -> onnx.ModelProto:
    """The model with each product's f32 factors rounded to bf16, which ONNX Runtime lacks."""
    model = onnx.load(path)
    if next(entry.version for entry in model.opset_import if not entry.domain) < BF16_OPSET:
        model = onnx.version_converter.convert_version(model, BF16_OPSET)
    nodes = []
    for position, node in enumerate(model.graph.node):
        for index in range(2 if node.op_type in ("MatMul", "Gemm", "Conv") else 0):
            for to in (onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT):
                rounded = f"factor {index} of node {position} as type {to}"
                nodes.append(onnx.helper.make_node("Cast", [node.input[index]], [rounded], to=to))
                node.input[index] = rounded
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model
