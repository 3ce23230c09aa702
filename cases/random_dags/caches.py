"""Steps that write new positions into a cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from cases.random_dags.builder import Builder, Step, Value, each, is_fixed
from cases.random_dags.layout import indices
from cases.random_graphs.bounds import INT32, INT64, require

GROUPED_ATTENTION = "com.microsoft.GroupQueryAttention"


def tensor_scatter(b: Builder) -> Value:
    x = b.take("TensorScatter", (2, 3, 4, 5))
    axis, is_circular = b.between(1, x.rank - 1), b.chance(0.3)
    dims, more = list(x.dims), b.size()
    if is_update := b.chance(0.6):
        dims[axis] = each(int.__add__, dims[axis], more)
    else:
        dims[axis] = each(min, dims[axis], more)
    other = b.operand(dims, x.dtype, constant=0.2)
    cache, update = (other, x) if is_update else (x, other)
    room = each(int.__sub__, cache.dims[axis], update.dims[axis])
    limit = each(lambda n: n + 1 + 40 * is_circular, room)
    return b.node(
        "TensorScatter",
        cache,
        update,
        indices(b, x.dims[:1], [limit], INT64, may_be_negative=False) if b.chance(0.85) else None,
        axis=b.spell_axis(axis, x.rank),
        mode="circular" if is_circular else b.maybe("linear"),
    )


def group_query_attention(b: Builder) -> list[Value]:
    x = b.take(GROUPED_ATTENTION, (3,))
    batch, count, _ = x.dims
    require(is_fixed(x.dims[2]) and min(count) > 0, "nothing to project")
    groups, depth, is_packed = b.pick((1, 2)), b.pick((2, 6, 8, 16, 16)), b.chance(0.3)
    heads = groups * b.pick((1, 2, 3))

    def project(width: int) -> Value:
        return b.node(
            "MatMul", x, b.tensor([x.dims[2], b.fixed(width * depth)], x.dtype, constant=1)
        )

    given: dict[str, Any] = {"num_heads": heads, "kv_num_heads": groups}
    query = project(heads + 2 * groups * is_packed)
    if not is_packed:
        given |= {"key": project(groups), "value": project(groups)}
    past = b.size() if b.chance(0.75) else b.fixed(0)
    total = each(int.__add__, past, count)
    if b.chance(0.25):  # A shared buffer.
        past = each(lambda n: n + 3, total)
    if max(past) or b.chance(0.5):
        for name in ("past_key", "past_value"):
            given[name] = b.tensor([batch, b.fixed(groups), past, b.fixed(depth)], x.dtype, None, 0)

    def last_keys(shape: tuple[int, ...], call: int) -> np.typing.ArrayLike:
        least = 0 if total[call] == count[call] else count[call] - 1
        return b.rng.integers(least, total[call], shape)

    given["seqlens_k"] = b.tensor([batch], INT32, last_keys, constant=0)
    given["total_sequence_length"] = b.tensor(
        [], INT32, lambda _, call: total[call], constant=0.5 * is_fixed(total)
    )
    if b.chance(0.6):
        table = [b.fixed(max(total) + 2), b.fixed(b.pick((depth, depth, 2)) // 2)]
        given |= {name: b.tensor(table, x.dtype) for name in ("cos_cache", "sin_cache")}
        given |= {"do_rotary": 1, "rotary_interleaved": b.flag()}
        if b.chance(0.2):
            given["position_ids"] = indices(b, (batch, count), [b.fixed(3)], INT64, False)
    if b.chance(0.2):
        rows = b.pick((batch, b.fixed(1)))
        given["attention_bias"] = b.tensor(
            [rows, b.fixed(b.pick((1, heads))), count, total], x.dtype
        )
    if b.chance(0.1):
        given["head_sink"] = b.tensor([b.fixed(heads)], x.dtype)
    if b.chance(0.1):
        given["causal"] = 0
    else:
        given["local_window_size"] = b.maybe(b.between(1, 4), 0.3)
    given |= {
        "scale": b.maybe(0.3),
        "softcap": b.maybe(2.5, 0.2),
        "smooth_softmax": b.maybe(1, 0.1),
    }
    return b.nodes(GROUPED_ATTENTION, 3, query, **given)


STEPS: dict[Step, float] = {tensor_scatter: 3, group_query_attention: 2}
