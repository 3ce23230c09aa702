// The two matrix products of one block of keys.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_BLOCKPRODUCT_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_BLOCKPRODUCT_H

#include "../TensorToLinalg/LinalgBuilder.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"

namespace mlir::fuse {

/// Adds the products of `lhs` and `rhs` to `sums`, along the last loop of
/// `domain`. It is for register tiles if it has an `innerLoop`. If that takes K
/// terms at a time, the factors are rounded to its types, and what K leaves
/// over is added unrounded.
LoopTensor emitBlockProduct(LinalgBuilder &linalg, ArrayRef<unsigned> domain,
                            const LoopTensor &lhs, const LoopTensor &rhs,
                            LoopTensor sums, ftensor::InnerLoopAttr innerLoop);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_BLOCKPRODUCT_H
