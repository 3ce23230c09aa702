// The range of a floating-point tensor that is computed from constants alone.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BOUNDS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BOUNDS_H

#include "mlir/IR/Value.h"

namespace mlir::fgraph {

/// Whether no element can be infinite or NaN. A factor must be so to be moved
/// across a sum: `inf * (a - b)` is not `inf * a - inf * b`.
bool isKnownFinite(Value value);
/// The same of `1 / value`.
bool hasFiniteInverse(Value value);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_BOUNDS_H
