// Describes a compiled graph to the runtime.

#ifndef FUSE_LIB_MEMREFABI_GRAPHRECORD_H
#define FUSE_LIB_MEMREFABI_GRAPHRECORD_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Target/CPU/Target.h"
#include "Linker.h"

namespace mlir::fuse {

/// Adds the `FuseGraph` of `entry`, whose code `linker` has absorbed, with its
/// constants. Returns the global's name. `loc` is where the graph starts.
FailureOr<FlatSymbolRefAttr> addGraphRecord(Linker &linker,
                                            const EntryInfo &entry,
                                            const Target &target,
                                            int64_t threads, Location loc);

} // namespace mlir::fuse

#endif // FUSE_LIB_MEMREFABI_GRAPHRECORD_H
