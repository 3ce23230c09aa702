// The one form of the error for an op that Fuse cannot compile.

#ifndef FUSE_SUPPORT_REFUSAL_H
#define FUSE_SUPPORT_REFUSAL_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

inline constexpr llvm::StringLiteral kNoCounterpart =
    "it has no counterpart among Fuse's operations";

/// The next step that serves for any op.
inline constexpr llvm::StringLiteral kLowerItYourself =
    "Use abi=memref, which leaves it to your own passes";

/// Emits "Fuse cannot compile 'op': reason. Next step", and fails.
LogicalResult refuse(Operation *op, const Twine &reason, const Twine &nextStep);

/// The same for an op that no front end has refused, and no stage lowers.
LogicalResult refuseUnknownOp(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_REFUSAL_H
