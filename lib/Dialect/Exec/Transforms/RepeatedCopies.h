// Finds the work that neighbouring tasks of a kernel would each do again.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fexec {

/// The ops of the loop's body that fill a temporary in the task's scratch with
/// the same values whatever its last index, and do nothing else.
SmallVector<Operation *> findRepeatedCopies(scf::ForallOp tasks, Value scratch);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H
