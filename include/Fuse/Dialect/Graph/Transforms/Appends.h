// The insertions that put new positions into a cache.

#ifndef FUSE_DIALECT_GRAPH_TRANSFORMS_APPENDS_H
#define FUSE_DIALECT_GRAPH_TRANSFORMS_APPENDS_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"

namespace mlir::fgraph {

/// `cache` with `added` in it along `axis`: from the index `place` on, or else
/// at the tensor of positions that `place` is.
Value insertAlong(OpBuilder &builder, Location loc, Value added, Value cache,
                  int64_t axis, OpFoldResult place);

/// Where `append` puts each of its new positions.
Value getPositions(OpBuilder &builder, AppendOp append);

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_TRANSFORMS_APPENDS_H
