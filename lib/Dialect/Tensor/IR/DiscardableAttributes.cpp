// Verifies the `ftensor.` attributes, which may stand on any dialect's ops.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::ftensor;

static LogicalResult verifyConstant(Operation *op, Attribute value,
                                    TypeRange marked) {
  if (!isa<UnitAttr>(value))
    return op->emitError("'") << kConstantAttr << "' takes no value";
  if (marked.empty() || !llvm::all_of(marked, llvm::IsaPred<ShapedType>))
    return op->emitError("'") << kConstantAttr << "' marks only tensors";
  return success();
}

static LogicalResult verifySavedBytes(Operation *op, Attribute value) {
  auto bytes = dyn_cast<IntegerAttr>(value);
  if (!bytes || !bytes.getType().isSignlessInteger(64) || bytes.getInt() < -1)
    return op->emitError("'")
           << kSavedBytesAttr
           << "' must be an i64 size, or -1 if it is dynamic";
  return success();
}

static LogicalResult verifyUnread(Operation *op, Attribute value) {
  if (!isa<UnitAttr>(value) || !isa<fgraph::SelectOp>(op))
    return op->emitError("'")
           << kUnreadAttr << "' takes no value, and marks only fgraph.select";
  return success();
}

LogicalResult
FTensorDialect::verifyOperationAttribute(Operation *op,
                                         NamedAttribute attribute) {
  if (llvm::is_contained({kStrategyAttr, kScheduleAttr, kInnerLoopAttr},
                         attribute.getName().getValue()))
    return verifyPlanAttribute(op, attribute);
  if (attribute.getName() == kConstantAttr)
    return verifyConstant(op, attribute.getValue(), op->getResultTypes());
  if (attribute.getName() == kSavedBytesAttr)
    return verifySavedBytes(op, attribute.getValue());
  if (attribute.getName() == kUnreadAttr)
    return verifyUnread(op, attribute.getValue());
  return op->emitError("unknown attribute ") << attribute.getName();
}

LogicalResult FTensorDialect::verifyRegionArgAttribute(
    Operation *op, unsigned, unsigned position, NamedAttribute attribute) {
  if (attribute.getName() == kConstantAttr)
    return verifyConstant(
        op, attribute.getValue(),
        cast<FunctionOpInterface>(op).getArgumentTypes()[position]);
  return op->emitError("unknown attribute ")
         << attribute.getName() << " on an argument";
}
