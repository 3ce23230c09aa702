// What several code generation passes share.

#ifndef FUSE_LIB_CODEGEN_SIMPLIFY_H
#define FUSE_LIB_CODEGEN_SIMPLIFY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir::fuse {

inline constexpr int64_t kCacheLineBytes = 64;

/// Canonicalization, and what makes the sizes of tiles static. It leaves out
/// the patterns of linalg's ops, which would erase a deliberate copy.
void populateSimplifications(RewritePatternSet &patterns);

/// Applies `patterns` and merges equal ops.
void simplify(Operation *root, const FrozenRewritePatternSet &patterns);

/// Ties each result of an untiled op to its destination. Otherwise a plain copy
/// could fold to its source, and leave the caller's buffer unwritten.
void pinResults(func::FuncOp function);

/// The buffer that `memref` is a view of.
Value getRootBuffer(Value memref);

/// Whether `op` is or contains a `vector.contract`.
bool holdsProduct(Operation *op);

/// Rounds `bytes` up to the alignment of the workspace.
Value alignSize(OpBuilder &builder, Location loc, Value bytes);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_SIMPLIFY_H
