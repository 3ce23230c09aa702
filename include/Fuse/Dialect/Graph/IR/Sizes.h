// What can be told of dynamic sizes without building any IR.

#ifndef FUSE_DIALECT_GRAPH_IR_SIZES_H
#define FUSE_DIALECT_GRAPH_IR_SIZES_H

#include "mlir/IR/Value.h"

namespace mlir::fgraph {

/// Whether `size` is known to be the dynamic size of `tensor` along `axis`.
bool isSizeOf(Value size, Value tensor, int64_t axis);

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_IR_SIZES_H
