// Tells the functions that may hold a graph from the rest of a module.

#ifndef FUSE_SUPPORT_USESTENSORS_H
#define FUSE_SUPPORT_USESTENSORS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// Whether `root`, or an op in it, has a tensor as an operand.
inline bool usesTensors(Operation *root) {
  WalkResult search = root->walk([](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted();
}

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_USESTENSORS_H
