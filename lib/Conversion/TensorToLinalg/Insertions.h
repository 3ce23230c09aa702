// Moves each ftensor.insert into the function of the kernel that it reads.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_INSERTIONS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_INSERTIONS_H

#include "KernelFunction.h"

namespace mlir::fuse {

/// `call` computes `kernel`, and stands before it. Returns the call that has
/// replaced it, whose leading results are the same.
func::CallOp absorbInsertions(ftensor::KernelOp kernel, func::CallOp call,
                              KernelLibrary &library);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_INSERTIONS_H
