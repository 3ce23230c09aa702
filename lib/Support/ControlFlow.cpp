// Recognizes and walks the control flow around kernels.

#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

bool fuse::isLoop(Operation *op) {
  return isa_and_present<scf::ForOp, scf::WhileOp>(op);
}

bool fuse::isControlFlow(Operation *op) {
  return isLoop(op) || isa_and_present<scf::IfOp>(op);
}

bool fuse::passesValuesOn(Operation *op) {
  return isControlFlow(
      isa<scf::YieldOp, scf::ConditionOp>(op) ? op->getParentOp() : op);
}

SmallVector<OpOperand *, 2> fuse::getIncoming(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  unsigned position = argument ? argument.getArgNumber()
                               : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {&branch.thenYield()->getOpOperand(position),
            &branch.elseYield()->getOpOperand(position)};
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    position -= argument ? loop.getNumInductionVars() : 0;
    return {&loop.getInitArgsMutable()[position],
            &loop.getBody()->getTerminator()->getOpOperand(position)};
  }
  auto loop = dyn_cast<scf::WhileOp>(op);
  if (!loop)
    return {};
  if (argument && argument.getOwner() == loop.getBeforeBody())
    return {&loop->getOpOperand(position),
            &loop.getYieldOp()->getOpOperand(position)};
  return {&loop.getConditionOp().getArgsMutable()[position]};
}

SmallVector<Operation *> fuse::getProgramOps(Region &body) {
  SmallVector<Operation *> ops;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isControlFlow(op) ? WalkResult::advance() : WalkResult::skip();
  });
  return ops;
}
