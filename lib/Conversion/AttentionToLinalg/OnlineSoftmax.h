// The scalar steps of a softmax that takes its scores in blocks.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ONLINESOFTMAX_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ONLINESOFTMAX_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fuse {

/// Bodies of linalg ops that add to their output: the one input, or the product
/// of the two.
SmallVector<Value> addElements(ImplicitLocOpBuilder &b, ValueRange values);
SmallVector<Value> addProducts(ImplicitLocOpBuilder &b, ValueRange values);

/// Skips a NaN `x`, which reaches the total all the same.
Value emitLarger(ImplicitLocOpBuilder &b, Value x, Value maximum);

/// What is subtracted from scores that have this `maximum`.
Value emitShift(ImplicitLocOpBuilder &b, Value maximum);
/// `exp(score - shift)`
Value emitPower(ImplicitLocOpBuilder &b, Value score, Value shift);

/// A weight behind a guard, which is 0 in place of NaN. Its row is then lost
/// anyway, but the sums still show whether the values were finite.
Value emitGuard(ImplicitLocOpBuilder &b, Value weight);

/// Prepares for a block whose scores are at most `largest`. Returns the new
/// maximum and total, the block's shift, and the factor by which the earlier
/// sums decay.
SmallVector<Value> emitRescaling(ImplicitLocOpBuilder &b, Value largest,
                                 Value maximum, Value total, bool isGuarded);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ONLINESOFTMAX_H
