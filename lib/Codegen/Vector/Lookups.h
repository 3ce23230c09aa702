// Tiles that compute where to read, as gathers, convolution and pooling do.

#ifndef FUSE_LIB_CODEGEN_LOOKUPS_H
#define FUSE_LIB_CODEGEN_LOOKUPS_H

#include "Fuse/Target/CPU/Target.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// Turns each `tensor.extract` of a tile into an input and checks its indices
/// beforehand, so that the tile vectorizes to `vector`. Fails, and changes
/// nothing, unless the tile extends along one parallel loop at most, along
/// which each lookup reads consecutive elements.
LogicalResult sliceLookups(RewriterBase &rewriter, linalg::GenericOp op,
                           ArrayRef<int64_t> vector, const Target &target);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_LOOKUPS_H
