// What the passes that lower kernel functions agree on.

#ifndef FUSE_CODEGEN_KERNELS_H
#define FUSE_CODEGEN_KERNELS_H

#include "Fuse/Target/CPU/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

/// On a kernel's function: a map from its `index` arguments to the operations
/// that it does and the bytes that it moves.
inline constexpr llvm::StringLiteral kWorkAttr = "fuse.work";

inline bool isKernel(func::FuncOp function) {
  return function->hasAttr(kWorkAttr);
}

inline bool isEntry(func::FuncOp function) {
  return function.isPublic() && !function.isExternal() && !isKernel(function);
}

/// Attention takes this many keys at a time: whole register tiles, whose scores
/// stay in the first cache, and enough of them to hide the rescaling of its
/// sums.
inline constexpr int64_t kKeysPerBlock = 192;

} // namespace mlir::fuse

#endif // FUSE_CODEGEN_KERNELS_H
