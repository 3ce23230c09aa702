// The role that a function has in the program. ExecBase.td describes each.

#ifndef FUSE_DIALECT_EXEC_IR_FUNCTIONS_H
#define FUSE_DIALECT_EXEC_IR_FUNCTIONS_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"

namespace mlir::fexec {

inline constexpr llvm::StringLiteral kEntryAttr = "fexec.entry";
inline constexpr llvm::StringLiteral kKernelAttr = "fexec.kernel";
inline constexpr llvm::StringLiteral kTaskAttr = "fexec.task";
/// On an argument: the number of the carried cache whose memory it is.
inline constexpr llvm::StringLiteral kCacheAttr = "fexec.cache";

inline bool isEntry(Operation *op) { return op->hasAttr(kEntryAttr); }
inline bool isKernel(Operation *op) { return op->hasAttr(kKernelAttr); }
inline bool isTask(Operation *op) { return op->hasAttr(kTaskAttr); }

void markAsEntry(Operation *function);
/// `work` is the map of an `#fexec.work`.
void markAsKernel(Operation *function, AffineMap work);

} // namespace mlir::fexec

#endif // FUSE_DIALECT_EXEC_IR_FUNCTIONS_H
