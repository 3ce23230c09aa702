// The near misses that are found from a reduction that the rules have left, by
// following its uses. The search looks through more than any rule does, so it
// needs no rule to have come close. A reason says only what the search saw.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_LEFTOVERS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_LEFTOVERS_H

#include "Regroup.h"

namespace mlir::fgraph {

/// Why `op` is in no softmax, if it is a sum of exponentials that divides them.
Verdict explainSumOfExponentials(Operation *op);

/// Why `op` is in no norm, if it is a mean of squares like that of `kind`.
Verdict explainMeanOfSquares(Operation *op, NormKind kind);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_LEFTOVERS_H
