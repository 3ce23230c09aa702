// The cost model by which `offload=auto` chooses. A kernel's time is a sum of
// terms, each an amount of work over the rate at which a backend does it.

#ifndef FUSE_PARTITION_COST_H
#define FUSE_PARTITION_COST_H

#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Target/CPU/Target.h"

namespace mlir::fuse {

/// In cycles of one core.
struct Rates {
  /// For each call, whatever its size.
  double call;
  /// For each vector of a contraction's multiply-adds.
  double multiplyAdd;
  /// For each vector of a cheap elementwise op.
  double operation;
  /// For each byte that is read or written.
  double byte;
  /// For each byte of a right factor that changes its layout in every call.
  double packedByte;
  /// The same for a constant one, which could have been packed beforehand.
  double packedConstantByte;
};

Rates getGeneratedRates(ftensor::KernelOp kernel);

/// Only the ratios of such estimates mean much.
double estimateSeconds(ftensor::KernelOp kernel, const Rates &rates,
                       const Target &target, int64_t threads);

} // namespace mlir::fuse

#endif // FUSE_PARTITION_COST_H
