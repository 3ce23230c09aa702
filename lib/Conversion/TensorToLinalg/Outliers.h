// The steps of packed weights that are too large to share sums of 16 bits.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_OUTLIERS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_OUTLIERS_H

#include "Lowering.h"

namespace mlir::fuse {

/// Constants of the entry.
struct Outliers {
  /// A byte for each step of each panel, which is 1 for an outlier.
  Value marks;
  /// The operands of an `ftensor.sparse_panels` that holds just the outliers,
  /// each of whose entries fits by itself.
  Value starts, steps, groups;
  /// The number of entries, as a run-time size. Layers that differ only in
  /// their weights so share a function.
  Value count;
};

/// Reads the weights `factor`, and reports it if that fails.
FailureOr<Outliers> findOutliers(const ftensor::Product &product, Value factor,
                                 ftensor::ProductStrategyAttr strategy,
                                 Lowering &lowering);

/// Gives `function` a matrix of groups that is zero but for the `outliers`.
LoopTensor readOutliers(KernelFunction &function,
                        const ftensor::Product &product,
                        const Outliers &outliers, int64_t width);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_OUTLIERS_H
