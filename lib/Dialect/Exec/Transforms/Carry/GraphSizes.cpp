// Follows the ops' shape rules, and learns the checks that every call passes.

#include "GraphSizes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::fexec;

/// Points before an unused constant, which stays whatever else is replaced.
static OpBuilder afterChecks(func::FuncOp function) {
  OpBuilder builder(&*llvm::find_if_not(function.front(), [](Operation &op) {
    return fuse::SizeAnalysis::isSizeOp(&op) || isa<cf::AssertOp>(op) ||
           op.hasTrait<OpTrait::ConstantLike>();
  }));
  return OpBuilder(
      arith::ConstantIndexOp::create(builder, builder.getUnknownLoc(), 0));
}

GraphSizes::GraphSizes(func::FuncOp function)
    : SizeAnalysis(afterChecks(function), function.getLoc()) {
  for (BlockArgument argument : function.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      addSource(argument, "an input");
  for (Operation *op : fuse::getProgramOps(function.getBody())) {
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      auto condition = getCondition(check.getArg());
      if (condition && condition->size() == 1 && op->getParentOp() == function)
        (void)getTable().learn(condition->front());
    } else if (op->hasTrait<fgraph::ShapeRuleOpTrait>() &&
               isa<RankedTensorType>(op->getResult(0).getType())) {
      fgraph::inferShape(op, *this, [](fuse::Condition) {});
    } else {
      visit(op);
    }
  }
}

Value GraphSizes::stripCasts(Value tensor) {
  auto isSame = [&](const fuse::Size &a, const fuse::Size &b) {
    return a.isValid() && b.isValid() && getTable().isCertain(equal(a, b));
  };
  while (auto view = tensor.getDefiningOp<fgraph::ReshapeOp>()) {
    if (!llvm::equal(getShape(view), getShape(view.getInput()), isSame))
      break;
    tensor = view.getInput();
  }
  return tensor;
}
