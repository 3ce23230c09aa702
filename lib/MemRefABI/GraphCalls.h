// Lowers the host's calls of a graph to calls of the runtime.

#ifndef FUSE_LIB_MEMREFABI_GRAPHCALLS_H
#define FUSE_LIB_MEMREFABI_GRAPHCALLS_H

#include "Linker.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// Replaces `declaration` with a function on memrefs that runs the graph whose
/// `FuseGraph` is `record`, and adapts its `calls`.
LogicalResult lowerGraphCalls(Linker &linker, func::FuncOp declaration,
                              FlatSymbolRefAttr record,
                              ArrayRef<func::CallOp> calls);

} // namespace mlir::fuse

#endif // FUSE_LIB_MEMREFABI_GRAPHCALLS_H
