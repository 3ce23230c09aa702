// Filters, and sums of taps as gathers.

#include "Interpolation.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Up to this many, which a bicubic sample has, each tap is a gather whose
/// epilogue adds it. More are stored all at once, and then summed.
constexpr int64_t kMaxChainedTaps = 16;

/// (d - 1) (((a + 2) d - 1) d - 1) up to 1, and then (d - 1) a (d - 2)^2 up
/// to 2.
static Tensor weighCubic(OnnxBuilder &b, const Tensor &distance, double a) {
  Tensor d = b.binary<MinOp>(distance, 2);
  Tensor near = b.binary<SubOp>(b.binary<MulOp>(d, a + 2), 1);
  near = b.binary<SubOp>(b.binary<MulOp>(near, d), 1);
  Tensor far = b.binary<MulOp>(b.create<SquareOp>(b.binary<SubOp>(d, 2)), a);
  Tensor factor = b.select(b.compare(Predicate::gt, d, 1), far, near);
  return b.binary<MulOp>(b.binary<SubOp>(d, 1), factor);
}

Taps Filter::place(OnnxBuilder &b, const Tensor &points, const Size &radius,
                   const std::optional<Tensor> &scale) const {
  Type real = points.getElementType();
  Tensor first = b.cast(b.fromSize(1 - radius), real);
  Tensor offsets = b.reshape(b.binary<AddOp>(b.iota(2 * radius, real), first),
                             {2 * radius, 1});
  Tensor below = b.create<FloorOp>(points);
  Tensor places = b.binary<AddOp>(below, offsets);
  // Far away, the places round to one number, and each would weigh 1.
  Tensor distance =
      b.create<AbsOp>(b.binary<SubOp>(offsets, b.binary<SubOp>(points, below)));
  if (scale)
    distance = b.binary<MulOp>(distance, *scale);
  // Only casts to 32 bits have vector instructions everywhere, and an f32 tells
  // no larger indices apart.
  if (real.isF32())
    places = b.cast(places, b.getTypes().getI32Type());
  Tensor indices = b.cast(places, b.getTypes().getI64Type());
  if (cubic)
    return {indices, weighCubic(b, distance, *cubic)};
  return {indices,
          b.create<ReluOp>(b.binary<SubOp>(b.scalar(1, real), distance))};
}

Tensor clampIndices(OnnxBuilder &b, const Tensor &indices, const Size &size) {
  Tensor last = b.fromSize(size - 1);
  return b.binary<MinOp>(b.binary<MaxOp>(indices, 0), last);
}

Tensor sumTaps(OnnxBuilder &b, const Tensor &input, int64_t axis,
               const Taps &taps) {
  Tensor weights = b.cast(taps.weights, input.getElementType());
  if (b.hasFailed())
    return weights;
  Size count = weights.getDim(0), points = weights.getDim(1);
  SymbolicShape along(input.getRank() - axis, 1);
  along.front() = points;
  if (count.getConstant().value_or(INT64_MAX) > kMaxChainedTaps) {
    along.insert(along.begin(), count);
    Tensor terms = b.gather(input, taps.indices, axis);
    return b.reduce<SumOp>(b.binary<MulOp>(terms, b.reshape(weights, along)),
                           axis, /*keepDims=*/false);
  }
  Tensor sum;
  for (int64_t tap : llvm::seq(count.getOffset())) {
    Tensor indices = b.reshape(b.slice(taps.indices, 0, {tap, 1}), points);
    Tensor weight = b.reshape(b.slice(weights, 0, {tap, 1}), along);
    Tensor term = b.binary<MulOp>(b.gather(input, indices, axis), weight);
    sum = tap == 0 ? term : b.binary<AddOp>(term, sum);
  }
  return sum;
}

Tensor toReal(OnnxBuilder &b, const Tensor &input) {
  if (input.isFloat())
    return b.widen(input);
  bool isNarrow = input.getElementType().getIntOrFloatBitWidth() <= 16;
  return b.cast(input, isNarrow ? b.getTypes().getF32Type()
                                : b.getTypes().getF64Type());
}

} // namespace mlir::fuse::onnx_import
