// Whether a product of bytes sums in 16 bits, and for how many steps.

#ifndef FUSE_LIB_CODEGEN_STRATEGY_NARROWSTEPS_H
#define FUSE_LIB_CODEGEN_STRATEGY_NARROWSTEPS_H

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"

namespace mlir::fuse {

/// Layers of one shape choose together, so that they can share a function. For
/// each to choose its own would double the time that BERT takes to compile.
class NarrowSteps {
public:
  /// Those of `ops` that still lack a strategy take part.
  explicit NarrowSteps(ArrayRef<Operation *> ops);

  /// For panels of `width`. It is 0 if the weights are unknown or too large.
  /// Reads them, and reports it if that fails.
  FailureOr<int64_t> choose(const ftensor::Product &product, int64_t width);

private:
  /// The layers that have not chosen yet, by their shape.
  DenseMap<Attribute, SmallVector<ftensor::KernelOp>> waiting;
  DenseMap<Operation *, int64_t> chosen;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_STRATEGY_NARROWSTEPS_H
