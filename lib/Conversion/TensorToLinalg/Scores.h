// What the lowering of attention makes of the formula for its scores.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_SCORES_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_SCORES_H

#include "KernelFunction.h"

namespace mlir::fuse {

/// What the prologue of attention yields.
enum Factor : uint8_t { kScore, kValue, kQuery, kKey };

/// (q k) * c = (q * c) k, and likewise for a division: once for each query
/// instead of once for each score.
void scaleQueriesInstead(ftensor::KernelOp op);

/// Whether `score` strays from what it is for a product of 0 by no more than a
/// few times the product, so that a mask decides it alone.
bool isDecidedByMask(Value score);

/// A value of the prologue, on one block of keys.
struct Term {
  Value value;
  /// For each of its arguments, in order. The product has none, and is 0.
  SmallVector<LoopTensor> inputs;
};

/// Whether a block of keys leaves attention's state exactly as it is: all its
/// `scores` are masked, far below the `best` of each query so far, and the
/// `queries` and other `factors` hold nothing that would show through the mask.
Value emitIsMaskedOut(KernelFunction &function, const Term &scores,
                      const LoopTensor &best, const LoopTensor &queries,
                      ArrayRef<Term> factors);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_SCORES_H
