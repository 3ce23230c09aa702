// Tiles that compute where to read, as gathers, convolution and pooling do.

#ifndef FUSE_LIB_CODEGEN_LOOKUPS_H
#define FUSE_LIB_CODEGEN_LOOKUPS_H

#include "Fuse/Target/CPU/Target.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// Whether the op has a `tensor.extract`, each such reads a run of elements
/// along the parallel `loop`, and nothing else depends on that loop's index.
bool looksUpRuns(linalg::LinalgOp op, unsigned loop);

/// If the tile extends along one such loop at most, turns each lookup into an
/// input and checks its indices beforehand, so that the tile vectorizes to
/// `vector`.
void sliceLookups(RewriterBase &rewriter, linalg::GenericOp op,
                  ArrayRef<int64_t> vector, const Target &target);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_LOOKUPS_H
