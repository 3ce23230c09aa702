// The statistics of a row, in the one spelling that norms and softmax expect.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STATISTICS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STATISTICS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {

void populateStatisticsRules(RewritePatternSet &patterns);

/// Whether `shift` is a maximum of `x` over the rows of `sum` that is not the
/// plain one, but differs from it only where a row has a NaN or is all -inf.
bool isLooseMaximum(Value shift, Value x, Value sum);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_STATISTICS_H
