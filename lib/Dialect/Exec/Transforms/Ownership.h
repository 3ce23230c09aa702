// Which tensors of an entry may be overwritten.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_OWNERSHIP_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_OWNERSHIP_H

#include "mlir/IR/Operation.h"

namespace mlir::fexec {

/// The number of the carried cache whose argument `tensor` is a view of.
std::optional<int64_t> getCacheNumber(Value tensor);

/// Whether the op of `use` may overwrite its tensor, once each of the operands
/// in `toCopy` has been given a copy. Those are first values of loops.
bool mayOverwrite(OpOperand &use, SmallVectorImpl<OpOperand *> &toCopy);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_OWNERSHIP_H
