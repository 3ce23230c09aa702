"""Matrix products, and the operators of attention."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from cases.graph import Array
from cases.random_graphs.bounds import (
    BOOL,
    Bounded,
    combine,
    contracted,
    float_info,
    number,
    require,
)
from cases.random_graphs.reference.elementwise import (
    add,
    cast,
    composite,
    div,
    equal,
    inexact,
    mul,
    sub,
    tanh,
    where,
)
from cases.random_graphs.reference.layout import (
    broadcast,
    concat,
    gather,
    pad,
    reshaped,
    sizes,
    transpose,
)
from cases.random_graphs.reference.reductions import largest, softmax


def matmul(a: Bounded, b: Bounded) -> Bounded:
    return contracted(np.matmul, a.shape[-1], a, b).rounded()


def _swapped(x: Bounded) -> Bounded:
    return x.move(lambda array: array.swapaxes(-1, -2)) if x.rank > 1 else x


def gemm(a: Bounded, b: Bounded, c: Bounded | None = None, *, opset: int, **given: Any) -> Bounded:
    require(b.rank == 2 and (a.rank == 2 or opset >= 29), "the factors are no matrices")
    a, b = (_swapped(x) if given.get(f"trans{name}") else x for x, name in ((a, "A"), (b, "B")))
    product = mul(matmul(a, b), number(given.get("alpha", 1), a))
    if c is None:
        return product
    addend, beta = broadcast(c, product.shape), given.get("beta", 1)
    return add(product, mul(addend, number(beta, a))) if beta else product


def einsum(*factors: Bounded, equation: str) -> Bounded:
    def contract(*arrays: Array) -> Array:
        return np.asarray(np.einsum(equation, *arrays))

    sizes([x.low.size for x in factors[1:]])
    terms = int(contract(*(np.ones(x.shape) for x in factors)).max(initial=0))
    result = contracted(contract, terms, *factors)
    if not result.is_float or len(factors) == 1:
        return result.rounded()
    # Partial sums and products, in any order, are tensors of the same type.
    info = float_info(result.dtype)
    steps = 2 * len(factors) - 2
    outer = contract(*(x.magnitude for x in factors))
    reach = contract(*(np.maximum(x.magnitude, 1) for x in factors))
    error = steps * (float(info.eps) / 2 * outer + float(info.smallest_subnormal) * reach)
    # An empty sum may be multiplied by an infinity.
    is_unbounded = not terms and not all(np.isfinite(x.magnitude).all() for x in factors)
    return result.widened(0, error).open_where(~(reach < float(info.max)) | is_unbounded).rounded()


def _heads_first(x: Bounded, heads: int | None) -> Bounded:
    if x.rank == 4:
        return x
    batch, length, width = x.shape
    return transpose(reshaped(x, batch, length, heads or 0, width // (heads or 1)), (0, 2, 1, 3))


def _heads_merged(x: Bounded) -> Bounded:
    batch, heads, length, depth = x.shape
    return reshaped(transpose(x, (0, 2, 1, 3)), batch, length, heads * depth)


def _attention_bias(
    scores: Bounded, mask: Bounded | None, offset: Any, counts: Any, opset: int, **given: Any
) -> Bounded:
    queries, keys = scores.shape[2:]
    zero, masked = number(0, scores), number(-np.inf, scores)
    bias = zero
    if mask is not None:
        bias = where(mask, zero, masked) if mask.dtype == BOOL else cast(mask, scores.dtype)
        if (missing := keys - bias.shape[-1]) != 0:
            # Opsets differ in whether a last size of 1 broadcasts or is padded.
            require(opset >= 24 and missing > 0 and bias.shape[-1] != 1, "the mask is short")
            bias = pad(bias, [0, missing], masked, [-1])
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + offset)
    is_allowed = np.arange(keys) < counts
    right = 0 if given.get("is_causal") else given.get("right_window_size", -1)
    for distance, most in ((ahead, right), (-ahead, given.get("left_window_size", -1))):
        if most >= 0:
            is_allowed = is_allowed & (distance <= most)
    return broadcast(add(bias, where(Bounded.of(is_allowed), zero, masked)), scores.shape)


def attention(
    query: Bounded,
    key: Bounded,
    value: Bounded,
    mask: Bounded | None = None,
    past_key: Bounded | None = None,
    past_value: Bounded | None = None,
    key_counts: Bounded | None = None,
    *,
    opset: int,
    **given: Any,
) -> list[Bounded]:
    q = _heads_first(query, given.get("q_num_heads"))
    k, v = (_heads_first(x, given.get("kv_num_heads")) for x in (key, value))
    offset: Any = 0
    if past_key and past_value:
        offset = past_key.shape[2]
        k, v = concat(past_key, k, axis=2), concat(past_value, v, axis=2)
    counts: Any = k.shape[2]
    if key_counts:
        counts = key_counts.low.reshape(q.shape[0], 1, 1, 1)
        offset = counts - q.shape[2]
    require(q.shape[0] == k.shape[0] and k.shape[:3] == v.shape[:3], "the batches differ")
    require(q.shape[3] and k.shape[1] and q.shape[1] % k.shape[1] == 0, "the heads do not fit")

    def repeated(x: Bounded) -> Bounded:
        return x.move(lambda array: array.repeat(q.shape[1] // k.shape[1], 1))

    root = inexact(math.sqrt(given.get("scale", q.shape[3] ** -0.5)), q).rounded()
    stages = [matmul(mul(q, root), mul(_swapped(repeated(k)), root))]
    cap = number(given.get("softcap", 0), q).rounded()
    stages.append(mul(tanh(div(stages[0], cap)), cap) if cap.high > 0 else stages[0])
    bias = _attention_bias(stages[1], mask, offset, counts, opset, **given)
    stages.append(add(stages[1], bias))
    precision = given.get("softmax_precision")
    scores = stages[2].rounded(helper.tensor_dtype_to_np_dtype(precision) if precision else None)
    weights = composite(softmax)(scores, axis=3).rounded(q.dtype)
    sees_nothing = equal(largest(bias, [3]), number(-np.inf, q))
    stages.append(where(sees_nothing, number(0, q), weights))
    result = matmul(stages[3], repeated(v).rounded(q.dtype))
    shown = stages[given.get("qk_matmul_output_mode", 0)]
    return [result if query.rank == 4 else _heads_merged(result), k, v, shown]


def rotary_embedding(
    x: Bounded,
    cos: Bounded,
    sin: Bounded,
    positions: Bounded | None = None,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: int | None = None,
) -> Bounded:
    heads = _heads_first(x, num_heads)
    batch, _, length, depth = heads.shape
    rotated = rotary_embedding_dim or depth
    require(depth % 2 == 0 and rotated % 2 == 0 and 0 < rotated <= depth, "no pairs to rotate")
    if positions:
        cos, sin = gather(cos, positions), gather(sin, positions)
    require(cos.shape == sin.shape == (batch, length, rotated // 2), "the tables do not fit")
    cos, sin = (table.move(lambda array: array[:, None]) for table in (cos, sin))
    one = np.s_[..., 0:rotated:2] if interleaved else np.s_[..., : rotated // 2]
    other = np.s_[..., 1:rotated:2] if interleaved else np.s_[..., rotated // 2 : rotated]
    a, b = heads.move(lambda array: array[one]), heads.move(lambda array: array[other])

    def replace(array: Array, real: Array, imaginary: Array) -> Array:
        array = array.copy()
        array[one], array[other] = real, imaginary
        return array

    result = combine(replace, heads, sub(mul(cos, a), mul(sin, b)), add(mul(sin, a), mul(cos, b)))
    return result if x.rank == 4 else _heads_merged(result)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Attention": attention,
    "Einsum": einsum,
    "Gemm": gemm,
    "MatMul": matmul,
    "RotaryEmbedding": rotary_embedding,
}
