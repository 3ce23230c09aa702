"""Turns the arguments of `compile` and `load` into the C API's."""

from __future__ import annotations

import ctypes
import operator
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from fuse_mlir._interrupt import interruptibly
from fuse_mlir._library import Error, FuseOption, check, encode, encode_path, library, take_message
from fuse_mlir._model import Model


@runtime_checkable
class OnnxModel(Protocol):
    """An `onnx.ModelProto`, without needing the onnx package."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _spell_shape(name: str, shape: Sequence[int | None]) -> str:
    try:
        return f"{name}:{'x'.join('?' if size is None else str(size) for size in shape)}"
    except TypeError:
        raise Error(f"the shape of '{name}' must be a sequence, not {shape!r}") from None


def _spell_subscript(part: Any) -> str:
    if part is None or part is Ellipsis:
        return "None" if part is None else "..."
    if isinstance(part, slice):
        bounds = [part.start, part.stop] + ([] if part.step is None else [part.step])
        return ":".join("" if bound is None else str(operator.index(bound)) for bound in bounds)
    if isinstance(part, bool):  # NumPy takes it for a mask.
        raise TypeError
    return str(operator.index(part))


def _spell_slice(name: str, index: object) -> str:
    parts = index if isinstance(index, tuple) else (index,)
    try:
        return f"{name}[{','.join(map(_spell_subscript, parts))}]"
    except TypeError:
        raise Error(
            f"the slice of '{name}' must be made of integers, slices, ... and None, "
            f"as np.s_[:, -1:] is, not {index!r}"
        ) from None


def _spell_carry(carry: object) -> object:
    if isinstance(carry, Mapping):
        return [f"{output}={input_}" for output, input_ in carry.items()]
    return carry


def _spell_options(given: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(name, _spell(value)) for name, value in given.items() if value is not None]


def _pack_options(flags: Sequence[tuple[str, str]]) -> ctypes.Array[FuseOption]:
    return (FuseOption * len(flags))(*(FuseOption(*map(encode, flag)) for flag in flags))


def compile(
    model: str | os.PathLike[str] | bytes | OnnxModel,
    *,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    outputs: Sequence[str] | None = None,
    overridable: Sequence[str] | None = None,
    threads: int | None = None,
    target: str | None = None,
    cpu: str | None = None,
    slices: Mapping[str, object] | None = None,
    carry: Literal["auto"] | Mapping[str, str] | Sequence[str] | None = None,
    padding: Literal["keep", "zero"] | None = None,
    offload: Literal["auto", "none", "all"] | None = None,
    tune: bool | None = None,
    tune_file: str | os.PathLike[str] | None = None,
    precision: str | None = None,
    fusion: bool | None = None,
    vectorize: bool | None = None,
    rules: str | os.PathLike[str] | None = None,
    disable: Sequence[str] | None = None,
    abi: Literal["fuse", "memref"] | None = None,
    stop_after: str | None = None,
    entry: str | None = None,
    dump_object: str | os.PathLike[str] | None = None,
    perf_map: bool | None = None,
    progress: bool = True,
) -> Model:
    """Compiles a file, an `onnx.ModelProto`, or the bytes of ONNX or of MLIR from any stage.

    The options are those of `fuse-run`, and `None` leaves one at its default.
    """
    given = {
        "outputs": outputs,
        "carry": _spell_carry(carry) or None,
        "threads": threads,
        "target": target,
        "cpu": cpu,
        "padding": padding,
        "offload": offload,
        "tune": tune,
        "tune-file": tune_file,
        "precision": precision,
        "fusion": fusion,
        "vectorize": vectorize,
        "rules": rules,
        "disable": disable or None,
        "abi": abi,
        "stop-after": stop_after,
        "entry": entry,
        "dump-object": dump_object,
        "perf-map": perf_map,
    }
    flags = [("shape", _spell_shape(*item)) for item in (shapes or {}).items()]
    flags += [("slice", _spell_slice(*item)) for item in (slices or {}).items()]
    if isinstance(overridable, str):
        raise Error(f"'overridable' must be a list of names, not {overridable!r}")
    flags += [("overridable", name) for name in overridable or ()]
    flags += _spell_options(given)
    return interruptibly(lambda: _compile(model, flags, progress))


def _compile(
    model: str | os.PathLike[str] | bytes | OnnxModel, flags: list[tuple[str, str]], progress: bool
) -> Model:
    options = _pack_options(flags + _spell_options({"progress": progress}))
    handle = ctypes.c_void_p()
    rest = (options, len(options), ctypes.byref(handle))
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        if error := library().fuseModelCompileFile(encode(path), *rest):
            command = shlex.join(["fuse-run", path, *(f"--{name}={text}" for name, text in flags)])
            raise Error(f"{take_message(error)}\nto reproduce: {command}")
        return Model(handle)

    if isinstance(model, bytes):
        data, name = model, b"<bytes>"
    elif isinstance(model, OnnxModel):
        data, name = model.SerializeToString(), b"model.onnx"
    else:
        raise Error(f"expected a path, bytes or an ONNX model, not {type(model).__name__}")
    if error := library().fuseModelCompileBuffer(data, len(data), name, *rest):
        raise Error(take_message(error))
    return Model(handle)


def load(
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    threads: int | None = None,
    perf_map: bool | None = None,
    map_weights: bool | None = None,
) -> Model:
    """Loads what `Model.save` or `fuse-compile` wrote.

    `name` picks one of several models in the folder. With `map_weights`, processes share the
    weights' file, and nothing may write to it. The files hold machine code, so load only those
    that you trust.
    """
    given = {"threads": threads, "perf-map": perf_map, "map-weights": map_weights}
    options = _pack_options(_spell_options(given))
    chosen, handle = None if name is None else encode(name), ctypes.c_void_p()
    check(library().fuseModelLoad(encode_path(folder), chosen, options, len(options), handle))
    return Model(handle)
