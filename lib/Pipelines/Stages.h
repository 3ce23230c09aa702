// The stages' names, as options and `fuse.stage` spell them.

#ifndef FUSE_LIB_PIPELINES_STAGES_H
#define FUSE_LIB_PIPELINES_STAGES_H

#include "llvm/ADT/StringRef.h"

namespace mlir::fuse {

/// In the order of `Stage`.
inline constexpr llvm::StringLiteral kStageNames[] = {
    "normalize", "fuse",      "partition", "strategy", "linalg",
    "tile",      "vectorize", "bufferize", "llvm"};

} // namespace mlir::fuse

#endif // FUSE_LIB_PIPELINES_STAGES_H
