// What several code generation passes share.

#ifndef FUSE_LIB_CODEGEN_SIMPLIFY_H
#define FUSE_LIB_CODEGEN_SIMPLIFY_H

#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fuse {

inline constexpr int64_t kCacheLineBytes = 64;

/// Ties each result of an untiled op to its destination. Otherwise a plain copy
/// could fold to its source, and leave the caller's buffer unwritten.
void pinResults(func::FuncOp function);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_SIMPLIFY_H
