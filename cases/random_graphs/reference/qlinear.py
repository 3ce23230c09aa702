"""The operators on bytes that ONNX Runtime's quantizer and optimizer write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cases.random_graphs.bounds import F32, Bounded, DType, apply, number, require
from cases.random_graphs.reference import elementwise, reductions
from cases.random_graphs.reference.elementwise import add, cast, div, mul, where
from cases.random_graphs.reference.fused import attend_to_self, embed_norm
from cases.random_graphs.reference.layout import broadcast, concat, reshaped, transpose
from cases.random_graphs.reference.quantization import (
    conv_integer,
    dequantize,
    matmul_integer,
    quantize,
    quantize_dynamically,
)
from cases.random_graphs.reference.windows import average_pool, max_pool


def _padded(operands: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """A node may leave out its last optional operands."""
    return operands + (None,) * (count - len(operands))


def _rounded(steps: Bounded, zero: Bounded) -> Bounded:
    """Scales may be applied in any order, and zero points before the rounding."""
    return quantize(steps.widened(2**-20, 2**-10), number(1, steps), reshaped(zero))


def _quantized(x: Bounded, scale: Bounded, zero: Bounded | None, dtype: DType) -> Bounded:
    return _rounded(div(x, reshaped(scale)), zero or Bounded.of(np.zeros((), dtype)))


def binary(function: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def operator(*operands: Any) -> Bounded:
        reals = function(dequantize(*operands[:3]), dequantize(*operands[3:6]))
        return _quantized(reals, operands[6], (*operands, None)[7], operands[0].dtype)

    return operator


def _channels_first(x: Bounded, are_last: int, compute: Callable[[Bounded], Bounded]) -> Bounded:
    if not are_last:
        return compute(x)
    result = compute(x.move(lambda array: np.moveaxis(array, -1, 1)))
    return result.move(lambda array: np.moveaxis(array, 1, -1))


def unary(function: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def operator(*operands: Any, channels_last: int = 0, **given: Any) -> Bounded:
        x = dequantize(*operands[:3])
        reals = _channels_first(x, channels_last, lambda image: function(image, **given))
        return _quantized(reals, operands[3], (*operands, None)[4], operands[0].dtype)

    return operator


def qlinear_where(condition: Bounded, *operands: Any) -> Bounded:
    reals = where(condition, dequantize(*operands[:3]), dequantize(*operands[3:6]))
    return _quantized(reals, operands[6], operands[7], operands[0].dtype)


def qlinear_concat(scale: Bounded, zero: Bounded, *operands: Any, axis: int) -> Bounded:
    parts = (dequantize(*operands[i : i + 3]) for i in range(0, len(operands), 3))
    return _quantized(concat(*parts, axis=axis), scale, zero, zero.dtype)


def qlinear_softmax(*operands: Any, axis: int = -1, **given: int) -> Bounded:
    """The attribute `opset` is that of the softmax, and not the model's."""
    scale, zero = operands[3:]
    whole = apply(np.floor, div(number(1, scale), reshaped(scale)).held())
    softmax = reductions.OPERATORS["Softmax"]
    return _rounded(mul(softmax(dequantize(*operands[:3]), given["opset"], axis), whole), zero)


def qlinear_conv(*operands: Any, channels_last: int = 0, **geometry: Any) -> Bounded:
    x, x_scale, x_zero, weights, weights_scale, weights_zero, scale, zero, *bias = operands

    def convolve(image: Bounded) -> Bounded:
        def spread(parameter: Bounded) -> Bounded:
            return reshaped(parameter, -1, *[1] * (image.rank - 2))

        sums = conv_integer(image, weights, x_zero, weights_zero, **geometry)
        sums = add(sums, spread(bias[0])) if bias else sums
        return mul(cast(sums, F32), mul(reshaped(x_scale), spread(weights_scale)))

    return _quantized(_channels_first(x, channels_last, convolve), scale, zero, zero.dtype)


def integer_to_float(
    a: Bounded,
    b: Bounded,
    a_scale: Bounded,
    b_scale: Bounded,
    a_zero: Bounded | None = None,
    b_zero: Bounded | None = None,
    bias: Bounded | None = None,
) -> Bounded:
    sums = cast(matmul_integer(a, b, a_zero, b_zero), F32)
    reals = mul(sums, broadcast(mul(a_scale, b_scale), sums.shape))
    return add(reals, broadcast(bias, sums.shape)) if bias else reals


def dynamic_product(a: Bounded, b: Bounded, b_scale: Bounded, *others: Bounded) -> Bounded:
    steps, scale, zero = quantize_dynamically(a)
    return integer_to_float(steps, b, scale, b_scale, zero, *others)


def qgemm(*operands: Any, alpha: float = 1, **given: int) -> Bounded:
    a, a_scale, a_zero, b, b_scale, b_zero, c, scale, zero = _padded(operands, 9)
    a, b = (transpose(x) if given.get(f"trans{name}") else x for x, name in ((a, "A"), (b, "B")))
    require(a.rank == b.rank == 2, "the factors are no matrices")
    sums = matmul_integer(a, b, a_zero, b_zero)
    sums = add(sums, broadcast(c, sums.shape)) if c else sums
    reals = mul(cast(sums, F32), mul(mul(a_scale, number(alpha, a_scale)), b_scale))
    return _quantized(reals, scale, zero, zero.dtype) if scale else reals


def qattention(*operands: Any, **given: Any) -> list[Bounded]:
    x, weights, bias, x_scale, scale, mask, x_zero, zero, past = _padded(operands, 9)
    packed = integer_to_float(x, weights, x_scale, scale, x_zero, zero, bias)
    return attend_to_self(packed, mask, past, **given)


def qembed_norm(*operands: Any, **given: Any) -> list[Bounded]:
    triples = zip(operands[2:7], operands[8:13], operands[13:], strict=True)
    reals = [triple[0] and dequantize(*triple) for triple in triples]
    arguments: list[Any] = [*operands[:2], *reals, operands[7]]
    return embed_norm(*arguments, **given)


def nhwc_max_pool(x: Bounded, **geometry: Any) -> Bounded:
    return _channels_first(x, 1, lambda image: max_pool(image, 1, **geometry)[0])


OPERATORS: dict[str, Callable[..., Any]] = {
    "QLinearConv": qlinear_conv,
    "com.microsoft.DequantizeLinear": dequantize,
    "com.microsoft.DynamicQuantizeMatMul": dynamic_product,
    "com.microsoft.MatMulIntegerToFloat": integer_to_float,
    "com.microsoft.NhwcMaxPool": nhwc_max_pool,
    "com.microsoft.QAttention": qattention,
    "com.microsoft.QEmbedLayerNormalization": qembed_norm,
    "com.microsoft.QGemm": qgemm,
    "com.microsoft.QLinearAdd": binary(add),
    "com.microsoft.QLinearAveragePool": unary(average_pool),
    "com.microsoft.QLinearConcat": qlinear_concat,
    "com.microsoft.QLinearConv": qlinear_conv,
    "com.microsoft.QLinearGlobalAveragePool": unary(reductions.OPERATORS["GlobalAveragePool"]),
    "com.microsoft.QLinearLeakyRelu": unary(elementwise.leaky_relu),
    "com.microsoft.QLinearMul": binary(mul),
    "com.microsoft.QLinearSigmoid": unary(elementwise.sigmoid),
    "com.microsoft.QLinearSoftmax": qlinear_softmax,
    "com.microsoft.QLinearWhere": qlinear_where,
    "com.microsoft.QuantizeLinear": quantize,
}
