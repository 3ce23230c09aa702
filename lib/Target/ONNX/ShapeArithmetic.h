// Works out the elements of tensors that follow from constants and shapes.

#ifndef FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H
#define FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H

#include "ScalarArithmetic.h"

namespace mlir::fuse::onnx_import {

class ShapeArithmetic {
public:
  explicit ShapeArithmetic(SizeChecks &checks) : checks(checks) {}

  /// The elements of a tensor of static shape in row-major order, if they are
  /// whole numbers that depend on no input's values. See `ScalarArithmetic` for
  /// `mayAssume`.
  std::optional<SmallVector<Size>> evaluate(Value tensor, bool mayAssume);
  void remember(Value tensor, ArrayRef<Size> elements);

private:
  class Query;

  SizeChecks &checks;
  /// By tensor and coordinates.
  std::map<std::pair<const void *, SymbolicShape>, Scalar> known;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H
