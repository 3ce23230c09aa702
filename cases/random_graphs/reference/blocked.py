"""ONNX Runtime's operators on weights that are quantized in blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cases.random_graphs.bounds import F32, UINT8, Bounded, require
from cases.random_graphs.reference.elementwise import add, cast, mul, sub, where
from cases.random_graphs.reference.layout import gather, reshaped
from cases.random_graphs.reference.products import matmul

INT8_ACCURACY = 4


def _fields(packed: Bounded, bits: int, count: int) -> Bounded:
    """The first `count` along the last axis."""
    require(packed.is_known.all(), "rounding decides the bytes")
    fields = packed.low[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & UINT8.type(2**bits - 1)
    rows = fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)
    return Bounded.of(rows[..., :count])


def _dequantize(
    fields: Bounded, scales: Bounded, zeros: Bounded | None, bits: int, blocks: Bounded
) -> Bounded:
    """`blocks` has the block of each position of the last axis."""
    if zeros is None:
        zeros = Bounded.of(np.full(scales.shape, 2 ** (bits - 1), UINT8))
    elif not zeros.is_float:
        zeros = _fields(zeros, bits, scales.shape[-1])
    steps = sub(cast(fields, F32), cast(gather(zeros, blocks, -1), F32))
    return mul(steps, cast(gather(scales, blocks, -1), F32)).rounded(scales.dtype)


def _maybe_quantized(x: Bounded, block: int) -> Bounded:
    """Each element moves by at most half a step of its block."""
    peaks = x.magnitude.copy()
    for start in range(0, x.shape[-1], block):
        part = peaks[..., start : start + block]
        part[...] = part.max(-1, keepdims=True)
    slack = peaks / 253
    return Bounded(x.low - slack, x.high + slack, x.dtype).open_where(~np.isfinite(peaks))


def matmul_nbits(
    x: Bounded,
    packed: Bounded,
    scales: Bounded,
    zeros: Bounded | None = None,
    groups: Bounded | None = None,
    bias: Bounded | None = None,
    **given: int,
) -> Bounded:
    depth, columns, bits, block = (given[name] for name in ("K", "N", "bits", "block_size"))
    fields = _fields(reshaped(packed, columns, packed.shape[1] * packed.shape[2]), bits, depth)
    blocks = groups or Bounded.of(np.arange(depth) // block)
    weights = _dequantize(fields, scales, zeros, bits, blocks)
    if given.get("accuracy_level") == INT8_ACCURACY:
        x = _maybe_quantized(x, block)
    product = matmul(x, weights.move(np.transpose))
    return add(product, bias) if bias else product


def gather_block_quantized(
    packed: Bounded,
    indices: Bounded,
    scales: Bounded,
    zeros: Bounded | None = None,
    **given: int,
) -> Bounded:
    """For bytes, which are gathered along their first axis and quantized along their last."""
    require(indices.is_known.all(), "rounding decides the indices")
    bits, rows = given["bits"], packed.shape[0]
    width = packed.shape[-1] * 8 // bits
    blocks = Bounded.of(np.arange(width) // given["block_size"])
    table = _dequantize(_fields(packed, bits, width), scales, zeros, bits, blocks)
    fits = (-rows <= indices.low) & (indices.low < rows)
    found = gather(table, Bounded.of(np.where(fits, indices.low, 0)), 0)
    each = Bounded.of(np.reshape(fits, (*indices.shape, *[1] * (table.rank - 1))))
    return where(each, found, Bounded.of(np.zeros((), found.dtype)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "com.microsoft.GatherBlockQuantized": gather_block_quantized,
    "com.microsoft.MatMulNBits": matmul_nbits,
}
