// The names of the `fuse.` attributes. FuseDialect.td says what each means.

#ifndef FUSE_DIALECT_FUSE_IR_ATTRIBUTES_H
#define FUSE_DIALECT_FUSE_IR_ATTRIBUTES_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

/// The values of `fuse.stage`, in the order of `Stage`.
inline constexpr llvm::StringLiteral kStageNames[] = {
    "normalize", "fuse",      "partition", "strategy", "linalg",
    "tile",      "vectorize", "bufferize", "llvm"};

// On a module.
inline constexpr llvm::StringLiteral kStageAttr = "fuse.stage";
inline constexpr llvm::StringLiteral kAbiAttr = "fuse.abi";
inline constexpr llvm::StringLiteral kThreadsAttr = "fuse.threads";
inline constexpr llvm::StringLiteral kConstantInputsAttr =
    "fuse.constant_inputs";
inline constexpr llvm::StringLiteral kTargetAttr = "fuse.target";
inline constexpr llvm::StringLiteral kEntriesAttr = "fuse.entries";
inline constexpr llvm::StringLiteral kCarriedAttr = "fuse.carried";
inline constexpr llvm::StringLiteral kMissedAttr = "fuse.missed";
inline constexpr llvm::StringLiteral kPaddingAttr = "fuse.padding";

// On a function's argument or result.
inline constexpr llvm::StringLiteral kNameAttr = "fuse.name";
inline constexpr llvm::StringLiteral kDimsAttr = "fuse.dims";

// On a kernel, and on what a backend makes of it.
inline constexpr llvm::StringLiteral kBackendAttr = "fuse.backend";
inline constexpr llvm::StringLiteral kReasonAttr = "fuse.reason";
inline constexpr llvm::StringLiteral kKindAttr = "fuse.kind";

/// Whether `op` is a backend's op that runs in place of a kernel.
inline bool isLibraryCall(Operation *op) { return op->hasAttr(kKindAttr); }

} // namespace mlir::fuse

#endif // FUSE_DIALECT_FUSE_IR_ATTRIBUTES_H
