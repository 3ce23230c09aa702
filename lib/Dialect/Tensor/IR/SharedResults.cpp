// Follows each result back through views and branches to what writes it.

#include "Fuse/Dialect/Tensor/IR/SharedResults.h"

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ftensor;

/// The tensor that first had the memory of `value`.
static Value findBuffer(Value value) {
  value = stripViews(value);
  while (auto insert = value.getDefiningOp<InsertOp>())
    value = stripViews(insert.getDest());
  return value;
}

static void follow(SharedResult result, DenseSet<Value> &written,
                   SmallVectorImpl<SharedResult> &shared) {
  auto buffer = dyn_cast<OpResult>(findBuffer(result.operand->get()));
  Operation *writer = buffer ? buffer.getOwner() : nullptr;
  if (!writer || isConstant(buffer) || fuse::isLoop(writer) ||
      isa<tensor::CastOp, tensor::EmptyOp>(writer) ||
      writer->getParentRegion() !=
          result.operand->getOwner()->getParentRegion() ||
      !written.insert(buffer).second) {
    shared.push_back(result);
  } else if (fuse::isControlFlow(writer)) {
    for (Region &branch : writer->getRegions())
      follow({result.position,
              &branch.front().back().getOpOperand(buffer.getResultNumber())},
             written, shared);
  }
}

SmallVector<SharedResult> ftensor::findSharedResults(Operation *exit) {
  SmallVector<SharedResult> shared;
  DenseSet<Value> written;
  for (OpOperand &result : exit->getOpOperands())
    if (auto type = dyn_cast<RankedTensorType>(result.get().getType());
        type && type.getElementType().isIntOrFloat())
      follow({result.getOperandNumber(), &result}, written, shared);
  return shared;
}
