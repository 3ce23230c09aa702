// Words the error, and the reason for an op that only the lowering meets.

#include "Fuse/Support/Refusal.h"
#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;

LogicalResult fuse::refuse(Operation *op, const Twine &reason,
                           const Twine &nextStep) {
  return op->emitError("Fuse cannot compile '")
         << op->getName() << "': " << reason << ". " << nextStep;
}

LogicalResult fuse::refuseUnknownOp(Operation *op) {
  // The front end has already refused those that it cannot raise.
  if (llvm::is_contained({"arith", "linalg", "math", "tensor", "tosa"},
                         op->getName().getDialectNamespace()) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return refuse(op,
                  "the stage 'normalize' has not raised it, as happens if it "
                  "gets this form only when other ops fold",
                  "Run canonicalize before Fuse's stages");
  return refuse(op, kNoCounterpart, kLowerItYourself);
}
