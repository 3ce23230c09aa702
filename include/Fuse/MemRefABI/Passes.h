// The passes of `abi=memref`, which lowers a module in place.

#ifndef FUSE_MEMREFABI_PASSES_H
#define FUSE_MEMREFABI_PASSES_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fuse {

/// The nested module that holds the outlined graphs until they are linked.
inline constexpr llvm::StringLiteral kGraphsModuleName = "fuse.graphs";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/MemRefABI/Passes.h.inc"

} // namespace mlir::fuse

#endif // FUSE_MEMREFABI_PASSES_H
