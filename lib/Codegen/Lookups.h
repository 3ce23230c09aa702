// Tiles that compute where to read, as those of convolution and pooling do.

#ifndef FUSE_LIB_CODEGEN_LOOKUPS_H
#define FUSE_LIB_CODEGEN_LOOKUPS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// Whether the op has a `tensor.extract`, each such reads neighbouring elements
/// along the parallel `loop`, and nothing else depends on that loop's index.
bool looksUpRuns(linalg::LinalgOp op, unsigned loop);

/// If the tile extends along one such loop at most, turns each lookup into an
/// input, so that the tile vectorizes.
void sliceLookups(RewriterBase &rewriter, linalg::GenericOp op);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_LOOKUPS_H
