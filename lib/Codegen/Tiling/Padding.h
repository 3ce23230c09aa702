// The `padded` level of a schedule, which makes a partial tile a full one.

#ifndef FUSE_LIB_CODEGEN_TILING_PADDING_H
#define FUSE_LIB_CODEGEN_TILING_PADDING_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fuse {

/// Extends each parallel loop of `op` to its entry in `sizes`, unless that is
/// 0. Operands are computed into larger tensors, so nothing is copied. The ops
/// that this adds are scheduled from level `from`.
LogicalResult padTile(RewriterBase &rewriter, Operation *op,
                      ArrayRef<int64_t> sizes, int64_t from);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_TILING_PADDING_H
