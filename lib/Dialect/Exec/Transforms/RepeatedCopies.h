// Finds the work that neighbouring tasks of a kernel would each do again.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fexec {

struct RepeatedCopies {
  /// The ops of the loop's body that fill temporaries with the same values
  /// whatever its last indices, and do nothing else.
  SmallVector<Operation *> ops;
  /// How many indices that is.
  size_t numIndices = 0;
  /// Those of the temporaries that other ops read, and that would not outlast a
  /// task.
  SmallVector<memref::AllocaOp> onStack;
};

RepeatedCopies findRepeatedCopies(scf::ForallOp tasks);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_REPEATEDCOPIES_H
