// Moves an ftensor.range into the function of the kernel whose result it reads.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H

#include "KernelFunction.h"

namespace mlir::fuse {

/// Replaces `call`, which gives the results of `kernel`, by one that also gives
/// their ranges. A range whose bounds that call cannot write to stays.
func::CallOp absorbRanges(ftensor::KernelOp kernel, func::CallOp call,
                          KernelLibrary &library);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_RANGES_H
