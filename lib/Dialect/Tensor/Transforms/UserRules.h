// Kernel rules that are read from a file when the compiler runs.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_USERRULES_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_USERRULES_H

#include "KernelRule.h"

namespace mlir::ftensor {

/// Each kernel rule of the file as a group of its own, by falling benefit.
/// Fails, after an error, if one of them could not be run.
FailureOr<SmallVector<RuleGroup>> loadUserRules(StringRef path,
                                                MLIRContext *context);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_USERRULES_H
