// What Resize and GridSample share: a value between elements is a weighted sum
// of those around it, its taps.

#ifndef FUSE_LIB_TARGET_ONNX_INTERPOLATION_H
#define FUSE_LIB_TARGET_ONNX_INTERPOLATION_H

#include "OnnxBuilder.h"

namespace mlir::fuse::onnx_import {

/// Both are `[taps, points]`. The indices are i64, and may lie outside.
struct Taps {
  Tensor indices, weights;
};

struct Filter {
  /// The `a` of Keys's cubic, or nothing for a linear filter.
  std::optional<double> cubic;

  /// How far from its centre the filter is not 0.
  int64_t getRadius() const { return cubic ? 2 : 1; }
  /// The taps within `radius` of each of a vector of `points`. Their distances
  /// count `scale` times, which widens the filter.
  Taps place(OnnxBuilder &b, const Tensor &points, const Size &radius,
             const std::optional<Tensor> &scale = {}) const;
};

/// The nearest indices of an axis of `size`.
Tensor clampIndices(OnnxBuilder &b, const Tensor &indices, const Size &size);

/// `input` with the points of `taps`, which lie inside, along `axis`.
Tensor sumTaps(OnnxBuilder &b, const Tensor &input, int64_t axis,
               const Taps &taps);

/// A float that holds each value of `input`, as far as one can.
Tensor toReal(OnnxBuilder &b, const Tensor &input);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_INTERPOLATION_H
