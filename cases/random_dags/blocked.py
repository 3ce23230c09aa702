"""Steps on weights that are quantized in blocks."""

from __future__ import annotations

from collections.abc import Sequence

from cases.random_dags.builder import MAX_RANK, Builder, Step, Value, is_fixed
from cases.random_graphs.bounds import F16, F32, INT32, INT64, UINT8, DType, require


def _bytes(b: Builder, shape: Sequence[int]) -> Value:
    dims = [*map(b.fixed, shape)]
    return b.tensor(dims, UINT8, lambda s, _: b.rng.integers(0, 256, s), 0.95, range(len(dims)))


def _scales(b: Builder, shape: Sequence[int], dtype: DType) -> Value:
    dims = [*map(b.fixed, shape)]
    return b.tensor(dims, dtype, lambda s, _: b.rng.normal(0, 0.05, s), 0.95, range(len(dims)))


def _packed_zeros(b: Builder, scales: Sequence[int], bits: int) -> Value:
    return _bytes(b, [*scales[:-1], -(-scales[-1] * bits // 8)])


def blocked_product(b: Builder) -> Value:
    op = "com.microsoft.MatMulNBits"
    x = b.take(op, range(1, MAX_RANK + 1), lambda value: is_fixed(value.dims[-1]))
    require(is_fixed(x.dims[-1]) and x.dims[-1][0], "K is an attribute")
    depth, columns = x.dims[-1][0], b.pick((1, 2, 5, 8, 16, 17, 40))
    bits, block = b.pick((2, 4, 4, 4, 8)), b.pick((16, 16, 32, 32, 64))
    shape = (columns, -(-depth // block))
    zeros = b.maybe(_packed_zeros(b, shape, bits))
    groups = None
    # With groups, ONNX Runtime ignores packed zero points.
    if bits == 4 and not zeros and b.chance(0.2):
        groups = b.constant(b.rng.integers(0, shape[1], depth), INT32)
    return b.node(
        op,
        x,
        _bytes(b, [*shape, block * bits // 8]),
        _scales(b, shape, x.dtype),
        zeros,
        groups,
        b.maybe(_scales(b, [columns], x.dtype), 0.3),
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        accuracy_level=b.maybe(4),
    )


def blocked_gather(b: Builder) -> Value:
    rows, bits, block = b.between(1, 20), b.pick((2, 4, 4, 8)), b.pick((16, 32))
    shape = (rows, *b.pick(((), (), (2,))), b.between(1, 3))
    indices = b.tensor(
        b.dims(b.between(1, 2)),
        b.pick((INT32, INT64)),
        lambda s, _: b.rng.integers(-rows - 1, rows + 1, s),
        0.1,
    )
    return b.node(
        "com.microsoft.GatherBlockQuantized",
        _bytes(b, [*shape[:-1], shape[-1] * block * bits // 8]),
        indices,
        _scales(b, shape, b.type_among((F16, F32))),
        b.maybe(_packed_zeros(b, shape, bits)),
        bits=bits,
        block_size=block,
        gather_axis=0,
        quantize_axis=len(shape) - 1,
    )


STEPS: dict[Step, float] = {blocked_product: 2, blocked_gather: 0.7}
