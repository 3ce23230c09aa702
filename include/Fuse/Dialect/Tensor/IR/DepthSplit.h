// Which terms of a sum share a group of a dot product instruction.

#ifndef FUSE_DIALECT_TENSOR_IR_DEPTHSPLIT_H
#define FUSE_DIALECT_TENSOR_IR_DEPTHSPLIT_H

#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace mlir::ftensor {

/// How the terms of a sum are dealt to groups of `count`. Each place in a group
/// takes `length` consecutive terms, so that making groups needs no shuffle.
/// The last places step back to end with the sum, and their repeated weights
/// are zero.
struct DepthSplit {
  DepthSplit(int64_t depth, int64_t count)
      : depth(depth), count(count),
        length(llvm::divideCeilSigned(depth, count)) {}

  int64_t getStart(int64_t place) const {
    return std::min(place * length, depth - length);
  }
  int64_t countRepeated(int64_t place) const {
    return place * length - getStart(place);
  }

  int64_t depth, count, length;
};

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_DEPTHSPLIT_H
