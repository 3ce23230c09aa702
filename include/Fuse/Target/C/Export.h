// Writes a model as one C99 file, through the EmitC dialect.

#ifndef FUSE_TARGET_C_EXPORT_H
#define FUSE_TARGET_C_EXPORT_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"

namespace mlir::fuse {

/// `module` has been through the stage `vectorize` with `vectorize=false`, and
/// is lowered further in place. `weights` are those that `entry` describes.
LogicalResult exportC(ModuleOp module, const EntryInfo &entry,
                      ArrayRef<char> weights, raw_ostream &os);

} // namespace mlir::fuse

#endif // FUSE_TARGET_C_EXPORT_H
