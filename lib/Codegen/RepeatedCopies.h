// Finds the work that neighbouring tasks of a kernel would each do again.

#ifndef FUSE_LIB_CODEGEN_REPEATEDCOPIES_H
#define FUSE_LIB_CODEGEN_REPEATEDCOPIES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fuse {

/// The ops of the loop's body that fill a temporary in the task's scratch with
/// the same values whatever its last index, and do nothing else.
SmallVector<Operation *> findRepeatedCopies(scf::ForallOp tasks, Value scratch);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_REPEATEDCOPIES_H
