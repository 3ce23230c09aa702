// The verifier and the effects of ftensor.insert.

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;

LogicalResult InsertOp::verify() {
  if (!hasPureTensorSemantics() && !hasPureBufferSemantics())
    return emitOpError("(1) mixes tensors and memrefs");
  auto dest = cast<ShapedType>(getDest().getType());
  if (getSizes().empty() || getSizes().size() != getStrides().size() ||
      dest.getRank() != 1 ||
      dest.getElementType() != getElementTypeOrSelf(getSource()))
    return emitOpError("(2) needs a stride for each size, and a flat "
                       "destination of the source's element type");
  bool scatters = getPositions() != nullptr;
  if (scatters != (getLimit() != nullptr) || scatters != (getAxis() != 0) ||
      getAxis() >= getSizes().size())
    return emitOpError(
        "(3) needs positions, a limit and a later axis together");
  return success();
}

void InsertOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  // A cache is written for the next call, even if this one never reads it.
  if (hasPureTensorSemantics()) {
    effects.emplace_back(MemoryEffects::Write::get());
    return;
  }
  for (OpOperand &operand : getOperation()->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  effects.emplace_back(MemoryEffects::Write::get(), &getDestMutable());
}
