// The passes on graphs, and their rules for use in other passes.

#ifndef FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_H
#define FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fgraph {

#define GEN_PASS_DECL
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"

/// Adds the rules of `fgraph-normalize`, whose spelling the others expect.
void populateNormalizationRules(RewritePatternSet &patterns);

/// The names of the families of rules in `fgraph-recompose`.
SmallVector<StringRef> getRuleFamilies();

/// Adds the rules of one of those families. They need the `pdl` and
/// `pdl_interp` dialects to be loaded.
LogicalResult populateRuleFamily(RewritePatternSet &patterns, StringRef family);

/// The family that is a pass of its own, `fgraph-move-slices`.
inline constexpr llvm::StringLiteral kSliceFamily = "slices";

void registerPasses();

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_TRANSFORMS_PASSES_H
