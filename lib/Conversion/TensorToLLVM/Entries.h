// Lowers an entry to its two functions of the ABI.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLLVM_ENTRIES_H
#define FUSE_LIB_CONVERSION_TENSORTOLLVM_ENTRIES_H

#include "AbiBuilder.h"

namespace mlir::fuse {

/// The `FuseTask` of each `fexec.task`, by its name.
using Tasks = DenseMap<StringAttr, LLVM::LLVMFuncOp>;

/// Fails unless the ops of `entry` are in the order that the ABI relies on.
LogicalResult checkEntry(func::FuncOp entry);

/// Makes a copy of an entry its `plan` or its `run`. `launcher` is
/// `fuseLaunch`.
void lowerEntry(AbiBuilder &b, func::FuncOp function, bool runs,
                const Tasks &tasks, LLVM::LLVMFuncOp launcher);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLLVM_ENTRIES_H
