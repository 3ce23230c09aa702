// The rule that lets a rotary embedding join the dense layer before it.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ROTATIONS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ROTATIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {

void populateRotationRules(RewritePatternSet &patterns);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ROTATIONS_H
