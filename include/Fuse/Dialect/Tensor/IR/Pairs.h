// Dense kernels whose epilogue mixes two columns, as a rotary embedding does.

#ifndef FUSE_DIALECT_TENSOR_IR_PAIRS_H
#define FUSE_DIALECT_TENSOR_IR_PAIRS_H

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"

namespace mlir::ftensor {

/// The loop of two iterations that no factor of a dense kernel with several
/// sums varies along, if there is one. Each column of a pair has a sum of its
/// own, and only the epilogue runs along this loop, to choose between them.
LoopList getPairLoop(const Kernel &kernel);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_PAIRS_H
