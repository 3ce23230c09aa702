// Products with `ftensor.sparse_panels`, once they are tiled.

#ifndef FUSE_LIB_CODEGEN_TILING_SPARSEPANELS_H
#define FUSE_LIB_CODEGEN_TILING_SPARSEPANELS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// If `op` is a dot product with all the steps of one sparse panel, replaces it
/// by a loop over that panel's entries.
void skipZeroSteps(RewriterBase &rewriter, linalg::GenericOp op);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_TILING_SPARSEPANELS_H
