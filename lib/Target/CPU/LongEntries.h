// Keeps the functions that LLVM's code generator sees short.

#ifndef FUSE_LIB_TARGET_CPU_LONGENTRIES_H
#define FUSE_LIB_TARGET_CPU_LONGENTRIES_H

#include "llvm/IR/PassManager.h"

namespace mlir::fuse {

/// Moves the blocks of `entry`, a list of steps that may each return, into
/// functions of a bounded length. A short entry stays as it is.
void splitLongEntry(llvm::Function &entry,
                    llvm::FunctionAnalysisManager &analyses);

} // namespace mlir::fuse

#endif // FUSE_LIB_TARGET_CPU_LONGENTRIES_H
