// Cuts a kernel into the parts that a backend accepts, and a generated rest.

#ifndef FUSE_LIB_PARTITION_SPLIT_H
#define FUSE_LIB_PARTITION_SPLIT_H

#include "Fuse/Partition/Backend.h"

namespace mlir::fuse {

/// Kernels that together compute what one does. They stand before it, unused,
/// until the split is committed or discarded.
class Split {
public:
  /// Fails with the backend's reason if it accepts no part of `original`.
  static llvm::Expected<Split> create(ftensor::KernelOp original,
                                      const Backend &backend);

  void commit();
  void discard();

  /// Just the original, if the backend accepts all of it.
  SmallVector<ftensor::KernelOp> offloaded;
  /// Copies into layouts that the backend takes, and the rest of the epilogue,
  /// each with its `fuse.reason`.
  SmallVector<ftensor::KernelOp> generated;

private:
  class Splitter;

  explicit Split(ftensor::KernelOp original)
      : original(original), before(original->getPrevNode()) {}

  ftensor::KernelOp original;
  /// The last op before those of the split.
  Operation *before;
  /// One for each result of the original, unless it is not split.
  SmallVector<Value> results;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_PARTITION_SPLIT_H
