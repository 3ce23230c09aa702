// The shape rules of the graph's ops, on symbolic sizes.

#ifndef FUSE_DIALECT_GRAPH_IR_SHAPERULES_H
#define FUSE_DIALECT_GRAPH_IR_SHAPERULES_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"

namespace mlir::fgraph {

inline ArrayRef<int64_t> shapeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

inline int64_t rankOf(Value tensor) {
  return static_cast<int64_t>(shapeOf(tensor).size());
}

/// Tells `sizes` the shape of the results of `op`, a graph op on tensors, and
/// passes all that the op needs of its operands' sizes to `require`.
void inferShape(Operation *op, fuse::SizeAnalysis &sizes,
                function_ref<void(fuse::Condition)> require);

/// Whether `size` is known to be the dynamic size of `tensor` along `axis`,
/// with no analysis of the function.
bool isSizeOf(Value size, Value tensor, int64_t axis);

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_IR_SHAPERULES_H
