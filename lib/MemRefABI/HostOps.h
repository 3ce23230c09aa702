// What raising and outlining both ask of the ops of the host, which is the
// program around the graphs.

#ifndef FUSE_LIB_MEMREFABI_HOSTOPS_H
#define FUSE_LIB_MEMREFABI_HOSTOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

bool isGraphOp(Operation *op);

/// Whether a graph can take a scalar of this type, or a tensor of them.
bool isGraphElement(Type type);
bool isGraphTensor(Type type);

/// Whether `op` is a dimension of a tensor that a graph can take.
bool isDimension(Operation *op);
/// Whether `op` is a constant or arithmetic on scalars that a graph can hold.
bool isScalarArithmetic(Operation *op);

void eraseDeadOps(func::FuncOp function,
                  function_ref<void(Operation *)> beforeErasing = nullptr);

} // namespace mlir::fuse

#endif // FUSE_LIB_MEMREFABI_HOSTOPS_H
