// Rules that turn ops which no kernel can absorb into addressing.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_INDEXING_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_INDEXING_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {

void populateIndexingRules(RewritePatternSet &patterns);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_INDEXING_H
