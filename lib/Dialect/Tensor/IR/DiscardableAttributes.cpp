// Verifies the `ftensor.` attributes, which may stand on any dialect's ops.

#include "Fuse/Dialect/Tensor/IR/Strategy.h"

using namespace mlir;
using namespace mlir::ftensor;

LogicalResult
FTensorDialect::verifyOperationAttribute(Operation *op,
                                         NamedAttribute attribute) {
  if (llvm::is_contained({kStrategyAttr, kScheduleAttr, kInnerLoopAttr},
                         attribute.getName().getValue()))
    return verifyPlanAttribute(op, attribute);
  return success();
}
