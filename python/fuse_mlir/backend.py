"""Fuse as an `onnx.backend`. Unlike the rest of the package, this needs the onnx package."""

from __future__ import annotations

import re
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper
from onnx.backend import base

from fuse_mlir import Error, Model, compile

Array = NDArray[Any]

# How the importer says that a model would compile if it knew more about the inputs.
_NEEDS_VALUES = re.compile(r"takes the values of the input '(.*)'$", re.DOTALL)
_NEEDS_SHAPES = re.compile(r"(fix the inputs' shapes|must be given a shape)$")
_MAX_COMPILATIONS = 16


class PreparedModel(base.BackendRep):
    """Compiles once, or else once for each value of the inputs that set a shape or an axis."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._options = options
        constants = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [port.name for port in model.graph.input if port.name not in constants]
        self._constants = [port.name for port in model.graph.input if port.name in constants]
        self._results = base.namedtupledict("Outputs", [port.name for port in model.graph.output])
        self._frozen: list[str] = []
        self._fixes_shapes = False
        self._compiled: OrderedDict[Hashable, Model] = OrderedDict()
        self._lock = threading.Lock()
        self._model = onnx.ModelProto()
        try:
            self._compiled[self._key({})] = compile(model, **options)
        except Error as error:
            self._learn_from(error)
            self._model.CopyFrom(model)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Takes arrays by name, or in the graph's order. The results have an order and names."""
        if kwargs:
            raise Error(f"options go to `prepare`, not to `run`: {', '.join(kwargs)}")
        feeds = {name: np.asarray(value) for name, value in self._by_name(inputs).items()}
        if missing := [name for name in self._inputs if name not in feeds]:
            raise Error("\n".join(f"the input '{name}' is missing" for name in missing))
        with self._lock:
            model = self._specialize(feeds)
            rest = {name: value for name, value in feeds.items() if name not in self._frozen}
        return self._results(*model.run(rest))

    def _by_name(self, inputs: Any) -> Mapping[str, ArrayLike]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self._inputs):
            message = f"got {len(values)} inputs, but the model takes {self._inputs}"
            if self._constants and len(values) > len(self._inputs):
                message += f"; {self._constants} have initializers, so they cannot be fed"
            raise Error(message)
        return dict(zip(self._inputs, values, strict=True))

    def _learn_from(self, error: Error) -> None:
        """Notes what the next attempt must fix, or raises `error` if nothing would help."""
        needed = _NEEDS_VALUES.search(str(error))
        if needed and needed[1] in self._inputs and needed[1] not in self._frozen:
            self._frozen.append(needed[1])
        elif _NEEDS_SHAPES.search(str(error)) and not self._fixes_shapes:
            self._fixes_shapes = True
        else:
            raise error

    def _shapes(self, feeds: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
        names = self._inputs if self._fixes_shapes else []
        return {name: feeds[name].shape for name in names if name not in self._frozen}

    def _key(self, feeds: Mapping[str, Array]) -> Hashable:
        values = ((feeds[n].dtype, feeds[n].shape, feeds[n].tobytes()) for n in self._frozen)
        return (*values, *self._shapes(feeds).items())

    def _specialize(self, feeds: Mapping[str, Array]) -> Model:
        while (key := self._key(feeds)) not in self._compiled:
            model = onnx.ModelProto()
            model.CopyFrom(self._model)
            model.graph.initializer.extend(self._freeze(name, feeds[name]) for name in self._frozen)
            shapes = {**self._shapes(feeds), **(self._options.get("shapes") or {})}
            try:
                self._compiled[key] = compile(model, **{**self._options, "shapes": shapes})
            except Error as error:
                self._learn_from(error)
        self._compiled.move_to_end(key)
        if len(self._compiled) > _MAX_COMPILATIONS:
            self._compiled.popitem(last=False)
        return self._compiled[key]

    def _freeze(self, name: str, value: Array) -> onnx.TensorProto:
        port = next(port for port in self._model.graph.input if port.name == name)
        dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if value.dtype.name != dtype.name:
            raise Error(f"the input '{name}' has type {value.dtype}, but the model takes {dtype}")
        return numpy_helper.from_array(value.astype(dtype), name)


class Backend(base.Backend):
    """Keyword arguments are the options of `fuse_mlir.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether `prepare` would accept the model. It generates no code to find out."""
        try:
            cls.prepare(model, device, **{**kwargs, "stop_after": "normalize"})
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise Error(f"Fuse runs on the CPU, not on '{device}'")
        # ONNX's test runner hands its tolerances to the backend too.
        options = {name: value for name, value in kwargs.items() if name not in ("atol", "rtol")}
        return PreparedModel(model, **options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Array, ...]:
        """Runs one node, in `opset_version` or else in the opset of its operator's last change."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise Error(f"got {len(inputs)} inputs, but the node takes {names}")
            inputs = dict(zip(names, inputs, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        is_known = onnx.defs.has(node.op_type)
        newest = onnx.defs.get_schema(node.op_type).since_version if is_known else 1
        opset = helper.make_opsetid("", kwargs.pop("opset_version", newest))
        graph = helper.make_graph([node], node.op_type, ports, results)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)


# As with other backends, the module itself serves as one.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
