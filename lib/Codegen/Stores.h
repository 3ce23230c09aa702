// The stores of a bufferized kernel's result, for the passes that add to them.

#ifndef FUSE_LIB_CODEGEN_STORES_H
#define FUSE_LIB_CODEGEN_STORES_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// Whether `memref` is an argument that the kernel's `body` returns. An input
/// has no stores there, and a temporary may have those of partial sums.
bool isKernelResult(Value memref, Block &body);

/// The ops before `end` in its block, at any depth, that write to the buffer of
/// `memref`. What the vectorizer has left to scalar code becomes stores first.
SmallVector<Operation *> findStores(Value memref, Operation *end);

/// Whether any of those ops reads that buffer.
bool isReadBack(Value memref, Operation *end);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_STORES_H
