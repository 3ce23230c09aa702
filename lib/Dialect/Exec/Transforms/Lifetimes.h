// When an entry's buffers are live, and which of them can share memory.

#ifndef FUSE_LIB_DIALECT_EXEC_TRANSFORMS_LIFETIMES_H
#define FUSE_LIB_DIALECT_EXEC_TRANSFORMS_LIFETIMES_H

#include "Fuse/Analysis/Sizes/Extent.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fexec {

/// Times count the entry's ops in the order of the text.
struct Lifetime {
  memref::AllocOp alloc;
  fuse::Extent bytes;
  /// The time of the allocation, and of the first and the last use. A use in a
  /// loop that the buffer outlasts takes the whole loop.
  size_t allocated = 0, first = SIZE_MAX, last = 0;
  /// The arguments of the regions around the allocation that may hold what it
  /// gave in an earlier iteration.
  SmallVector<Value, 1> holders = {};
  /// The branches that it is allocated in, of each `scf.if` whose next run it
  /// does not live to see.
  SmallVector<Region *, 1> branches = {};
};

fuse::Extent countBytes(MemRefType type, ArrayRef<OpFoldResult> sizes);

/// Those of the allocations that are used, in the order of their first uses.
SmallVector<Lifetime, 0> findLifetimes(func::FuncOp entry);

/// Buffers that are never live together.
using Slot = SmallVector<Lifetime *>;

/// A buffer that is listed several times gets as many slots.
SmallVector<Slot> assignSlots(SmallVector<Lifetime *> buffers);

} // namespace mlir::fexec

#endif // FUSE_LIB_DIALECT_EXEC_TRANSFORMS_LIFETIMES_H
