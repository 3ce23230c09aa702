"""The operators that write new positions into a cache of keys or values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cases.graph import Array
from cases.random_graphs.bounds import Bounded, combine, number, require
from cases.random_graphs.reference.elementwise import add, composite, div, inexact, mul, tanh, where
from cases.random_graphs.reference.layout import broadcast, concat, reshaped, transpose
from cases.random_graphs.reference.products import matmul, rotary_embedding
from cases.random_graphs.reference.reductions import softmax


def _integers(x: Bounded) -> Array:
    require(x.is_known.all(), "rounding decides a position")
    return x.low.astype(np.int64).ravel()


def tensor_scatter(
    cache: Bounded,
    update: Bounded,
    starts: Bounded | None = None,
    axis: int = -2,
    mode: str = "linear",
) -> Bounded:
    axis = range(cache.rank)[axis]
    size, count = cache.shape[axis], update.shape[axis]
    others = [np.delete(x.shape, axis).tolist() for x in (cache, update)]
    require(axis > 0 and others[0] == others[1] and count <= size, "the update does not fit")
    first = _integers(starts) if starts else np.zeros(cache.shape[0], np.int64)
    positions = first.reshape(cache.shape[0], 1) + np.arange(count)
    if mode == "circular":
        positions %= max(size, 1)
    require((first >= 0).all() and (positions < size).all(), "a position is out of range")

    def write(old: Array, new: Array) -> Array:
        result = old.copy()
        for row, places in enumerate(positions):
            np.moveaxis(result[row], axis - 1, 0)[places] = np.moveaxis(new[row], axis - 1, 0)
        return result

    return combine(write, cache, update)


def _heads_first(x: Bounded, heads: int) -> Bounded:
    batch, length, width = x.shape
    return transpose(reshaped(x, batch, length, heads, width // heads), (0, 2, 1, 3))


def _append(past: Bounded, added: Bounded, starts: Array, length: int) -> Bounded:
    def write(old: Array, new: Array) -> Array:
        result = np.zeros((*new.shape[:2], length, new.shape[3]), new.dtype)
        for row, start in enumerate(starts):
            result[row, :, :start] = old[row, :, :start]
            result[row, :, start : start + new.shape[2]] = new[row]
        return result

    return combine(write, past, added)


def group_query_attention(
    query: Bounded,
    key: Bounded | None,
    value: Bounded | None,
    past_key: Bounded | None,
    past_value: Bounded | None,
    last_keys: Bounded,
    total_length: Bounded,
    cos: Bounded | None = None,
    sin: Bounded | None = None,
    position_ids: Bounded | None = None,
    bias: Bounded | None = None,
    sinks: Bounded | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    **given: Any,
) -> list[Bounded]:
    if key and value:
        q = _heads_first(query, num_heads)
        k, v = _heads_first(key, kv_num_heads), _heads_first(value, kv_num_heads)
    else:
        packed = _heads_first(query, num_heads + 2 * kv_num_heads)
        ends_of_parts = [num_heads, num_heads + kv_num_heads]
        lows, highs = (np.split(end, ends_of_parts, 1) for end in (packed.low, packed.high))
        q, k, v = (Bounded(low, high, packed.dtype) for low, high in zip(lows, highs, strict=True))
    batch, _, count, depth = q.shape
    past = past_key.shape[2] if past_key else 0
    total, ends = int(_integers(total_length)[0]), _integers(last_keys) + 1
    require(depth > 0 and (total == past + count or 0 <= total <= past), "the total is wrong")
    starts, length = np.maximum(ends - count, 0), max(past, total)
    fits = (ends > 0) & (ends <= total) & (starts <= min(past, length - count))
    require(ends.shape == (batch,) and fits.all(), "a row does not fit")
    positions = starts[:, None] + np.arange(count)

    if given.get("do_rotary") and cos and sin:
        ids = _integers(position_ids).reshape(batch, count) if position_ids else positions
        if total == count and ids.size:
            ids = ids[0, 0] + positions
        how = {"interleaved": given.get("rotary_interleaved", 0)}
        how["rotary_embedding_dim"] = 2 * cos.shape[1]
        q, k = (rotary_embedding(x, cos, sin, Bounded.of(ids), **how) for x in (q, k))
    presents = [
        _append(old or new, new, starts, length) for old, new in ((past_key, k), (past_value, v))
    ]
    k, v = (
        x.move(lambda a: a[:, :, :total].repeat(num_heads // kv_num_heads, 1)) for x in presents
    )

    scale = inexact(given.get("scale") or depth**-0.5, q).rounded()
    scores = mul(matmul(q, transpose(k, (0, 1, 3, 2))), scale)
    if given.get("softcap"):
        cap = number(given["softcap"], q).rounded()
        scores = mul(tanh(div(scores, cap)), cap)
    if bias:
        scores = add(scores, broadcast(bias, scores.shape))
    behind = np.minimum(positions, ends[:, None] - 1)[:, None, :, None] - np.arange(total)
    is_visible = np.broadcast_to(np.arange(total) < ends[:, None, None, None], behind.shape)
    if given.get("causal", 1):
        is_visible = is_visible & (behind >= 0)
    if (window := given.get("local_window_size", -1)) >= 0:
        is_visible = is_visible & (behind < window)
    scores = where(Bounded.of(is_visible), scores, number(-np.inf, q))
    if sinks or given.get("smooth_softmax"):
        sink = reshaped(sinks, num_heads, 1, 1) if sinks else number(0, q)
        scores = concat(scores, broadcast(sink, (*scores.shape[:3], 1)), axis=3)
    weights = composite(softmax)(scores, axis=3).rounded().move(lambda a: a[..., :total])
    result = matmul(weights, v)
    return [reshaped(transpose(result, (0, 2, 1, 3)), batch, count, num_heads * depth), *presents]


OPERATORS: dict[str, Callable[..., Any]] = {
    "TensorScatter": tensor_scatter,
    "com.microsoft.GroupQueryAttention": group_query_attention,
}
