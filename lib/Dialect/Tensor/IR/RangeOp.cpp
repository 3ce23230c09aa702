// The verifier and the effects of ftensor.range.

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"

using namespace mlir;
using namespace mlir::ftensor;

LogicalResult RangeOp::verify() {
  if (!hasPureTensorSemantics() && !hasPureBufferSemantics())
    return emitOpError("(1) mixes tensors and memrefs");
  return success();
}

void RangeOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  for (OpOperand &operand : getOperation()->getOpOperands())
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
  for (OpOperand &bound : getDpsInitsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &bound);
}
