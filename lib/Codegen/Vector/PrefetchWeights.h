// Fetches the packed weights that come next while a product uses these.

#ifndef FUSE_LIB_CODEGEN_PREFETCHWEIGHTS_H
#define FUSE_LIB_CODEGEN_PREFETCHWEIGHTS_H

#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fuse {

/// The innermost loop of a product.
struct DepthLoop {
  scf::ForOp loop;
  /// How many steps the prefetches of one step are enough for.
  int64_t prefetchPeriod = 1;
};

/// Adds prefetches to `loop`, if `factor` is a row of packed weights that tiles
/// of `height` rows take turns on. Returns the loop, and any version of it.
SmallVector<DepthLoop> prefetchWeights(scf::ForOp loop, Value factor,
                                       int64_t height,
                                       ftensor::PrefetchAttr plan);

/// Has each read of a panel in `function` request what lies further on, if the
/// function's products ask for a distance.
void prefetchAtDistance(Operation *function);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_PREFETCHWEIGHTS_H
