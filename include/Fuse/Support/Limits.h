// What Fuse refuses in a graph that is valid IR. docs/onnx.md has the figures.

#ifndef FUSE_SUPPORT_LIMITS_H
#define FUSE_SUPPORT_LIMITS_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// Of one tensor, and of one dimension. No size in bytes can then overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Whether the static sizes multiply to more than `kMaxElements`. An empty
/// dimension does not excuse the others, whose product is a stride.
bool hasTooManyElements(ArrayRef<int64_t> shape);

/// Emits an error for the first thing in `root` that verifiers allow but that
/// cannot be compiled: a tensor beyond the limits, or the size of an axis that
/// does not exist.
LogicalResult checkLimits(Operation *root);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_LIMITS_H
