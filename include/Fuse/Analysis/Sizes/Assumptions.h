// Finds the assumptions under which a front end's graph is valid, by having it
// build the graph along several routes through its choices.

#ifndef FUSE_ANALYSIS_SIZES_ASSUMPTIONS_H
#define FUSE_ANALYSIS_SIZES_ASSUMPTIONS_H

#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::fuse {

/// How a front end fared on one route.
struct Attempt {
  /// Null if it failed.
  OwningOpRef<ModuleOp> module;
  /// Whether it failed because sizes disagree, and how far it got, in any unit.
  bool sizesDisagree = false;
  size_t progress = 0;
  SmallVector<Choice> choices;
};

/// The module of the first route that succeeds, or null. It has no tentative
/// guard that only invalid calls would break.
OwningOpRef<ModuleOp>
findAssumptions(function_ref<Attempt(ArrayRef<Choice>)> attempt);

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_ASSUMPTIONS_H
