"""The operators on floats that ONNX Runtime's optimizer writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cases.random_graphs.bounds import (
    F32,
    INT32,
    Bounded,
    Convolved,
    float_info,
    integers,
    number,
    require,
)
from cases.random_graphs.reference import elementwise, products
from cases.random_graphs.reference.elementwise import add, composite, div, inexact, mul, where
from cases.random_graphs.reference.layout import broadcast, concat, gather, reshaped, transpose
from cases.random_graphs.reference.products import matmul
from cases.random_graphs.reference.reductions import layer_norm, mean, rms_norm, softmax
from cases.random_graphs.reference.windows import conv

STANDARD = elementwise.OPERATORS


def _plus(x: Bounded, bias: Bounded | None) -> Bounded:
    return x if bias is None else add(x, broadcast(bias, x.shape))


def gelu(approximate: str) -> Callable[..., Bounded]:
    return lambda x, bias=None: STANDARD["Gelu"](_plus(x, bias), approximate=approximate)


def fused_matmul(a: Bounded, b: Bounded, alpha: float = 1, **given: int) -> Bounded:
    def arranged(x: Bounded, name: str) -> Bounded:
        if given.get(f"transBatch{name}"):
            require(a.rank == b.rank >= 3, "there are no batches")
            x = x.move(lambda array: np.moveaxis(array, 0, -2))
        is_swapped = given.get(f"trans{name}") and x.rank > 1
        return x.move(lambda array: array.swapaxes(-1, -2)) if is_swapped else x

    product = matmul(arranged(a, "A"), arranged(b, "B"))
    return mul(product, number(alpha, product))


def fused_gemm(*operands: Bounded, activation: str, **given: Any) -> Bounded:
    prefix = "activation_"
    own = {name.removeprefix(prefix): x for name, x in given.items() if name.startswith(prefix)}
    result: Bounded = STANDARD[activation](products.gemm(*operands, opset=13, **given), **own)
    return result


def fused_conv(
    x: Bounded,
    weights: Bounded,
    bias: Bounded | None = None,
    residual: Bounded | None = None,
    activation: str = "Identity",
    activation_params: Any = (),
    **geometry: Any,
) -> Bounded:
    sums = conv(x, weights, bias, **geometry)
    if residual:
        assert isinstance(sums, Convolved)
        sums = Convolved.with_bias(_plus(sums, residual), sums.terms)
    names = ("min", "max") if activation == "Clip" else ("alpha", "beta")
    result: Bounded = STANDARD[activation](
        sums, **dict(zip(names, activation_params, strict=False))
    )
    return result


def _inverse_root_mean_square(x: Bounded, axis: int, epsilon: float) -> Bounded:
    wide = x.rounded(F32)
    squares = mean(elementwise.square(wide), range(range(x.rank)[axis], x.rank))
    return div(number(1, wide), elementwise.sqrt(add(squares, inexact(epsilon, wide))))


def simplified_norm(
    x: Bounded, scale: Bounded, axis: int = -1, epsilon: float = 1e-5
) -> list[Bounded]:
    return [rms_norm(x, scale, axis, epsilon), _inverse_root_mean_square(x, axis, epsilon)]


def skip_norm(
    x: Bounded,
    skip: Bounded,
    gamma: Bounded,
    beta: Bounded | None = None,
    bias: Bounded | None = None,
    epsilon: float = 1e-12,
) -> list[Bounded]:
    total = _plus(_plus(x, skip), bias)
    return [*layer_norm(total, gamma, beta, epsilon=epsilon), total]


def skip_simplified_norm(
    x: Bounded, skip: Bounded, gamma: Bounded, bias: Bounded | None = None, epsilon: float = 1e-12
) -> list[Bounded]:
    total = _plus(_plus(x, skip), bias)
    normed, inverse = simplified_norm(total, gamma, epsilon=epsilon)
    return [normed, Bounded.of(np.zeros(inverse.shape, F32)), inverse, total]


def embed_norm(
    ids: Bounded,
    segment_ids: Bounded | None,
    words: Bounded,
    positions: Bounded,
    segments: Bounded | None,
    gamma: Bounded,
    beta: Bounded,
    mask: Bounded | None = None,
    position_ids: Bounded | None = None,
    epsilon: float = 1e-12,
) -> list[Bounded]:
    position_ids = position_ids or Bounded.of(np.arange(ids.shape[1]))
    total = _plus(gather(words, ids), gather(positions, position_ids))
    if segments and segment_ids:
        total = add(total, gather(segments, segment_ids))
    is_token = np.reshape(integers(mask), ids.shape) == 1 if mask else np.zeros(ids.shape)
    counts = Bounded.of(is_token.sum(1).astype(INT32))
    return [layer_norm(total, gamma, beta, epsilon=epsilon)[0], counts, total]


def _heads(x: Bounded, count: int) -> Bounded:
    if x.rank == 4:
        return x
    batch, length, width = x.shape
    return transpose(reshaped(x, batch, length, count, width // count), (0, 2, 1, 3))


def _is_visible(mask: Bounded, batch: int, keys: int) -> Bounded:
    numbers, key = np.reshape(integers(mask), mask.shape), np.arange(keys)
    if mask.rank > 1:
        return Bounded.of(np.expand_dims(numbers > 0, (1, 2) if mask.rank == 2 else 1))
    starts = numbers[batch:] if len(numbers) == 2 * batch else np.zeros(batch)
    is_inside = (starts[:, None] <= key) & (key < numbers[:batch, None])
    return Bounded.of(is_inside[:, None, None])


def multi_head_attention(
    query: Bounded,
    key: Bounded,
    value: Bounded,
    bias: Bounded | None = None,
    mask: Bounded | None = None,
    addend: Bounded | None = None,
    past_key: Bounded | None = None,
    past_value: Bounded | None = None,
    *,
    num_heads: int,
    scale: float = 0,
    mask_filter_value: float = -10000,
    unidirectional: int = 0,
) -> list[Bounded]:
    def biased(x: Bounded, start: int) -> Bounded:
        part = bias and bias.move(lambda array: array[start : start + x.shape[2]])
        return _heads(x if x.rank == 4 else _plus(x, part), num_heads)

    q, k, v = (biased(x, i * query.shape[2]) for i, x in enumerate((query, key, value)))
    if past_key and past_value:
        k, v = concat(past_key, k, axis=2), concat(past_value, v, axis=2)
    (batch, _, queries, depth), keys = q.shape, k.shape[2]
    scores = mul(matmul(q, transpose(k, (0, 1, 3, 2))), inexact(scale or depth**-0.5, q).rounded())
    hiding = number(0, q)
    if mask:
        hiding = where(_is_visible(mask, batch, keys), hiding, number(mask_filter_value, q))
    if unidirectional:
        last = np.arange(queries) + (past_key.shape[2] if past_key else 0)
        last[-1:] = keys
        lowest = number(float(float_info(q.dtype).min), q)
        hiding = where(Bounded.of(np.arange(keys) <= last[:, None]), hiding, lowest)
    scores = _plus(_plus(scores, addend), hiding.rounded())
    result = transpose(matmul(composite(softmax)(scores, axis=3), v), (0, 2, 1, 3))
    return [reshaped(result, batch, queries, num_heads * v.shape[3]), k, v, scores]


def attend_to_self(
    packed: Bounded,
    mask: Bounded | None,
    past: Bounded | None,
    addend: Bounded | None = None,
    qkv_hidden_sizes: Any = None,
    **given: Any,
) -> list[Bounded]:
    """`packed` has the queries, the keys and the values side by side."""

    def take(x: Bounded, index: Any) -> Bounded:
        return x.move(lambda array: array[index])

    width = qkv_hidden_sizes[0] if qkv_hidden_sizes else packed.shape[2] // 3
    parts = np.s_[:width], np.s_[width : 2 * width], np.s_[2 * width :]
    q, k, v = (take(packed, (..., part)) for part in parts)
    past_key, past_value = (past and take(past, index) for index in (0, 1))
    result, k, v, _ = multi_head_attention(
        q, k, v, None, mask, addend, past_key, past_value, **given
    )
    if k.shape != v.shape:
        return [result]
    return [result, concat(take(k, np.newaxis), take(v, np.newaxis), axis=0)]


def attention(
    x: Bounded,
    weights: Bounded,
    bias: Bounded | None = None,
    mask: Bounded | None = None,
    past: Bounded | None = None,
    addend: Bounded | None = None,
    **given: Any,
) -> list[Bounded]:
    return attend_to_self(_plus(matmul(x, weights), bias), mask, past, addend, **given)


def rotary_embedding(
    x: Bounded, positions: Bounded, cos: Bounded, sin: Bounded, **given: Any
) -> Bounded:
    if x.rank == 3:
        given.setdefault("num_heads", x.shape[2] // (2 * cos.shape[1]))
    if positions.rank < 2:
        counted = integers(positions)[0] + np.arange(x.shape[-2])
        positions = broadcast(Bounded.of(counted), (x.shape[0], x.shape[-2]))
    return products.rotary_embedding(x, cos, sin, positions, **given)


OPERATORS: dict[str, Callable[..., Any]] = {
    "SimplifiedLayerNormalization": simplified_norm,
    "com.microsoft.Attention": attention,
    "com.microsoft.BiasGelu": gelu("none"),
    "com.microsoft.EmbedLayerNormalization": embed_norm,
    "com.microsoft.FastGelu": gelu("tanh"),
    "com.microsoft.FusedConv": fused_conv,
    "com.microsoft.FusedGemm": fused_gemm,
    "com.microsoft.FusedMatMul": fused_matmul,
    "com.microsoft.Gelu": gelu("none"),
    "com.microsoft.MultiHeadAttention": multi_head_attention,
    "com.microsoft.QuickGelu": lambda x, alpha=1.7020000219345093: STANDARD["Swish"](
        x, alpha=alpha
    ),
    "com.microsoft.RotaryEmbedding": rotary_embedding,
    "com.microsoft.SkipLayerNormalization": skip_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": skip_simplified_norm,
}
