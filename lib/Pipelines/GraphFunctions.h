// The graph stages' versions of upstream's general passes. Those would also
// rewrite the ops and functions of a compiler that embeds Fuse.

#ifndef FUSE_LIB_PIPELINES_GRAPHFUNCTIONS_H
#define FUSE_LIB_PIPELINES_GRAPHFUNCTIONS_H

#include "mlir/Pass/PassManager.h"

namespace mlir::fuse {

/// Inlines the functions on tensors, and the plain arithmetic, that a function
/// on tensors calls.
std::unique_ptr<Pass> createInlineGraphs();

/// Canonicalizes graph ops, and the ops that compute and check their sizes.
std::unique_ptr<Pass> createCanonicalizeGraph();

/// Adds the passes that `populate` adds, for each function on tensors.
void addForGraphFunctions(OpPassManager &manager,
                          function_ref<void(OpPassManager &)> populate);

} // namespace mlir::fuse

#endif // FUSE_LIB_PIPELINES_GRAPHFUNCTIONS_H
