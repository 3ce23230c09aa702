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

SmallVector<Operation *> fuse::getProgramOps(Region &body) {
  SmallVector<Operation *> ops;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isControlFlow(op) ? WalkResult::advance() : WalkResult::skip();
  });
  return ops;
}
