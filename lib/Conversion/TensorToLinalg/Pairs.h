// Products of f32 blocks that `precision=bf16` computes two terms at a time.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_PAIRS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_PAIRS_H

#include "KernelFunction.h"

namespace mlir::fuse {

/// As `KernelFunction::contract`, with the factors rounded to bf16. The last
/// loop of `domain` is the depth. Unless that is known to be even, an odd last
/// term is added in f32.
LoopTensor contractInPairs(KernelFunction &function, ArrayRef<unsigned> domain,
                           const LoopTensor &lhs, const LoopTensor &rhs,
                           LoopTensor sums);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_PAIRS_H
