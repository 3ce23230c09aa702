"""Lowers a tiny architecture to linalg with another compiler, and records what PyTorch computes.

`check_producers.py` runs this file in an environment that has the producers.
"""

from __future__ import annotations

import argparse
import importlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from cases.export import KINDS, Axes, Positional, Signature
from cases.export_tiny import ARCHITECTURES, FOLDER, POSITIONS, build

# The sizes of the call that is exported, and of another one for dynamic shapes.
CALLS = (
    {"batch": 2, "length": 7, "past": 5, "total": 12, "height": 40, "width": 32},
    {"batch": 3, "length": 19, "past": 4, "total": 23, "height": 64, "width": 48},
)
# What torchax's tables name and PyTorch has removed: two operators, and overloads for named
# dimensions. No model uses them.
REMOVED = """
    cholesky qr all.dimname all.dimname_out index_add.dimname index_copy.dimname index_copy_.dimname
    index_fill.Dimname_Scalar index_fill.Dimname_Tensor index_fill_.Dimname_Scalar
    index_fill_.Dimname_Tensor norm.names_ScalarOpt_dim norm.names_ScalarOpt_dim_dtype
    norm.names_dtype_out norm.names_out prod.dim_Dimname std.correction_names
    std.correction_names_out std.names_dim std.names_out std_mean.correction_names
    std_mean.names_dim unbind.Dimname
"""


def get_shape(example: torch.Tensor, axes: Axes, sizes: dict[str, Any]) -> list[Any]:
    return [sizes[axes[i]] if i in axes else size for i, size in enumerate(example.shape)]


@dataclass(frozen=True)
class Subject:
    name: str
    module: torch.nn.Module
    signature: Signature
    is_dynamic: bool

    def draw_inputs(self, sizes: dict[str, int]) -> tuple[torch.Tensor, ...]:
        """Random inputs. The first row of a mask ends in padding."""
        inputs = []
        for name, (example, axes) in self.signature.inputs.items():
            shape = get_shape(example, axes, sizes)
            if name == "attention_mask":
                inputs.append(torch.ones(shape, dtype=example.dtype))
                inputs[-1][0, -2:] = 0
            elif name == "input_ids":
                inputs.append(torch.randint(3, 50, shape))
            else:
                inputs.append(torch.randn(shape).to(example.dtype) * example.is_floating_point())
        return tuple(inputs)

    def export(self) -> torch.export.ExportedProgram:
        def describe(axes: Axes) -> dict[int, Any]:
            return {axis: torch.export.Dim.DYNAMIC for axis in axes if self.is_dynamic}

        shapes = tuple(describe(axes) for _, axes in self.signature.inputs.values())
        return torch.export.export(
            self.module, self.draw_inputs(CALLS[0]), dynamic_shapes=(shapes,)
        )


def run_iree(text: str, *passes: str) -> str:
    command = [str(Path(sys.executable).with_name("iree-opt")), *passes]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError("iree-opt: " + result.stderr.partition("error: ")[2])
    return result.stdout


def through_torch_mlir(subject: Subject) -> str:
    from torch_mlir import fx

    return str(fx.export_and_import(subject.export(), output_type="linalg-on-tensors"))


def import_torchax() -> Any:
    aten = torch.ops.aten
    for name in REMOVED.split():
        operator, _, overload = name.partition(".")
        if overload:
            setattr(getattr(aten, operator), overload, aten.geqrf.default)
        else:
            setattr(aten, operator, aten.geqrf)
    return importlib.import_module("torchax.export")


def draw_symbols(subject: Subject) -> dict[str, Any]:
    import jax

    used = {name for _, axes in subject.signature.inputs.values() for name in axes.values()}
    names = sorted(used - {"total"})
    # PyTorch's export takes for granted that no size is 0 or 1.
    bounds = [f"{name} >= {32 if name in ('height', 'width') else 2}" for name in names]
    bounds += [f"{name} <= {POSITIONS // 2}" for name in names]
    symbols = jax.export.symbolic_shape(", ".join(names), constraints=bounds)
    sizes = dict(zip(names, symbols, strict=True))
    return sizes | {"total": sizes.get("past", 0) + sizes.get("length", 0)}


def through_jax(subject: Subject) -> str:
    """torchax runs the exported program on JAX's operations, and IREE lowers their StableHLO."""
    import jax

    jax.config.update("jax_enable_x64", True)
    program = subject.export()
    weights, function = import_torchax().exported_program_to_jax(program)
    sizes = draw_symbols(subject) if subject.is_dynamic else CALLS[0]
    ports = [
        jax.ShapeDtypeStruct(get_shape(example, axes, sizes), example.numpy().dtype)
        for example, axes in subject.signature.inputs.values()
    ]
    traced = jax.jit(lambda *inputs: function(weights, inputs), keep_unused=True)
    exported = jax.export.export(traced)(*ports)
    passes = ("--iree-stablehlo-input-transformation-pipeline", "--inline", "--canonicalize")
    return run_iree(exported.mlir_module(), *passes)


def through_iree(subject: Subject) -> str:
    """IREE's importer reads the ONNX export."""
    from iree.compiler import ir
    from iree.compiler.extras import onnx_importer

    model = onnx.load(FOLDER / f"{subject.name}.dynamo.onnx")
    if not subject.is_dynamic:
        for port, example in zip(model.graph.input, subject.draw_inputs(CALLS[0]), strict=True):
            for dim, size in zip(port.type.tensor_type.shape.dim, example.shape, strict=True):
                dim.dim_value = size
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    stages = (
        "torch-onnx-to-torch-backend-pipeline,torch-backend-to-linalg-on-tensors-backend-pipeline"
    )
    return run_iree(str(module), f"--pass-pipeline=builtin.module({stages})")


PRODUCERS: dict[str, Callable[[Subject], str]] = {
    "torch-mlir": through_torch_mlir,
    "jax": through_jax,
    "iree": through_iree,
}


def lower(name: str, producer: str, is_dynamic: bool, folder: Path) -> None:
    """Writes `model.mlir` and `call0.npz`, ..., or else the producer's `error.txt`."""
    kind = KINDS[ARCHITECTURES[name][0]]
    model = build(*ARCHITECTURES[name]).get_submodule(kind.part)
    # PyTorch cannot decompose GPT-2's default attention: "Cannot view a tensor with shape ...".
    if model.config.model_type == "gpt2":
        model.set_attn_implementation("eager")
    # The producers look for every buffer in the state.
    for part in model.modules():
        part._non_persistent_buffers_set.clear()
    signature = kind.describe(model)
    subject = Subject(name, Positional(model, signature).eval(), signature, is_dynamic)
    with torch.no_grad():
        for number, sizes in enumerate(CALLS[: 1 + is_dynamic]):
            inputs = subject.draw_inputs(sizes)
            arrays = {f"input{i}": x.numpy() for i, x in enumerate(inputs)}
            arrays |= {f"output{i}": y.numpy() for i, y in enumerate(subject.module(*inputs))}
            np.savez(folder / f"call{number}.npz", **arrays)
        try:
            (folder / "model.mlir").write_text(PRODUCERS[producer](subject))
        except Exception as error:  # Each producer has errors of its own.
            (folder / "error.txt").write_text(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", metavar="NAME.PRODUCER.SHAPES")
    args = parser.parse_args()
    for case in args.cases:
        name, producer, shapes = case.split(".")
        (args.folder / case).mkdir(parents=True, exist_ok=True)
        lower(name, producer, shapes == "dynamic", args.folder / case)
