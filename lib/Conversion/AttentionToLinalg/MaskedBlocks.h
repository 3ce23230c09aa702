// The test that lets attention skip a block of keys which a mask hides.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H

#include "../TensorToLinalg/LinalgBuilder.h"

namespace mlir::fuse {

/// Computes a score from an element of each input, for a product of 0.
using MaskBuilder = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// Whether a block of keys leaves attention's state exactly as it is: `mask` of
/// the `inputs` is everywhere far below the `maxima` so far, and the `factors`
/// of both products hold nothing that would show through it.
Value emitIsMaskedOut(LinalgBuilder &linalg, ArrayRef<LoopTensor> inputs,
                      MaskBuilder mask, const LoopTensor &maxima,
                      ArrayRef<LoopTensor> factors);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_MASKEDBLOCKS_H
