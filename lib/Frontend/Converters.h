// The graph of each kind of foreign op. Each function returns null, or nothing,
// only after the draft has failed.

#ifndef FUSE_LIB_FRONTEND_CONVERTERS_H
#define FUSE_LIB_FRONTEND_CONVERTERS_H

#include "Draft.h"

namespace mlir::linalg {
class LinalgOp;
class PackOp;
class UnPackOp;
} // namespace mlir::linalg

namespace mlir::fuse {

Value convertTosaOp(Draft &graph, Operation *op);

Value convertTensorOp(Draft &graph, Operation *op);

Value convertPackOp(Draft &graph, linalg::PackOp op);
Value convertUnPackOp(Draft &graph, linalg::UnPackOp op);

/// Applies an op of `arith` or `math` to each element of `operands`, in which
/// `index` has become `i64`.
Value convertScalarOp(Draft &graph, Operation *op, ArrayRef<Value> operands);

/// Null for each result that is unused.
SmallVector<Value> convertStructuredOp(Draft &graph, linalg::LinalgOp op);

/// Expands `affine.apply`, `affine.min` and `affine.max`.
void populateAffineSizePatterns(RewritePatternSet &patterns);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_CONVERTERS_H
