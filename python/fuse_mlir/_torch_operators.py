"""The operators that the PyTorch backend compiles, with their types and arguments.

`test/PyTorch/test_operators.py` is driven by this list. It compares each entry with eager, and
fails for a type, a trait or an argument that no sample has.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fuse_mlir import _torch_decompositions as decompose
from fuse_mlir._torch_call import EMPTY, MIXED, SCALAR, Call

# Not float64, since the exporter rounds a graph's numbers to float32.
_FLOATS = torch.float32, torch.float16, torch.bfloat16
_SIGNED = torch.int64, torch.int32
_INTEGERS = *_SIGNED, torch.uint8
_NUMBERS = *_FLOATS, *_INTEGERS
_COMMON = *_NUMBERS, torch.bool
_ALL = *_COMMON, torch.int8, torch.int16

_ANY_SHAPE = EMPTY, SCALAR
_ANY_OPERANDS = *_ANY_SHAPE, MIXED

# They compute nothing.
_BOOKKEEPING = {"getitem", "_assert_tensor_metadata"}


class _Condition(NamedTuple):
    text: str
    holds: Callable[[Call], bool]


@dataclass(frozen=True)
class Entry:
    # Overloads of ATen, without `.default`, or `size.` and a Python function of dynamic sizes.
    names: str
    types: Sequence[torch.dtype] = ()
    traits: Sequence[str] = ()
    # The optional arguments that may differ from their defaults.
    arguments: str = ""
    condition: _Condition | None = None
    decomposition: Callable[..., Any] | None = None


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | torch.SymInt)


def _divides_safely(call: Call) -> bool:
    """Eager raises for a divisor of 0, and Fuse does not."""
    divisor = call.arguments["other"]
    is_floor = call.arguments.get("rounding_mode", "floor") == "floor"
    return is_floor and _is_integer(divisor) and statically_known_true(divisor != 0)


def _converts_safely(call: Call) -> bool:
    """Eager wraps a float that is out of a narrow integer's range, and Fuse saturates it."""
    source = call.arguments["src" if call.name == "copy_" else "self"]
    return not source.is_floating_point() or call.result.dtype in (*_FLOATS, *_SIGNED, torch.bool)


def _has_whole_windows(call: Call) -> bool:
    """The exporter does not repeat a single number for each axis."""
    axes = int(call.name[call.name.index("d") - 1])
    lists = (call.arguments.get(name) for name in ("kernel_size", "stride", "padding", "dilation"))
    return all(len(each) == axes for each in lists if each and not isinstance(each, str))


_NOT_TRAINING = _Condition(
    "outside training",
    lambda call: not (call.arguments.get("train") or call.arguments.get("training")),
)
_WHOLE_BOUNDS = _Condition(
    "for integer bounds",
    lambda call: all(_is_integer(call.arguments.get(name, 0)) for name in ("start", "end", "step")),
)
_SAFE_DIVISOR = _Condition("rounding down, by a Python integer other than 0", _divides_safely)
_SAFE_CONVERSION = _Condition("if a float becomes no 8- or 16-bit integer", _converts_safely)
_WHOLE_WINDOWS = _Condition("with a window, stride and padding for each axis", _has_whole_windows)
_NOT_BOOLEAN = _Condition("if the result is a number", lambda call: call.result.dtype != torch.bool)
# The exporter rounds a larger one to float32, which can make an odd exponent even.
_SMALL_INTEGERS = _Condition(
    "for Python integers up to 2**24",
    lambda call: all(abs(n) <= 2**24 for n in call.arguments.values() if isinstance(n, int)),
)
_WHOLE_RESULT = _Condition("for integers", lambda call: _is_integer(call.result))
# ONNX crops before it copies, and eager afterwards.
_NO_CROPPED_COPIES = _Condition(
    "with widths that are not negative, or with a constant",
    lambda call: (
        call.arguments.get("mode", "constant") == "constant"
        or all(statically_known_true(width >= 0) for width in call.arguments["pad"])
    ),
)
_GLOBAL = _Condition(
    "for an output size of 1", lambda call: {*call.arguments["output_size"]} == {1}
)
_INTEGER_INDICES = _Condition(
    "for integer indices",
    lambda call: all(i is None or i.dtype in _SIGNED for i in call.arguments["indices"]),
)

