// One result of a structured op that combines many iterations.

#ifndef FUSE_LIB_FRONTEND_REDUCTION_H
#define FUSE_LIB_FRONTEND_REDUCTION_H

#include "Formulas.h"
#include "LoopNest.h"

namespace mlir::fuse {

struct Reduction {
  const LoopNest &nest;
  /// The loops that index the result, in its order, and the others.
  LoopList kept, reduced;
  /// The scalar that each iteration contributes.
  Value term;
  /// What is found of the terms, if not their sum.
  std::optional<Extremum> extremum;

  /// The two factors of a term, if this is a sum of products.
  std::optional<std::pair<Value, Value>> getFactors() const;
  /// Puts a tensor with an axis for each of `loops` in the result's order.
  Value arrange(Draft &graph, Value tensor, ArrayRef<unsigned> loops) const;
};

/// The convolution or pooling that `reduction` is, with an axis for each kept
/// loop. Null, without a failure, if it is neither.
Value convertWindows(Draft &graph, const Reduction &reduction);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_REDUCTION_H
