"""Steps that add matrix products and attention."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from cases.random_dags.builder import (
    FLOATS,
    MAX_RANK,
    Builder,
    Dims,
    Size,
    Step,
    Value,
    each,
    is_fixed,
    type_code,
)
from cases.random_dags.layout import AXES, indices, take_or_part
from cases.random_graphs.bounds import BOOL, INT64, DType, is_float, require


def other_factor_dims(b: Builder, x: Value, is_right: bool) -> Dims:
    depth = x.dims[-1 if is_right or x.rank == 1 else -2]
    if b.chance(0.1):
        return (depth,)
    matrix = (depth, b.size(x.dims))[:: 1 if is_right else -1]
    if b.chance(0.55):
        return matrix
    batches = [*map(b.sometimes_one, x.dims[b.pick((0, 0, 1)) : -2])]
    if len(batches) == max(x.rank - 2, 0) < MAX_RANK - 2 and b.chance(0.2):
        batches.insert(0, b.size(x.dims))
    return (*batches, *matrix)


def factor(b: Builder, dims: Sequence[Size], dtype: DType) -> Value:
    """An operand of these sizes, which may be a view of a larger or transposed one."""
    kind, larger = b.rng.random(), list(dims)
    if kind < 0.15 and len(dims) > 1:
        order = [*range(len(dims) - 2), len(dims) - 1, len(dims) - 2]
        return b.node("Transpose", b.operand([dims[axis] for axis in order], dtype), perm=order)
    if kind < 0.27:
        axis = b.between(0, len(dims) - 1)
        larger[axis] = each(lambda n: n + 2, dims[axis])
        return b.node("Slice", b.operand(larger, dtype), starts=[1], ends=[-1], axes=[axis])
    if kind < 0.35:
        axis = b.between(0, len(dims))
        larger.insert(axis, b.fixed(3))
        return b.node("Gather", b.operand(larger, dtype), b.between(0, 2), axis=axis)
    return b.operand(dims, dtype, constant=0.65)


def matmul(b: Builder) -> Value:
    x, is_right = take_or_part(b, "MatMul"), b.chance(0.75)
    other = factor(b, other_factor_dims(b, x, is_right), x.dtype)
    product = b.node("MatMul", *((x, other) if is_right else (other, x)))
    if b.chance(0.3):
        b.values.append(product)
        return b.node("Add", product, b.partner(product))
    return product


def gemm(b: Builder) -> Value:
    x = take_or_part(b, "Gemm", AXES if b.opset >= 29 else (2,))
    is_swapped, is_other_swapped = b.chance(0.3), b.chance(0.5)
    dims = (*x.dims[:-2], *x.dims[-2:][:: -1 if is_swapped else 1])
    columns = b.size(dims)
    other = factor(b, (dims[-1], columns)[:: -1 if is_other_swapped else 1], x.dtype)
    addend = [*map(b.sometimes_one, (*dims[:-1], columns)[b.between(0, x.rank) :])]
    scales = (None, None, 1.0, 2.0, 0.3 if is_float(x.dtype) else 3.0)
    return b.node(
        "Gemm",
        x,
        other,
        b.operand(addend, x.dtype) if b.opset < 11 or b.chance(0.7) else None,
        alpha=b.pick(scales),
        beta=b.pick((*scales, 0.0)),
        transA=int(is_swapped),
        transB=int(is_other_swapped),
    )


def einsum(b: Builder) -> Value:
    x = take_or_part(b, "Einsum", range(MAX_RANK + 1))
    unused = iter(b.shuffled(string.ascii_lowercase))
    batches = b.between(0, x.rank) if b.chance(0.25) else None
    known: dict[str, Size] = {}
    term = ""
    for size in x.dims[batches:]:
        same = [label for label in known if known[label] == size]
        term += b.pick(same) if same and b.chance(0.2) else next(unused)
        known[term[-1]] = size
    ellipsis = "" if batches is None else "..."
    terms, operands = [ellipsis + term], [x]
    for _ in range(b.pick((0, 1, 1, 1, 2, 2))):
        labels = b.shuffled(list(known))[: b.between(0, 3)]
        if b.chance(0.6):
            labels.append(next(unused))
            known[labels[-1]] = b.size(list(known.values()))
        labels = b.shuffled(labels)
        has_batches = bool(ellipsis) and b.chance(0.5)
        leading = map(b.sometimes_one, x.dims[:batches] if has_batches else ())
        operands.append(b.operand([*leading, *map(known.__getitem__, labels)], x.dtype))
        terms.append(ellipsis * has_batches + "".join(labels))
    kept = "".join(label for label in b.shuffled(list(known)) if b.chance(0.6))
    output = f"->{ellipsis}{kept}" if b.chance(0.85) else ""
    return b.node("Einsum", *operands, equation=",".join(terms) + output)


def _heads(b: Builder, op: str, multiple: int = 1) -> Value:
    """[batch, heads, length, depth]."""

    def fits(x: Value) -> bool:
        return all(x.dims[1]) and all(n and n % multiple == 0 for n in x.dims[3])

    if any(x.rank == 4 and fits(x) for x in b.values) and b.chance(0.7):
        return b.take(op, (4,), fits)
    heads, depth = b.fixed(b.pick((1, 2, 2, 4))), b.fixed(b.pick((2, 4, 6, 8, 16)))
    length = b.size([heads, depth])
    dims = (b.size([heads, length, depth]), heads, length, depth)
    return b.tensor(dims, b.type_among(FLOATS), constant=0)


def _merged(b: Builder, x: Value) -> Value:
    """[batch, length, heads * depth]."""
    _, heads, _, depth = x.dims
    require(is_fixed(heads, depth), "an attribute has the number of heads")
    return b.node("Reshape", b.node("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, heads[0] * depth[0]])


def _mask(b: Builder, scores: Dims, dtype: DType, least_rank: int) -> Value:
    dims = [*map(b.sometimes_one, scores[b.between(0, 4 - least_rank) : -1]), scores[-1]]
    if b.chance(0.5):
        return b.operand(dims, BOOL, constant=0.2)
    masked = b.pick((-np.inf, -1e4, -1.0))
    return b.tensor(
        dims, dtype, lambda shape, _: np.where(b.rng.random(shape) < 0.3, masked, 0), 0.2
    )


def attention(b: Builder) -> list[Value]:
    query = _heads(b, "Attention")
    batch, heads, queries, depth = query.dims
    groups = b.pick((heads, heads, b.fixed(1), each(lambda n: n // 2 if n % 2 == 0 else n, heads)))
    keys = queries if b.chance(0.5) else b.size(query.dims)
    depths = (depth, depth if b.chance(0.7) else b.fixed(b.pick((1, 3, 8))))
    operands = [query, *(b.operand((batch, groups, keys, n), query.dtype, 0.1) for n in depths)]
    given: dict[str, Any] = {
        "is_causal": b.flag(),
        "scale": b.pick((None, None, 0.25, 0.3, 1.0)),
        "softcap": b.maybe(2.5, 0.15),
        "softmax_precision": b.maybe(type_code(b.pick(FLOATS)), 0.1),
        "left_window_size": b.maybe(b.between(0, 3), 0.2),
        "qk_matmul_output_mode": b.between(0, 3),
    }
    if not given["is_causal"]:
        given["right_window_size"] = b.maybe(b.between(0, 3), 0.2)
    if b.chance(0.3):
        operands = [_merged(b, x) for x in operands]
        given |= {"q_num_heads": heads[0], "kv_num_heads": groups[0]}
    results = 1
    if b.chance(0.3):
        past, results = b.size(query.dims), b.pick((3, 3, 4))
        for name, size in zip(("past_key", "past_value"), depths, strict=True):
            given[name] = b.operand((batch, groups, past, size), query.dtype, 0.1)
        keys = each(int.__add__, past, keys)
    elif b.chance(0.2):
        given["nonpad_kv_seqlen"] = b.tensor(
            [batch], INT64, lambda shape, call: b.rng.integers(0, min(keys) + 1, shape), 0.1
        )
    if b.chance(0.5):
        is_short = b.opset >= 24 and b.chance(0.15)
        width = each(lambda n: n - 1 if n > 2 else n, keys) if is_short else keys
        given["attn_mask"] = _mask(b, (batch, heads, queries, width), query.dtype, 2)
    return b.nodes("Attention", results, *operands, **given)


def attention_in_pieces(b: Builder) -> Value:
    query = b.take("Softmax", AXES[1:]) if b.chance(0.5) else _heads(b, "Softmax")
    *batches, _, depth = query.dims
    batches, keys = [*map(b.sometimes_one, batches)], b.size(query.dims)
    scores = b.node("MatMul", query, factor(b, (*batches, depth, keys), query.dtype))
    if b.chance(0.6):
        scores = b.node(b.pick(("Mul", "Div")), scores, b.constant(0.5, query.dtype))
    if b.chance(0.6):
        mask = _mask(b, scores.dims, query.dtype, 1)
        if mask.dtype == BOOL:
            scores = b.node("Where", mask, scores, b.constant(b.pick((-1e4, -np.inf)), query.dtype))
        else:
            scores = b.node("Add", scores, mask)
    weights = b.node("Softmax", scores, axis=scores.rank - 1)
    return b.node("MatMul", weights, factor(b, (*batches, keys, b.size(query.dims)), query.dtype))


def rotary_embedding(b: Builder) -> Value:
    x = _heads(b, "RotaryEmbedding", multiple=2)
    batch, heads, length, depth = x.dims
    rotated = 2 * b.between(1, min(depth) // 2) if b.chance(0.3) else None
    pairs = each(lambda n: (rotated or n) // 2, depth)
    rows = b.fixed(b.pick((1, 5, 20))) if b.chance(0.6) else None
    tables = [b.operand([*([rows] if rows else [batch, length]), pairs], x.dtype) for _ in "cs"]
    positions = rows and indices(b, (batch, length), [rows], INT64, may_be_negative=False)
    is_merged = b.chance(0.3)
    return b.node(
        "RotaryEmbedding",
        _merged(b, x) if is_merged else x,
        *tables,
        positions,
        interleaved=b.flag(),
        rotary_embedding_dim=rotated,
        num_heads=heads[0] if is_merged else None,
    )


STEPS: dict[Step, float] = {
    matmul: 11,
    gemm: 3,
    einsum: 3,
    attention: 4,
    attention_in_pieces: 1.5,
    rotary_embedding: 2,
}
