// The graph of each kind of foreign op. Each function returns null, or nothing,
// only after it has refused.

#ifndef FUSE_LIB_FRONTEND_CONVERTERS_H
#define FUSE_LIB_FRONTEND_CONVERTERS_H

#include "GraphEmitter.h"

namespace mlir::linalg {
class LinalgOp;
} // namespace mlir::linalg

namespace mlir::fuse {

Value convertTosaOp(GraphEmitter &graph, Operation *op);

Value convertTensorOp(GraphEmitter &graph, Operation *op);

/// Applies an op of `arith` or `math` to each element of `operands`, in which
/// `index` has become `i64`.
Value convertScalarOp(GraphEmitter &graph, Operation *op,
                      ArrayRef<Value> operands);

/// Null for each result that is unused.
SmallVector<Value> convertStructuredOp(GraphEmitter &graph,
                                       linalg::LinalgOp op);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_CONVERTERS_H
