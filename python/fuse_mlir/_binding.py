"""ONNX Runtime's I/O binding, for memory of the CPU."""

from __future__ import annotations

import ctypes
import importlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fuse_mlir._description import spell_type, to_dtype
from fuse_mlir._library import Error
from fuse_mlir._model import Array

if TYPE_CHECKING:
    from fuse_mlir._session import InferenceSession


def to_ort_values(arrays: Sequence[Array]) -> list[Any]:
    """Copies, since the `numpy()` of a value that borrows an array does not keep that alive."""
    allocate = importlib.import_module("onnxruntime").OrtValue.ortvalue_from_shape_and_type
    values = [allocate(array.shape, array.dtype.type) for array in arrays]
    for value, array in zip(values, arrays, strict=True):
        _view_ort_value("an output", value)[...] = array
    return values


def _check_device(name: str, device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"'{name}' is bound to the device '{device_type}', but Fuse runs on the CPU")


def _view(name: str, element_type: int | DTypeLike, shape: Sequence[int], address: int) -> Array:
    dtype = (
        to_dtype(spell_type(element_type))
        if isinstance(element_type, int)
        else np.dtype(element_type)
    )
    if min(shape, default=0) < 0:
        raise Error(f"'{name}' is bound with a negative size: {list(shape)}")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise Error(f"'{name}' is bound to a null pointer")
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.ndarray(tuple(shape), dtype, memory)


def _view_ort_value(name: str, value: Any) -> Array:
    _check_device(name, value.device_name())
    return _view(name, value.element_type(), value.shape(), value.data_ptr())


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`.

    Memory that is bound by its address must stay valid until it is unbound.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = {
            port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())
        }
        self._output_names = {port.name for port in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        # `None` stands for memory that the call allocates.
        self._outputs: dict[str, Array | None] = {}
        self._results: list[Array] = []
        # The `OrtValue`s whose memory is bound.
        self._input_owners: dict[str, object] = {}
        self._output_owners: dict[str, object] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if name not in self._input_names:
            raise Error(f"the model has no input '{name}'")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(name, device_type)
        self.bind_cpu_input(name, _view(name, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.bind_cpu_input(name, _view_ort_value(name, ortvalue))
        self._input_owners[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(name, device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise Error(f"the memory of the output '{name}' needs an element_type and a shape")
        else:
            self._bind_output(name, _view(name, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._bind_output(name, _view_ort_value(name, ortvalue))
        self._output_owners[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs, self._input_owners = {}, {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._output_owners, self._results = {}, {}, []

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has nothing to wait for."""

    def get_outputs(self) -> list[Any]:
        """The last call's outputs as ONNX Runtime's `OrtValue`s, in the order of binding."""
        return to_ort_values(self._get_results())

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [result.copy() for result in self._get_results()]

    def _get_results(self) -> list[Array]:
        if not self._results:
            raise Error("there are no outputs before run_with_iobinding has succeeded")
        return self._results

    def _bind_output(self, name: str, place: Array | None) -> None:
        if name not in self._output_names:
            raise Error(f"the model has no output '{name}'")
        self._outputs[name], self._results = place, []

    def _run(self, session: InferenceSession, run_options: Any) -> None:
        if session is not self._session:
            raise Error("an IOBinding must be used with the session that it was made for")
        if not self._outputs:
            raise Error("no output is bound")
        self._results = []
        # Through a copy, since callers bind an input's memory as an output too.
        results = session.run(list(self._outputs), self._inputs, run_options)
        for index, (name, place) in enumerate(self._outputs.items()):
            if place is None:
                continue
            result = results[index]
            if (place.dtype, place.shape) != (result.dtype, result.shape):
                raise Error(
                    f"the output '{name}' is {result.dtype}{list(result.shape)}, "
                    f"but is bound as {place.dtype}{list(place.shape)}"
                )
            place[...] = result
            results[index] = place
        self._results = results
