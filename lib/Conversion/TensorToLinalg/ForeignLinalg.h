// The lowering of the linalg ops for which `canRunAsLoops` holds.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_FOREIGNLINALG_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_FOREIGNLINALG_H

#include "Lowering.h"

namespace mlir::fuse {

/// Puts views around an entry's linalg ops, which spell out their sizes.
void exposeLinalgSizes(func::FuncOp function);

func::CallOp lowerForeignLinalg(Operation *foreign, Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_FOREIGNLINALG_H
