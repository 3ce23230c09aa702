// The passes that make a program of entries and their kernels.

#ifndef FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_H
#define FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fexec {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"

} // namespace mlir::fexec

#endif // FUSE_DIALECT_EXEC_TRANSFORMS_PASSES_H
