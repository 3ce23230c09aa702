"""What people do to a model before they publish it: optimum's and ONNX Runtime's tools.

Each function gives a folder or file of the cache, which it makes on first use.
"""

from __future__ import annotations

import subprocess
from collections.abc import Iterable
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization

from cases.graph import Array
from cases.models import libraries_python, made_once


def _run_optimum(*arguments: str | Path) -> None:
    subprocess.run([libraries_python().with_name("optimum-cli"), *arguments], check=True)


def optimum_export(hub_name: str, task: str) -> Path:
    return made_once(
        f"optimum-{hub_name.partition('/')[2]}",
        lambda out: _run_optimum("export", "onnx", "--model", hub_name, "--task", task, out),
    )


def optimum_rewrite(name: str, source: Path, command: str, flag: str) -> Path:
    """`command` is `optimize`, with a flag such as `-O2`, or `quantize`, with a preset."""
    folder = made_once(
        name,
        lambda out: _run_optimum("onnxruntime", command, "--onnx_model", source, flag, "-o", out),
    )
    (path,) = folder.glob("*.onnx")
    return path


def session_optimized(name: str, source: Path, level: str) -> Path:
    """The graph that a session saves at `ORT_ENABLE_<level>`."""

    def make(out: Path) -> None:
        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = getattr(levels, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath = str(out / "model.onnx")
        onnxruntime.InferenceSession(source, options)

    return made_once(name, make) / "model.onnx"


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calls: Iterable[dict[str, Array]]) -> None:
        self.calls = iter(calls)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.calls, None)


def statically_quantized(
    name: str, source: Path, form: str, calls: Iterable[dict[str, Array]]
) -> Path:
    """Its products, in the form `QDQ` or `QOperator`."""

    def make(out: Path) -> None:
        quantization.quantize_static(
            source,
            out / "model.onnx",
            _Calibration(calls),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            # Without VNNI, ONNX Runtime's sums saturate on weights of 8 full bits.
            reduce_range=True,
            # No scale serves a mask's lowest float, so the sums stay floats.
            op_types_to_quantize=["MatMul"],
        )

    return made_once(name, make) / "model.onnx"


def in_four_bits(name: str, source: Path) -> Path:
    """Its dense layers, in blocks of 32."""

    def make(out: Path) -> None:
        # Importing it switches on every library's log.
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
        quantizer.process()
        onnx.save(quantizer.model.model, out / "model.onnx")

    return made_once(name, make) / "model.onnx"
