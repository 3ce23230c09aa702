// The kernels with which each call finds the tokens that it must keep.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_SPANS_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_SPANS_H

#include "Plan.h"

namespace mlir::ftensor {

inline constexpr llvm::StringLiteral kPackingRule = "SkipPadding";

struct Packing {
  /// The number of kept tokens. It is not 0 unless the batch is empty.
  fuse::Extent rows;
  /// For each sequence, as `ftensor.from_packed` takes them.
  Value spans;
  /// For each token, with the sequences outermost: an i1 that says whether it
  /// is unmasked, another whether it is kept, and an i64 that is then its row.
  Value isReal, isKept, rowOfToken;
  /// An i64 for each row.
  Value sequenceOfRow, positionOfRow;
};

/// Keeps the real tokens, and all of a sequence in which those would not do.
Packing emitPacking(ImplicitLocOpBuilder &b, const Plan &plan);

/// Creates `kernel` in canonical form, and returns its results. Its anchor
/// gives the epilogue one value of `anchorType`, if there is one.
ResultRange emitKernel(ImplicitLocOpBuilder &b, Kernel kernel, Type anchorType,
                       BodyBuilder prologue, BodyBuilder epilogue);

/// All of `buffer`, with a dimension for each of the `loops` of `kernel`.
Access accessAlong(const Kernel &kernel, Value buffer, Type element,
                   ArrayRef<std::optional<unsigned>> loops);

/// A region that yields its arguments.
inline SmallVector<Value> passOn(OpBuilder &, ValueRange values) {
  return SmallVector<Value>(values);
}

/// A scalar, inside a kernel.
Value emitInteger(OpBuilder &b, Type type, int64_t value);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_SPANS_H
