// Simplifies and inspects loops over tiles and buffers.

#ifndef FUSE_SUPPORT_SIMPLIFY_H
#define FUSE_SUPPORT_SIMPLIFY_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir::fuse {

/// Canonicalization, and what makes the sizes of tiles static. It leaves out
/// the patterns of linalg's ops, which would erase a deliberate copy.
void populateSimplifications(RewritePatternSet &patterns);

/// Applies `patterns` and merges equal ops.
void simplify(Operation *root, const FrozenRewritePatternSet &patterns);

/// The buffer that `memref` is a view of.
Value getRootBuffer(Value memref);

/// Whether `op` is or contains a `vector.contract`.
bool holdsProduct(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_SIMPLIFY_H
