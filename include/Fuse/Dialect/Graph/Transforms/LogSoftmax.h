// The form that a log-softmax has in a graph, where it is no op of its own.

#ifndef FUSE_DIALECT_GRAPH_TRANSFORMS_LOGSOFTMAX_H
#define FUSE_DIALECT_GRAPH_TRANSFORMS_LOGSOFTMAX_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"

namespace mlir::fgraph {

/// If `op` is s - log(sum(exp(s))) with s = x - max(x), along one axis and in
/// f32 or f64, that maximum.
inline ReduceMaxOp matchLogSoftmax(Operation *op) {
  auto result = dyn_cast<SubOp>(op);
  if (!result)
    return nullptr;
  auto shifted = result.getLhs().getDefiningOp<SubOp>();
  auto log = result.getRhs().getDefiningOp<LogOp>();
  if (!shifted || !log)
    return nullptr;
  auto max = shifted.getRhs().getDefiningOp<ReduceMaxOp>();
  auto sum = log->getOperand(0).getDefiningOp<SumOp>();
  auto powers = sum ? sum.getInput().getDefiningOp<ExpOp>() : nullptr;
  if (!max || !powers || powers->getOperand(0) != result.getLhs() ||
      max.getInput() != shifted.getLhs() || !max.getKeepDims() ||
      !sum.getKeepDims() || max.getAxes().size() != 1 ||
      max.getAxes() != sum.getAxes() ||
      result.getType() != max.getInput().getType())
    return nullptr;
  Type element = max.getInput().getType().getElementType();
  return element.isF32() || element.isF64() ? max : nullptr;
}

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_TRANSFORMS_LOGSOFTMAX_H
