// A loop's role follows from which of the prologue's values vary along it.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ftensor;

Attention::Attention(KernelOp op)
    : kernel(op), yielded(op.getPrologue().front().back().getOperands()),
      product(op.getOver().size() == 2 ? op.getPrologue().getArgument(0)
                                       : Value()),
      type(getRegisterType(yielded[kValue].getType())) {
  if (yielded.size() % 2 == 1) {
    probability = op.getPrologue().getArgument(product ? 1 : 0);
    weight = yielded.back();
    yielded = yielded.drop_back();
  }
  auto choose = [&](bool reduced,
                    function_ref<bool(unsigned)> fits) -> unsigned {
    // As unsigned numbers, dynamic extents are the largest.
    auto size = [&](unsigned loop) {
      return static_cast<uint64_t>(getExtent(loop).getStatic());
    };
    std::optional<unsigned> best;
    for (unsigned loop : llvm::seq(kernel.loops.size()))
      if (kernel.loops[loop].reduced == reduced && getExtent(loop) != 1 &&
          fits(loop) && (!best || size(loop) >= size(*best)))
        best = loop;
    if (best)
      return *best;
    kernel.loops.push_back({1, reduced});
    return kernel.loops.size() - 1;
  };
  auto varies = [&](Yielded value, unsigned loop) {
    return value < yielded.size() && kernel.dependsOn(yielded[value], loop);
  };
  depth = choose(true, [&](unsigned loop) { return varies(kQuery, loop); });
  key = choose(true, [&](unsigned loop) { return loop != depth; });
  query = choose(false, [&](unsigned loop) {
    return !varies(kKey, loop) && !varies(kValue, loop);
  });
  feature = choose(false, [&](unsigned loop) {
    return loop != query && !varies(kScore, loop) && !varies(kQuery, loop) &&
           !varies(kKey, loop);
  });
  for (unsigned loop : llvm::seq(kernel.loops.size()))
    if (!llvm::is_contained({query, feature, key, depth}, loop))
      batch.push_back(loop);
  for (Access &output : kernel.outputs)
    for (unsigned loop : joinLoops({batch, query, feature}))
      if (!output.find(loop))
        output.dims.push_back({1, loop});
}

bool Attention::hasConsistentRoles() const {
  return llvm::all_of(batch,
                      [&](unsigned loop) {
                        return !kernel.loops[loop].reduced ||
                               getExtent(loop) == 1;
                      }) &&
         !kernel.dependsOn(yielded[kScore], depth) &&
         !kernel.dependsOn(yielded[kValue], depth) &&
         (!product || (!kernel.dependsOn(yielded[kQuery], key) &&
                       !getSlice(yielded.drop_front()).contains(product)));
}

bool ftensor::isScaledDown(OpOperand &use) {
  Operation *op = use.getOwner();
  bool multiplies = isa<fgraph::MulOp, arith::MulFOp>(op);
  bool divides =
      isa<fgraph::DivOp, arith::DivFOp>(op) && use.getOperandNumber() == 0;
  APFloat scale(0.0);
  if (!(multiplies || divides) ||
      !matchPattern(op->getOperand(1 - use.getOperandNumber()),
                    m_ConstantFloat(&scale)) ||
      !scale.isNormal())
    return false;
  double size = std::abs(scale.convertToDouble());
  return multiplies ? size <= 1 : size >= 1;
}

bool ftensor::isDecidedByMask(Value score, Value product) {
  Operation *op = score.getDefiningOp();
  if (!op)
    return true;
  SmallVector<OpOperand *> varying;
  for (OpOperand &operand : op->getOpOperands())
    if (getSlice(operand.get()).contains(product))
      varying.push_back(&operand);
  if (varying.size() != 1)
    return varying.empty() && op->getNumRegions() == 0;
  // A score is written in fgraph in a kernel, and in arith afterwards.
  return (isScaledDown(*varying.front()) ||
          isa<fgraph::AddOp, fgraph::SubOp, fgraph::MaxOp, fgraph::SelectOp,
              fgraph::RoundToTypeOp, arith::AddFOp, arith::SubFOp,
              arith::MaximumFOp, arith::SelectOp, arith::TruncFOp,
              arith::ExtFOp>(op)) &&
         isDecidedByMask(varying.front()->get(), product);
}
