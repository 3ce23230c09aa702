// Finds the results of an entry that no kernel can write to the caller's
// memory.

#ifndef FUSE_DIALECT_TENSOR_IR_SHAREDRESULTS_H
#define FUSE_DIALECT_TENSOR_IR_SHAREDRESULTS_H

#include "mlir/IR/Operation.h"

namespace mlir::ftensor {

struct SharedResult {
  unsigned position;
  /// Of the return, or of the yield by which a branch gives the result.
  OpOperand *operand;
};

/// Where `exit` returns an argument, a constant, what a loop gives, or a buffer
/// for the second time. Each branch of an `scf.if` needs a buffer of its own.
SmallVector<SharedResult> findSharedResults(Operation *exit);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_SHAREDRESULTS_H
