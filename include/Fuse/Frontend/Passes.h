// The passes that bring upstream's tensor dialects into fgraph, and their
// patterns for use in other passes.

#ifndef FUSE_FRONTEND_PASSES_H
#define FUSE_FRONTEND_PASSES_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Frontend/Passes.h.inc"

/// Add the patterns of `fuse-tosa-to-graph` and `fuse-linalg-to-graph`. They
/// need the `fgraph` and `cf` dialects to be loaded, and give the simplest
/// graph if producers are rewritten before their users.
void populateTosaToGraphPatterns(RewritePatternSet &patterns);
void populateLinalgToGraphPatterns(RewritePatternSet &patterns);

} // namespace mlir::fuse

#endif // FUSE_FRONTEND_PASSES_H