# fmt: off
ENTRIES = [
    # Arithmetic
    Entry("add.Tensor add_.Tensor", _COMMON, _ANY_OPERANDS, condition=_NOT_BOOLEAN),
    Entry("sub.Tensor sub_.Tensor", _NUMBERS, _ANY_OPERANDS),
    Entry("rsub.Scalar", _NUMBERS, _ANY_SHAPE, decomposition=decompose.promote),
    Entry("abs neg square", _NUMBERS, _ANY_SHAPE),
    Entry("mul.Tensor div.Tensor", _COMMON, _ANY_OPERANDS, decomposition=decompose.scale),
    Entry("mul_.Tensor div_.Tensor", _COMMON, _ANY_OPERANDS,
          decomposition=decompose.scale_in_place),
    Entry("floor_divide remainder.Scalar", _SIGNED, _ANY_SHAPE, condition=_SAFE_DIVISOR),
    Entry("div.Tensor_mode", _SIGNED, _ANY_SHAPE, condition=_SAFE_DIVISOR,
          decomposition=decompose.floor_divide),
    Entry("pow.Tensor_Scalar", _FLOATS, _ANY_SHAPE, condition=_SMALL_INTEGERS,
          decomposition=decompose.power),
    Entry("pow.Scalar pow.Tensor_Tensor", [torch.float32], _ANY_SHAPE, condition=_SMALL_INTEGERS),
    Entry("maximum minimum max.other min.other", _NUMBERS, _ANY_OPERANDS),
    Entry("clamp clamp_ clip", _NUMBERS, _ANY_SHAPE, "min max", decomposition=decompose.promote),
    Entry("clamp_min clamp_max", _NUMBERS, _ANY_SHAPE),
    Entry("ceil floor round", _FLOATS, _ANY_SHAPE),
    Entry("cos erf exp log reciprocal rsqrt sin sqrt", (*_FLOATS, torch.int64), _ANY_SHAPE),

    # Activations
    Entry("relu relu_ sigmoid sigmoid_ tanh tanh_ silu silu_", _FLOATS, _ANY_SHAPE),
    Entry("relu6 hardsigmoid hardsigmoid_ hardswish hardswish_", _FLOATS, _ANY_SHAPE),
    Entry("hardtanh hardtanh_", _FLOATS, _ANY_SHAPE, "min_val max_val"),
    Entry("leaky_relu leaky_relu_", _FLOATS, _ANY_SHAPE, "negative_slope"),
    Entry("gelu", _FLOATS, _ANY_SHAPE, "approximate"),
    Entry("glu", _FLOATS, arguments="dim", decomposition=decompose.in_float32),
    Entry("softplus", _FLOATS, _ANY_SHAPE, "beta threshold", decomposition=decompose.in_float32),
    Entry("log_sigmoid", _FLOATS, _ANY_SHAPE, decomposition=decompose.log_sigmoid),
    Entry("dropout dropout_ feature_dropout", _FLOATS, _ANY_SHAPE, condition=_NOT_TRAINING),

    # Comparisons and logic
    Entry("eq.Tensor ne.Tensor", _COMMON, _ANY_OPERANDS, decomposition=decompose.compare),
    Entry("eq.Scalar ne.Scalar", _COMMON, _ANY_SHAPE, decomposition=decompose.compare),
    Entry("lt.Tensor le.Tensor gt.Tensor ge.Tensor", _NUMBERS, _ANY_OPERANDS,
          decomposition=decompose.compare),
    Entry("lt.Scalar le.Scalar gt.Scalar ge.Scalar", _NUMBERS, _ANY_SHAPE,
          decomposition=decompose.compare),
    Entry("isnan isinf isfinite", _FLOATS, _ANY_SHAPE),
    Entry("logical_and logical_or logical_xor logical_not", [torch.bool], _ANY_SHAPE),
    Entry("bitwise_and.Tensor bitwise_or.Tensor bitwise_not", [torch.bool], _ANY_SHAPE),
    Entry("__and__.Tensor __or__.Tensor __xor__.Tensor", [torch.bool], _ANY_SHAPE),
    Entry("__iand__.Tensor __ior__.Tensor", [torch.bool]),
    Entry("where.self", _COMMON, _ANY_OPERANDS),
    Entry("where.ScalarSelf where.ScalarOther", _COMMON, _ANY_SHAPE),
    Entry("where.Scalar", [torch.float32, torch.int64], _ANY_SHAPE),
    Entry("masked_fill.Scalar masked_fill_.Scalar masked_fill.Tensor", _COMMON, [SCALAR]),
    Entry("tril triu", _COMMON, arguments="diagonal"),

    # Creation and conversion
    Entry("zeros ones full", _COMMON, _ANY_SHAPE, "dtype"),
    Entry("zeros_like ones_like full_like new_zeros new_ones new_full", _COMMON,
          _ANY_SHAPE, "dtype"),
    Entry("scalar_tensor", _COMMON, [SCALAR], "dtype"),
    Entry("zero_ fill_.Scalar", _COMMON, _ANY_SHAPE),
    Entry("arange arange.start arange.start_step", (*_FLOATS, *_SIGNED), arguments="step dtype",
          condition=_WHOLE_BOUNDS),
    Entry("to.dtype to.device to.dtype_layout", _ALL, _ANY_SHAPE, "dtype", _SAFE_CONVERSION),
    Entry("to.other type_as", _ALL, _ANY_OPERANDS, condition=_SAFE_CONVERSION),
    Entry("copy_", _COMMON, _ANY_OPERANDS, condition=_SAFE_CONVERSION,
          decomposition=decompose.copy),
    Entry("alias clone detach detach_ lift_fresh_copy", _ALL, _ANY_SHAPE),
    Entry("contiguous", _ALL),

    # Shapes
    Entry("view reshape view_as reshape_as unsqueeze", _ALL, _ANY_SHAPE),
    Entry("flatten.using_ints", _ALL, [SCALAR], "start_dim end_dim"),
    Entry("unflatten.int", _ALL),
    Entry("squeeze squeeze.dim squeeze.dims", _ALL, [SCALAR], decomposition=decompose.squeeze),
    Entry("permute transpose.int t", _ALL, [SCALAR]),
    Entry("mT numpy_T movedim.int swapaxes", _ALL),
    Entry("expand expand_as repeat", _ALL, [SCALAR]),
    Entry("tile repeat_interleave.self_int", _COMMON, arguments="dim"),
    Entry("slice.Tensor", _ALL, [EMPTY], "dim start end step"),
    Entry("select.int narrow flip", _ALL),
    Entry("split.Tensor split_with_sizes chunk unbind.int", _COMMON, arguments="dim"),
    Entry("cat concat", _COMMON, [EMPTY, MIXED], "dim", decomposition=decompose.cat),
    Entry("stack", _COMMON, [SCALAR], "dim"),
    Entry("roll", _COMMON, arguments="dims"),
    Entry("pad", _FLOATS + _SIGNED, arguments="mode value", condition=_NO_CROPPED_COPIES),

    # Indexing
    Entry("embedding", _FLOATS, [SCALAR], "padding_idx", decomposition=decompose.embedding),
    Entry("gather index_select", _COMMON, decomposition=decompose.gather),
    Entry("index.Tensor", _COMMON, condition=_INTEGER_INDICES, decomposition=decompose.index),

    # Reductions
    Entry("sum sum.dim_IntList cumsum", _COMMON, arguments="keepdim dtype",
          decomposition=decompose.convert_first),
    Entry("mean mean.dim", _COMMON, arguments="keepdim dtype",
          decomposition=decompose.convert_first),
    Entry("max min max.dim min.dim argmax argmin", _NUMBERS, arguments="dim keepdim"),
    Entry("amax amin", _NUMBERS, arguments="dim keepdim", decomposition=decompose.extremum),
    Entry("all any all.dim any.dim", _COMMON, arguments="keepdim"),
    Entry("diff", _FLOATS + _SIGNED, arguments="dim prepend append"),
    Entry("topk", _FLOATS + _SIGNED, arguments="dim largest"),
    Entry("var.dim var.correction std.dim std.correction", [torch.float32],
          arguments="dim unbiased correction keepdim"),
    Entry("linalg_vector_norm", _FLOATS, arguments="dim keepdim",
          decomposition=decompose.in_float32),
    Entry("softmax.int log_softmax.int", _FLOATS, _ANY_SHAPE, "dtype",
          decomposition=decompose.softmax),

    # Layers
    Entry("matmul mm bmm outer", _FLOATS),
    Entry("addmm baddbmm", _FLOATS, [SCALAR]),
    Entry("linear", _FLOATS, arguments="bias"),
    Entry("einsum", _FLOATS, arguments="path"),
    Entry("scaled_dot_product_attention", _FLOATS, arguments="attn_mask is_causal scale enable_gqa",
          decomposition=decompose.attention),
    Entry("layer_norm", _FLOATS, arguments="weight bias eps cudnn_enable"),
    Entry("rms_norm", _FLOATS, arguments="weight eps"),
    Entry("batch_norm", _FLOATS, condition=_NOT_TRAINING),
    Entry("conv1d conv2d conv1d.padding conv2d.padding", _FLOATS,
          arguments="bias stride padding dilation groups", condition=_WHOLE_WINDOWS),
    Entry("conv3d", _FLOATS, arguments="bias stride padding dilation groups",
          condition=_WHOLE_WINDOWS, decomposition=decompose.conv3d),
    Entry("max_pool1d max_pool2d", _FLOATS, arguments="stride padding dilation ceil_mode",
          condition=_WHOLE_WINDOWS),
    Entry("avg_pool1d avg_pool2d", _FLOATS, arguments="stride padding ceil_mode count_include_pad",
          condition=_WHOLE_WINDOWS),
    Entry("adaptive_avg_pool1d adaptive_avg_pool2d", _FLOATS, condition=_GLOBAL),

    # Dynamic sizes
    Entry("sym_size.int sym_numel", _ALL),
    Entry("size.add size.sub size.mul size.neg size.mod size.truediv size.pow"),
    Entry("size.sym_max size.sym_min size.sym_sum size.sym_float"),
    Entry("size.floordiv", condition=_WHOLE_RESULT, decomposition=decompose.floor_divide_sizes),
]
# fmt: on

LIST = {name: entry for entry in ENTRIES for name in entry.names.split()}


def refusal(call: Call) -> str | None:
    """What the list lacks for this call, if anything."""
    if call.name in _BOOKKEEPING:
        return None
    if (entry := LIST.get(call.name)) is None:
        return f"the operator {call.name} is not supported"
    lacking = [
        *(f"for {dtype}" for dtype in call.types() - {*entry.types}),
        *(f"for {trait}" for trait in call.traits() - {*entry.traits}),
        *(f"with the argument {name}" for name in call.options() - {*entry.arguments.split()}),
        *(f"with {number}, which its type cannot hold" for number in call.overflows()),
    ]
    if lacking:
        return f"the operator {call.name} is not supported {min(lacking)}"
    if entry.condition and not entry.condition.holds(call):
        return f"the operator {call.name} is supported only {entry.condition.text}"
    return None


def replacement(call: Call) -> Any:
    """What to export in place of the operator."""
    entry = LIST.get(call.name)
    if entry is None or entry.decomposition is None:
        return call.operator
    decomposition, operator = entry.decomposition, call.operator
    return functools.wraps(decomposition)(lambda *a, **k: decomposition(operator, *a, **k))
