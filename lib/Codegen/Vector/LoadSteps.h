// Loads the left factor of several steps of an unrolled loop at once.

#ifndef FUSE_LIB_CODEGEN_VECTOR_LOADSTEPS_H
#define FUSE_LIB_CODEGEN_VECTOR_LOADSTEPS_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fuse {

/// The scalar loads of a loop that go from one element to the next.
class StepLoads {
public:
  StepLoads() = default;
  /// Finds them before `loop` is unrolled. There are none if it stores.
  explicit StepLoads(scf::ForOp loop);

  /// For each op of each copy of the body, in order.
  void note(unsigned copy, Operation *op);
  /// Replaces the copies of each by the lanes of one vector.
  void merge();

private:
  /// For each load of the body.
  SmallVector<bool> isConsecutive;
  SmallVector<SmallVector<memref::LoadOp>> copies;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_VECTOR_LOADSTEPS_H
