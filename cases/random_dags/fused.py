"""Steps that add the operators on floats that ONNX Runtime's optimizer writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cases.random_dags.builder import (
    Builder,
    Size,
    Step,
    Value,
    allowed_types,
    each,
    is_fixed,
)
from cases.random_dags.layout import AXES, indices, take_or_part
from cases.random_dags.products import factor, other_factor_dims
from cases.random_dags.windows import filters, image
from cases.random_graphs.bounds import INT32, INT64, DType, is_float, require

MS = "com.microsoft."
# With the parameters of each.
ACTIVATIONS = {
    "Relu": (),
    "Tanh": (),
    "Sigmoid": (),
    "LeakyRelu": (0.1,),
    "HardSigmoid": (0.3, 0.4),
}


def gelu(b: Builder) -> Value:
    op = b.pick(("Gelu", "BiasGelu", "FastGelu", "QuickGelu"))
    x = b.take(MS + op, AXES)
    has_bias = op == "BiasGelu" or (op == "FastGelu" and b.chance(0.5))
    bias = b.operand(x.dims[-1:], x.dtype) if has_bias else None
    return b.node(MS + op, x, bias, alpha=b.pick((None, 1.0, 0.5)))


def fused_matmul(b: Builder) -> Value:
    x = take_or_part(b, MS + "FusedMatMul")
    factors, given = {"A": x, "B": factor(b, other_factor_dims(b, x, True), x.dtype)}, {}
    has_batches = x.rank == factors["B"].rank >= 3
    for name, value in factors.items():
        order = list(range(value.rank))
        if value.rank > 1 and b.chance(0.4):
            order[-2:], given[f"trans{name}"] = order[:-3:-1], 1
        if has_batches and b.chance(0.5):
            order.insert(0, order.pop(-2))
            given[f"transBatch{name}"] = 1
        if order != sorted(order):
            factors[name] = b.node("Transpose", value, perm=order)
    return b.node(MS + "FusedMatMul", *factors.values(), alpha=b.maybe(0.3), **given)


def fused_product(b: Builder) -> Value:
    name = b.pick(list(ACTIVATIONS))
    if b.chance(0.5):
        x = b.take(MS + "FusedGemm", (2,))
        require(is_float(x.dtype), "the activations take floats")
        columns = b.size(x.dims)
        weights, row = factor(b, (columns, x.dims[1]), x.dtype), b.operand([columns], x.dtype)
        own = dict(zip(("activation_alpha", "activation_beta"), ACTIVATIONS[name], strict=False))
        return b.node(MS + "FusedGemm", x, weights, row, transB=1, activation=name, **own)
    x = image(b, MS + "FusedConv")
    weights, given = filters(b, x, x.dtype)
    bias = b.operand(weights.dims[:1], x.dtype) if b.chance(0.7) else None
    residual = b.node("Conv", x, weights, **given) if b.chance(0.3) else None
    name, numbers = b.pick([(name, ACTIVATIONS[name]), ("Clip", (0.0, 0.75))])
    given |= {"activation": name, "activation_params": list(numbers) or None}
    return b.node(MS + "FusedConv", x, weights, bias, residual, **given)


def norm(b: Builder) -> list[Value]:
    op = MS + b.pick(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"))
    x, epsilon = b.take(op, (2, 3), lambda x: all(x.dims[-1])), b.pick((None, 1e-5, 0.1))
    require(all(x.dims[-1]), "there is nothing to normalize")

    def row() -> Value:
        return b.operand(x.dims[-1:], x.dtype)

    if b.chance(0.3):
        op = "SimplifiedLayerNormalization"
        return b.nodes(op, b.between(1, 2), x, row(), epsilon=epsilon)
    skip = b.operand(x.dims[-2:] if b.chance(0.2) else x.dims, x.dtype, 0.1)
    optional = {name: row() for name in ("beta", "bias") if b.chance(0.6)}
    return b.nodes(op, b.pick((1, 1, 4)), x, skip, row(), epsilon=epsilon, **optional)


def binary_mask(b: Builder, dims: Sequence[Size]) -> Value:
    return b.tensor(dims, INT32, lambda shape, _: b.rng.random(shape) < 0.7, 0.1)


def embeddings(b: Builder, dtype: DType) -> list[Value | None]:
    """The first eight inputs of an embedding norm."""
    dims, width = b.dims(2), b.fixed(b.pick((2, 5, 17)))
    rows = [b.fixed(n) for n in (7, max(dims[1]) + b.between(1, 2), 2)]
    words, positions, segments = (b.tensor([n, width], dtype, constant=0.9) for n in rows)
    ids, kinds = (indices(b, dims, [n], INT32, may_be_negative=False) for n in rows[::2])
    gamma, beta = (b.tensor([width], dtype, constant=0.9) for _ in "gb")
    mask = binary_mask(b, dims) if b.chance(0.6) else None
    if b.chance(0.3):
        return [ids, None, words, positions, None, gamma, beta, mask]
    return [ids, kinds, words, positions, segments, gamma, beta, mask]


def embed_norm(b: Builder) -> list[Value]:
    op = MS + "EmbedLayerNormalization"
    ids, *others = embeddings(b, b.type_among(allowed_types(op, b.opset, 2)))
    assert ids
    places = indices(b, ids.dims, [b.fixed(1)], INT32, False) if b.chance(0.3) else None
    return b.nodes(op, b.between(1, 3), ids, *others, places, epsilon=b.maybe(1e-3))


def key_mask(b: Builder, batch: Size, queries: Size, keys: Size) -> Value | None:
    if b.chance(0.3):
        return None
    if b.chance(0.6):
        return binary_mask(b, (batch, keys) if b.chance(0.7) else (batch, queries, keys))
    return b.tensor([batch], INT32, lambda shape, call: b.rng.integers(0, keys[call] + 1, shape), 0)


def attention_attributes(b: Builder, heads: int) -> dict[str, Any]:
    return {
        "num_heads": heads,
        "unidirectional": b.flag(),
        "scale": b.maybe(0.25, 0.3),
        "mask_filter_value": b.maybe(-8.0, 0.3),
    }


def attention(b: Builder) -> list[Value]:
    x = b.take(MS + "Attention", (3,))
    batch, queries, features = x.dims
    heads, depth = b.pick((1, 2, 3)), b.pick((2, 4, 5, 16))
    past = b.size(x.dims) if b.chance(0.3) else None
    keys = each(int.__add__, past, queries) if past else queries
    widths = [heads * n for n in (depth, depth, depth if past else b.pick((depth, 3)))]
    scores = (b.pick((batch, b.fixed(1))), b.fixed(heads), queries, keys)
    given = attention_attributes(b, heads) | {
        "bias": b.operand([b.fixed(sum(widths))], x.dtype),
        "attention_bias": b.operand(scores, x.dtype) if b.chance(0.25) else None,
    }
    mask = key_mask(b, batch, queries, keys)
    cache = (batch, b.fixed(heads), past or keys, b.fixed(depth))
    if b.chance(0.5):
        weights = b.tensor((features, b.fixed(sum(widths))), x.dtype, constant=0.8, static=[1])
        given |= {"past": past and b.operand((b.fixed(2), *cache), x.dtype, 0.1)}
        given |= {"mask_index": mask, "qkv_hidden_sizes": widths if len({*widths}) > 1 else None}
        return b.nodes(MS + "Attention", 2 if past else 1, x, weights, **given)
    parts = [b.operand((batch, queries, b.fixed(n)), x.dtype, 0.1) for n in widths]
    if past:
        given |= {name: b.operand(cache, x.dtype, 0.1) for name in ("past_key", "past_value")}
    results = b.pick((3, 4) if past else (1, 1, 3))
    return b.nodes(MS + "MultiHeadAttention", results, *parts, key_padding_mask=mask, **given)


def rotary_embedding(b: Builder) -> Value:
    x = b.take(MS + "RotaryEmbedding", (3, 4))
    if not is_fixed(x.dims[-1]) or x.dims[-1][0] not in range(2, 200, 2):
        x = b.tensor((*x.dims[:-1], b.fixed(b.pick((2, 4, 12)))), x.dtype, constant=0)
    width, length = x.dims[-1][0], x.dims[-2]
    heads = 2 if x.rank == 3 and width % 4 == 0 and b.chance(0.5) else 1
    rotated = 2 * b.between(1, width // heads // 2) if b.chance(0.3) else None
    dims = [b.fixed(max(length) + 3), b.fixed((rotated or width // heads) // 2)]
    is_offset = b.chance(0.3)
    at, limit = ([b.fixed(1)], b.fixed(3)) if is_offset else ([x.dims[0], length], dims[0])
    return b.node(
        MS + "RotaryEmbedding",
        x,
        indices(b, at, [limit], INT64, may_be_negative=False),
        *(b.tensor(dims, x.dtype, constant=0.8) for _ in "cs"),
        interleaved=b.flag(),
        rotary_embedding_dim=rotated,
        num_heads=rotated and (heads if x.rank == 3 else int(np.max(x.dims[1]))),
    )


STEPS: dict[Step, float] = {
    gelu: 2,
    fused_matmul: 1,
    fused_product: 1.2,
    norm: 2,
    embed_norm: 0.5,
    attention: 2,
    rotary_embedding: 0.7,
}
