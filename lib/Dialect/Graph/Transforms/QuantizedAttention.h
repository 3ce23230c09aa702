// The rules that let attention with products of bytes become one kernel.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZEDATTENTION_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZEDATTENTION_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {

void populateQuantizedAttention(RewritePatternSet &patterns);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_QUANTIZEDATTENTION_H
