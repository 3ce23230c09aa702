// The minimum and maximum of a whole tensor, as a dynamic quantization needs
// them, taken by the kernel that writes it.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H

#include "KernelFunction.h"

namespace mlir::fuse {

/// A result whose range its kernel gathers.
struct GatheredRange {
  unsigned result;
  /// A kernel before that one, which gives the two scalars their start. They
  /// are read as if they already held the range.
  ftensor::KernelOp start;
};

/// Replaces the kernels that reduce all of a result of `producer` to its
/// minimum or maximum by ones that read a scalar.
SmallVector<GatheredRange> planRanges(ftensor::KernelOp producer);

/// Replaces `call` by one that also takes the range of its `result` into
/// `scalars`, and has all other readers of those wait for it.
func::CallOp addRange(func::CallOp call, unsigned result, ValueRange scalars,
                      KernelLibrary &library);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H
