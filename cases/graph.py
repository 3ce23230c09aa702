"""A small builder of ONNX graphs, each with its inputs and expected results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]


def open_onnxruntime(model: onnx.ModelProto | Path) -> Any:
    options = onnxruntime.SessionOptions()
    # Its own fusions get several of the traps wrong.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options)


def run_onnxruntime(model: onnx.ModelProto | Path, feeds: dict[str, Array]) -> list[Array]:
    return list(open_onnxruntime(model).run(None, feeds))


def operator_name(node: onnx.NodeProto) -> str:
    """As in the importer's table: `Gelu`, or `com.microsoft.Gelu`."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """By the node, or by any in its subgraphs."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


class Graph:
    """`g.Add(a, b)` appends a node; arrays and Python numbers become initializers."""

    def __init__(
        self, name: str = "graph", opset: int = 17, dtype: DTypeLike = np.float32, seed: int = 0
    ) -> None:
        self.name, self.opset, self.dtype = name, opset, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        self.feeds: dict[str, Array] = {}
        self.declared: dict[str, Sequence[int | str | None]] = {}
        self.nodes: list[onnx.NodeProto] = []
        # How many nodes have moved into subgraphs, and how many of those are being built.
        self.nested = self.depth = 0
        self.initializers: list[onnx.TensorProto] = []
        self.outputs: Sequence[str] = ()
        self.kernels: Sequence[str] | None = None
        self.known: Sequence[Array] | None = None
        self.megabytes: int | None = None

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        return np.asarray(self.rng.standard_normal(shape) * scale).astype(self.dtype)

    def integers(self, *shape: int, low: int, high: int, dtype: DTypeLike = np.int64) -> Array:
        return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)

    def bytes(self, *shape: int, dtype: DTypeLike) -> Array:
        """The whole range of `np.int8` or `np.uint8`."""
        return self.integers(*shape, low=0, high=256, dtype=dtype)

    def input(
        self, name: str, value: ArrayLike, dims: Sequence[int | str | None] | None = None
    ) -> str:
        """`dims`: the declared shape, where a name or `None` is a dynamic dimension."""
        self.feeds[name] = np.asarray(value)
        self.declared[name] = self.feeds[name].shape if dims is None else dims
        return name

    def operand(self, value: ArrayLike) -> str:
        if isinstance(value, str):
            return value
        name = f"c{len(self.initializers)}"
        array = np.asarray(value, self.dtype if type(value) is float else None)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def microsoft(self, op: str, *operands: ArrayLike, **attributes: Any) -> Any:
        """Appends a node of the domain com.microsoft."""
        return getattr(self, f"com.microsoft.{op}")(*operands, **attributes)

    def __getattr__(self, qualified: str) -> Callable[..., Any]:
        domain, _, op = qualified.rpartition(".")
        if not op[0].isupper():
            raise AttributeError(op)

        def append(*operands: ArrayLike, results: int = 1, **attributes: Any) -> Any:
            name = f"{op.lower()}{self.nested + len(self.nodes)}"
            outputs = [f"{name}_{i}" for i in range(results)]
            inputs = [self.operand(operand) for operand in operands]
            attributes.setdefault("domain", domain or None)
            self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
            return outputs[0] if results == 1 else outputs

        return append

    def subgraph(
        self,
        build: Callable[..., Sequence[str]],
        inputs: Sequence[tuple[DTypeLike, Sequence[int] | None]] = (),
    ) -> onnx.GraphProto:
        """A graph attribute of the nodes that `build` appends, and of the values it returns.

        `inputs` are types and shapes, and `build` is given a name for each.
        """
        first = len(self.nodes)
        ports = [
            helper.make_tensor_value_info(
                f"in{self.nested + first}_{self.depth}_{index}",
                helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
                shape,
            )
            for index, (dtype, shape) in enumerate(inputs)
        ]
        self.depth += 1
        try:
            names = build(*(port.name for port in ports))
        finally:
            self.depth -= 1
        inner = self.nodes[first:]
        del self.nodes[first:]
        self.nested += len(inner)
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        return helper.make_graph(inner, f"{inner[0].name}_graph", ports, outputs)

    def returns(
        self,
        *outputs: str,
        kernels: Sequence[str] | None = None,
        known: Sequence[Array] | None = None,
        megabytes: int | None = None,
    ) -> Graph:
        """`kernels`: the kinds it must compile to. `known`: results where ONNX Runtime errs.

        `megabytes`: the most that its weights and workspace may take.
        """
        self.outputs, self.kernels, self.known, self.megabytes = outputs, kernels, known, megabytes
        return self

    def drop_unused(self) -> set[str]:
        """Removes the nodes and initializers that no output needs. Returns the names in use."""
        needed = set(self.outputs)
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(names_read(node))
        self.nodes = [node for node in self.nodes if needed.intersection(node.output)]
        self.initializers = [tensor for tensor in self.initializers if tensor.name in needed]
        return needed

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), self.declared[name]
            )
            for name, value in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, self.name, inputs, outputs, self.initializers)
        versions = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*version) for version in versions.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        # This gives the outputs their types. The rest is left for the importer to work out.
        model = onnx.shape_inference.infer_shapes(model)
        del model.graph.value_info[:]
        return model

    def expected(self) -> Sequence[Array]:
        return run_onnxruntime(self.model(), self.feeds) if self.known is None else self.known

    def save(self, folder: Path) -> Path:
        """Writes `model.onnx` and a `.npy` file for each input, which `fuse-run` takes."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        for name, value in self.feeds.items():
            np.save(folder / f"{name}.npy", value)
        return folder / "model.onnx"


class Catalog(dict[str, Callable[[], Graph]]):
    """Graphs by the names of the functions that build them."""

    def add(
        self, opset: int = 17, dtype: DTypeLike = np.float32
    ) -> Callable[[Callable[[Graph], Graph]], None]:
        def register(build: Callable[[Graph], Graph]) -> None:
            self[build.__name__] = lambda: build(Graph(build.__name__, opset, dtype))

        return register
