// The kernels of the ops that take a part of a tensor, or put parts together.

#ifndef FUSE_LIB_CONVERSION_GRAPHTOTENSOR_PARTS_H
#define FUSE_LIB_CONVERSION_GRAPHTOTENSOR_PARTS_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"

namespace mlir::fuse {

/// The kernel of a slice or a concat whose result has `shape`. The sizes of its
/// inputs must be known.
ftensor::KernelOp makePartKernel(OpBuilder &builder, Operation *op,
                                 const Extents &shape);

/// If `op` is one of those and stands among kernels and views, replaces it.
void convertStoredPart(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_GRAPHTOTENSOR_PARTS_H
