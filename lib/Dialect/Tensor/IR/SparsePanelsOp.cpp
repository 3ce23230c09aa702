// The constraints of `ftensor.sparse_panels`.

#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h"

using namespace mlir;
using namespace mlir::ftensor;

#define GET_OP_CLASSES
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.cpp.inc"

LogicalResult SparsePanelsOp::verify() {
  ArrayRef<int64_t> shape = getType().getShape();
  if (shape.size() < 3 || getStarts().getType().getDimSize(0) !=
                              llvm::product_of(shape.drop_back(2)) + 1)
    return emitOpError("(1) needs one more start than it has panels");
  if (getGroups().getType().getShape() !=
      ArrayRef{getSteps().getType().getDimSize(0), shape.back()})
    return emitOpError("(2) needs a row of a panel for each step");
  return success();
}
