// Graph rules that are read from a file when the compiler runs.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_USERRULES_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_USERRULES_H

#include "RuleTracker.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fgraph {

/// The graph rules of a file. Null, after an error, if they could not all be
/// run.
OwningOpRef<ModuleOp> loadUserRules(StringRef path, MLIRContext *context);

/// Adds `rules`, such that one which would make invalid IR is rejected through
/// `tracker` before it changes the graph.
void populateUserRules(RewritePatternSet &patterns, ModuleOp rules,
                       RuleTracker &tracker);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_USERRULES_H
