"""The graphs of `cases/workloads.py` as PyTorch modules, op for op, for Dynamo to trace."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

TYPES = {TensorProto.FLOAT: torch.float32, TensorProto.FLOAT16: torch.float16}

# Each takes the operands, then the attributes. One that is not named here is an error.
OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "Add": torch.add,
    "BatchNormalization": lambda x, scale, shift, mean, variance: functional.batch_norm(
        x, mean, variance, scale, shift
    ),
    "Cast": lambda x, to: x.to(TYPES[to]),
    "Conv": lambda x, w, pads: functional.conv2d(x, w, padding=pads[:2]),
    "Div": torch.div,
    "Erf": torch.erf,
    "Gemm": lambda x, w, transB: functional.linear(x, w if transB else w.T),  # noqa: N803
    "IsNaN": torch.isnan,
    "MatMul": torch.matmul,
    "MatMulInteger": torch._int_mm,
    "Mul": torch.mul,
    "Pow": torch.pow,
    "ReduceMean": lambda x, axes: x.mean(axes, keepdim=True),
    "Relu": torch.relu,
    "Reshape": torch.reshape,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
    "Where": torch.where,
}


class OnnxModule(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        super().__init__()
        graph = onnx.load(path).graph
        if unknown := sorted({node.op_type for node in graph.node} - OPERATORS.keys()):
            raise SystemExit(f"the benchmark has no PyTorch form of {', '.join(unknown)}")
        # Shapes and scalars are Python's numbers, as they are in a model written by hand.
        self.numbers: dict[str, Any] = {}
        self.weights = torch.nn.ParameterDict()
        for tensor in graph.initializer:
            array = numpy_helper.to_array(tensor)
            if array.ndim == 0 or tensor.data_type == TensorProto.INT64:
                self.numbers[tensor.name] = array.tolist()
            else:
                self.weights[tensor.name] = torch.nn.Parameter(torch.tensor(array), False)
        self.steps = [
            (
                node.output[0],
                OPERATORS[node.op_type],
                list(node.input),
                {a.name: helper.get_attribute_value(a) for a in node.attribute},
            )
            for node in graph.node
        ]
        self.outputs = [output.name for output in graph.output]

    def forward(self, **inputs: torch.Tensor) -> list[torch.Tensor]:
        values = {**self.numbers, **dict(self.weights.items()), **inputs}
        for result, operator, operands, attributes in self.steps:
            values[result] = operator(*[values[name] for name in operands], **attributes)
        return [values[name] for name in self.outputs]
