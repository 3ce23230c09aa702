"""Operators that PyTorch's ONNX exporter gets wrong, in terms of calls that it gets right.

Each function takes the operator, and then the operator's arguments.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

_Operator = Any
_HALVES = torch.float16, torch.bfloat16


def in_float32(operator: _Operator, x: Tensor, *rest: Any, **keywords: Any) -> Tensor:
    """Eager computes a formula of 16-bit floats in float32, and rounds once."""
    widened = [a.float() if isinstance(a, Tensor) else a for a in (x, *rest)]
    return operator(*widened, **keywords).to(x.dtype)


def scale(operator: _Operator, x: Tensor, y: Any) -> Tensor:
    """Eager does not round a scalar factor or divisor to 16 bits."""
    dtype = torch.result_type(x, y)
    if dtype not in _HALVES or (isinstance(y, Tensor) and (y.ndim > 0 or y.dtype == dtype)):
        return operator(x, y)
    if isinstance(y, int | float) and _is_exact_in(y, dtype):
        return operator(x, y)
    return in_float32(operator, x.to(dtype), y)


def _is_exact_in(number: float, dtype: torch.dtype) -> bool:
    limits = torch.finfo(dtype)
    mantissa, _ = math.frexp(number)
    return bool(limits.tiny <= abs(number) <= limits.max and mantissa * 2 % limits.eps == 0)


def scale_in_place(operator: _Operator, x: Tensor, y: Any) -> Tensor:
    is_product = operator is torch.ops.aten.mul_.Tensor
    return x.copy_(scale(torch.mul if is_product else torch.div, x, y).to(x.dtype))


def compare(operator: _Operator, x: Tensor, y: Any) -> Tensor:
    """Eager rounds both sides to their common type, and the exporter not to 16 bits."""
    dtype = torch.result_type(x, y)
    if dtype not in _HALVES:
        return operator(x, y)
    y = y.to(dtype) if isinstance(y, Tensor) else torch.scalar_tensor(y, dtype=dtype)
    return operator.overloadpacket.Tensor(x.to(dtype), y)


def promote(operator: _Operator, x: Tensor, *numbers: Any) -> Tensor:
    """The exporter finds no overload for integers beside floats."""
    if x.is_floating_point() or any(isinstance(n, float | torch.SymFloat) for n in numbers):
        x = x.to(torch.result_type(x, 1.0))
        numbers = tuple(n if n is None else torch.sym_float(n) for n in numbers)
    return operator(x, *numbers)


def power(operator: _Operator, x: Tensor, exponent: Any) -> Tensor:
    """Eager takes these roots with `sqrt`, which differs from `pow` at -0 and -∞."""
    if isinstance(exponent, float) and abs(exponent) == 0.5 and x.dtype != torch.float16:
        return x.sqrt() if exponent > 0 else x.rsqrt()
    return operator(x, exponent)


def floor_divide(_: _Operator, x: Tensor, y: Any, rounding_mode: str = "floor") -> Tensor:
    """The exporter's `div` takes integers through float32."""
    return torch.floor_divide(x, y)


def floor_divide_sizes(_: _Operator, a: Any, b: Any) -> Any:
    """The exporter rounds towards zero."""
    if statically_known_true(a >= 0) and statically_known_true(b > 0):
        return a // b
    return (a - a % b) // b


def log_sigmoid(_: _Operator, x: Tensor) -> Tensor:
    """The exporter takes the logarithm of a sigmoid that has underflowed."""
    return -torch.nn.functional.softplus(-x.float()).to(x.dtype)


def convert_first(operator: _Operator, x: Tensor, *rest: Any, dtype: Any = None) -> Tensor:
    """`dtype` is the type of a reduction's input, and the exporter converts only the result."""
    widens = not x.is_floating_point()
    return operator(x.to(dtype or (torch.int64 if widens else x.dtype)), *rest)


def softmax(operator: _Operator, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return convert_first(operator, x, dim, dtype=dtype)


def extremum(
    operator: _Operator, x: Tensor, dim: Sequence[int] = (), keepdim: bool = False
) -> Tensor:
    """The exporter needs the axes listed."""
    return operator(x, dim or list(range(x.ndim)), keepdim)


def conv3d(operator: _Operator, x: Tensor, weight: Tensor, bias: Any = None, *rest: Any) -> Tensor:
    """The exporter's own bias of zeros has the wrong shape."""
    return operator(x, weight, x.new_zeros(weight.size(0)) if bias is None else bias, *rest)


def copy(operator: _Operator, x: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    """The exporter does not broadcast the source."""
    return operator(x, source.to(x.dtype).expand_as(x))


def cat(operator: _Operator, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Eager skips an empty vector, whatever the rank of the others."""
    dtype = tensors[0].dtype
    for tensor in tensors:
        dtype = torch.promote_types(dtype, tensor.dtype)
    kept = [t.to(dtype) for t in tensors if t.ndim > 1 or t.numel() > 0]
    return operator(kept, dim) if kept else torch.zeros(0, dtype=dtype)


def squeeze(_: _Operator, x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Eager keeps an axis whose size is not 1."""
    listed = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = {axis % max(x.ndim, 1) for axis in listed}
    return x.view([size for axis, size in enumerate(x.shape) if axis not in axes or size != 1])


def _without_wrapping(indices: Tensor) -> Tensor:
    """Puts a negative index out of range. Eager rejects it, and ONNX counts it from the end."""
    return indices.masked_fill(indices < 0, torch.iinfo(indices.dtype).max)


def embedding(operator: _Operator, weight: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return operator(weight, _without_wrapping(indices))


def gather(operator: _Operator, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return operator(x, dim, _without_wrapping(indices))


def index(operator: _Operator, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """The exporter needs indices of one type."""
    return operator(x, [each if each is None else each.long() for each in indices])


def attention(
    _: _Operator,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """In eager, a masked key has no weight whatever its score, and a row without keys is 0."""
    dtype = query.dtype
    query, key, value = query.float(), key.float(), value.float()
    if enable_gqa:
        key, value = (_repeat_heads(x, query.size(-3)) for x in (key, value))
    scores = query @ key.transpose(-1, -2) * (query.size(-1) ** -0.5 if scale is None else scale)
    if is_causal:
        is_ahead = torch.arange(key.size(-2)) > torch.arange(query.size(-2)).unsqueeze(-1)
        scores = scores.masked_fill(is_ahead, -math.inf)
    if attn_mask is None:
        return (scores.softmax(-1) @ value).to(dtype)
    is_boolean = attn_mask.dtype == torch.bool
    bias = torch.where(attn_mask, 0.0, -math.inf) if is_boolean else attn_mask.float()
    is_empty = bias.amax(-1, keepdim=True) == -math.inf
    return ((scores + bias).softmax(-1) @ value).masked_fill(is_empty, 0).to(dtype)


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    *batch, groups, length, depth = x.shape
    if groups == heads:
        return x
    return x.unsqueeze(-3).expand(*batch, groups, heads // groups, length, depth).flatten(-4, -3)
