// The rules that take a part of a computed constant before it is computed.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SELECTIONS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SELECTIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {

void populateSelectionRules(RewritePatternSet &patterns);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_SELECTIONS_H
