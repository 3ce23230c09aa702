// The rules of FuseKernels.pdll, and the order in which they are tried.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_BUILTINRULES_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_BUILTINRULES_H

#include "KernelRule.h"

namespace mlir::ftensor {

/// Rules that are applied together until none matches.
struct Phase {
  SmallVector<RuleGroup> groups;
  Concession concession;
};

/// The phases in order, with the rules of the families that are `isWanted`.
SmallVector<Phase> getPhases(MLIRContext *context,
                             function_ref<bool(StringRef)> isWanted);

/// The rules of one family.
SmallVector<RuleGroup> getRuleFamily(MLIRContext *context, StringRef family);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_BUILTINRULES_H
