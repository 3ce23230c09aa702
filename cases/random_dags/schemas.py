"""The schemas of the operators that ONNX Runtime defines, and ONNX does not."""

from __future__ import annotations

import functools
from typing import Any

from onnx.defs import OpSchema
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema


@functools.cache
def _definitions() -> dict[str, Any]:
    return {f"{each.domain}.{each.name}".lstrip("."): each for each in get_all_operator_schema()}


def _port(port: Any) -> OpSchema.FormalParameter:
    option = getattr(OpSchema.FormalParameterOption, port.option.name)
    return OpSchema.FormalParameter(
        port.name, port.typeStr, param_option=option, is_homogeneous=port.isHomogeneous
    )


def onnxruntime_schema(op: str) -> OpSchema:
    """`op` has its domain, as in `com.microsoft.Gelu`."""
    given = _definitions()[op]
    return OpSchema(
        given.name,
        given.domain,
        given.since_version,
        inputs=[*map(_port, given.inputs)],
        outputs=[*map(_port, given.outputs)],
        type_constraints=[
            (each.type_param_str, each.allowed_type_strs, "") for each in given.type_constraints
        ],
        attributes=[
            OpSchema.Attribute(name, getattr(OpSchema.AttrType, each.type.name), required=False)
            for name, each in given.attributes.items()
        ],
    )
