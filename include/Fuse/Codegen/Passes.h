// The passes that turn linalg kernels into vector loops over planned memory.

#ifndef FUSE_CODEGEN_PASSES_H
#define FUSE_CODEGEN_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Codegen/Passes.h.inc"

} // namespace mlir::fuse

#endif // FUSE_CODEGEN_PASSES_H
