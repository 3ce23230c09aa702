// A function with caches has other ports than its source.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_CARRIEDPORTS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_CARRIEDPORTS_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"

namespace mlir::fuse {

/// Makes `entry`, which has the ports of its function, describe those of the
/// source: without the caches' memory, and with their outputs.
LogicalResult restoreSourcePorts(ModuleOp module, EntryInfo &entry);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_CARRIEDPORTS_H
