// The tests that let attention skip keys which a mask hides.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H

#include "../TensorToLinalg/LinalgBuilder.h"

namespace mlir::fuse {

/// Computes a value from an element of each input.
using Term = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// Whether the score for a product of 0 is so low that a moderate product
/// leaves it a weight of exactly 0, beside one that counts.
Value emitIsMasked(ImplicitLocOpBuilder &b, Value score);
Value emitCounts(ImplicitLocOpBuilder &b, Value score);
/// Whether factors with this sum of squares are finite and have moderate
/// products.
Value emitIsModerate(ImplicitLocOpBuilder &b, Value squares);

/// Adds the square of `term` at each point of the loops of `inputs` to `total`.
LoopTensor addSquares(LinalgBuilder &linalg, ArrayRef<LoopTensor> inputs,
                      Term term, const LoopTensor &total);

/// Whether a block of keys leaves attention's state exactly as it is: the score
/// for a product of 0, `mask` of the `inputs`, is everywhere far below the
/// `maxima` so far, and the `factors` of both products hold nothing that would
/// show through it.
Value emitIsMaskedOut(LinalgBuilder &linalg, ArrayRef<LoopTensor> inputs,
                      Term mask, const LoopTensor &maxima,
                      ArrayRef<LoopTensor> factors);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H
