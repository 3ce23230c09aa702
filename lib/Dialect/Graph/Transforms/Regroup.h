// The rules that are C++, because they reassociate: the associations and casts
// of a formula are too many to list. Each also explains what it declines.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_REGROUP_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_REGROUP_H

#include "Predicates.h"

namespace mlir::fgraph {

enum class NormKind : uint8_t { Layer, Rms };

/// Rewrites norms into the spelling that the PDLL rules match.
void populateRegroupNorm(RewritePatternSet &patterns, NormKind kind);
void populateRegroupGelu(RewritePatternSet &patterns);
void populateRegroupSilu(RewritePatternSet &patterns);

/// Why `op` is not part of a norm or a GELU, if it nearly is.
Verdict explainNorm(Operation *op, NormKind kind);
Verdict explainGelu(Operation *op);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_REGROUP_H
