// How the IR says which backend runs a kernel.

#ifndef FUSE_PARTITION_ATTRIBUTES_H
#define FUSE_PARTITION_ATTRIBUTES_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// The name of a backend: on a kernel that it takes, then on the function of
/// that kernel's region, then on the op that calls its library.
inline constexpr llvm::StringLiteral kBackendAttr = "fuse.backend";
/// On a kernel or a library call: why it has its backend, for the report.
inline constexpr llvm::StringLiteral kReasonAttr = "fuse.reason";
/// On a library call: what the report calls it.
inline constexpr llvm::StringLiteral kKindAttr = "fuse.kind";

/// Whether `op` is a backend's op that runs in place of a kernel.
inline bool isLibraryCall(Operation *op) { return op->hasAttr(kKindAttr); }

} // namespace mlir::fuse

#endif // FUSE_PARTITION_ATTRIBUTES_H
