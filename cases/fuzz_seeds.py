"""Writes the importer's fuzzer a corpus of small models to start from."""

from __future__ import annotations

import argparse
import copy
import hashlib
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from cases import node_tests
from cases.graph import Array
from cases.random_graphs.generate import generate
from cases.workloads import workloads

MAX_BYTES = 8192
RANDOM_GRAPHS = 50


def with_constants(
    model: onnx.ModelProto, inputs: list[Array], is_constant: Callable[[Array], bool]
) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    for port, value in zip(model.graph.input, inputs, strict=False):
        if is_constant(value):
            model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    return model


def with_dynamic_sizes(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    for port in model.graph.input:
        for dim in port.type.tensor_type.shape.dim:
            if dim.dim_value > 1:
                dim.dim_param = f"n{dim.dim_value}"
    return model


def as_function(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model's one node in a local function, which is handed its attributes."""
    model = copy.deepcopy(model)
    (call,) = model.graph.node
    node = helper.make_node(call.op_type, call.input, call.output)
    node.attribute.extend(helper.make_attribute_ref(a.name, a.type) for a in call.attribute)
    names = [attribute.name for attribute in call.attribute]
    model.functions.append(
        helper.make_function("f", "F", call.input, call.output, [node], model.opset_import, names)
    )
    call.domain, call.op_type = "f", "F"
    return model


def from_node_tests() -> Iterator[onnx.ModelProto]:
    seen = set()
    for case in filter(node_tests.is_in_scope, node_tests.load()):
        assert case.model and case.data_sets
        nodes = case.model.graph.node
        if len(nodes) > 1:
            continue
        inputs = node_tests.to_arrays(case.data_sets[0][0])
        model = with_constants(case.model, inputs, lambda x: x.ndim <= 1 and x.size <= 8)
        yield model
        if (kind := (nodes[0].op_type, len(inputs), len(nodes[0].attribute))) not in seen:
            seen.add(kind)
            yield with_dynamic_sizes(model)
            yield with_constants(case.model, inputs, lambda x: True)
            yield as_function(model)


def from_lit_tests() -> Iterator[onnx.ModelProto]:
    for test in sorted((Path(__file__).parents[1] / "test/Target/ONNX").glob("*.test")):
        for text in re.split(r"^#--- \w+$", test.read_text(encoding="utf-8"), flags=re.M)[1:]:
            yield onnx.parser.parse_model(text)


def tidy(model: onnx.ModelProto) -> None:
    """Drops what only wastes mutations, and lists short tensors' elements for them to reach."""
    for field in ("producer_name", "producer_version"):
        model.ClearField(field)
    for port in model.graph.output:
        port.ClearField("type")
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) <= 16 and tensor.data_type != TensorProto.BFLOAT16:
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, values))


def main() -> None:
    parser = argparse.ArgumentParser("python -m cases.fuzz_seeds", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    graphs = [*workloads(small=True), *(generate(seed).graph for seed in range(RANDOM_GRAPHS))]
    for model in [*from_node_tests(), *from_lit_tests(), *(graph.model() for graph in graphs)]:
        tidy(model)
        if len(data := model.SerializeToString()) <= MAX_BYTES:
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


if __name__ == "__main__":
    main()
