// Tensors of indices that only count along their axes.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STRIDEDINDICES_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STRIDEDINDICES_H

#include "Fuse/Analysis/Sizes/Extent.h"

#include <vector>

namespace mlir::fgraph {

/// A tensor of i64 whose element at `[i, j, ...]` is `i * a + j * b + ...`.
struct StridedIndices {
  struct Axis {
    fuse::Extent size;
    /// Never negative, and 0 if the size is 1.
    fuse::Extent stride = 0;
  };

  /// Follows `value` back to `iota`s and constants.
  static std::optional<StridedIndices> of(Value value);
  /// One for each position along the last axis of `tuples`, without that axis.
  static std::optional<std::vector<StridedIndices>> ofComponents(Value tuples);

  /// The `n`, if the axes with a stride count from 0 to `n` in row-major order.
  std::optional<fuse::Extent> getCount() const;

  SmallVector<Axis, 4> axes;
};

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STRIDEDINDICES_H
