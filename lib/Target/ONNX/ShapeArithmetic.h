// Works out the elements of tensors that follow from constants and shapes.

#ifndef FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H
#define FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H

#include "ScalarArithmetic.h"

namespace mlir::fuse::onnx_import {

class ShapeArithmetic {
public:
  /// Has the running call read one element of an integer tensor.
  using Reader = function_ref<Size(Value tensor, ArrayRef<Size> at)>;
  /// By tensor and coordinates.
  using Elements = std::map<std::pair<const void *, SymbolicShape>, Scalar>;
  struct Memory {
    /// Those that follow from sizes, and those that take a `Reader`.
    Elements known, read;
  };

  explicit ShapeArithmetic(SizeChecks &checks) : checks(checks) {}

  /// The elements of a tensor of static shape in row-major order, if they are
  /// whole numbers that depend on no input's values. See `ScalarArithmetic` for
  /// `mayAssume`. With a `reader`, all elements of an i64 tensor are found.
  std::optional<SmallVector<Size>> evaluate(Value tensor, bool mayAssume,
                                            Reader reader = nullptr);
  Memory &getMemory() { return memory; }
  void remember(Value tensor, ArrayRef<Size> elements);

private:
  class Query;

  SizeChecks &checks;
  Memory memory;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SHAPEARITHMETIC_H
