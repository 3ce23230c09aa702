// Builds the function of one outlined graph.

#ifndef FUSE_LIB_MEMREFABI_GRAPHFUNCTION_H
#define FUSE_LIB_MEMREFABI_GRAPHFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// Fills the empty `function` with copies of `ops`, which are in order, and has
/// it return `results`. Returns the operands of its call, for which `caller`
/// computes what is missing.
SmallVector<Value> buildGraphFunction(func::FuncOp function,
                                      ArrayRef<Operation *> ops,
                                      ValueRange results, OpBuilder &caller);

} // namespace mlir::fuse

#endif // FUSE_LIB_MEMREFABI_GRAPHFUNCTION_H
