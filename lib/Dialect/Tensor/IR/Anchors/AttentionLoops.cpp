// A loop's role follows from which of the prologue's values vary along it.

#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ftensor;

Attention::Attention(KernelOp op)
    : op(op), kernel(op),
      yielded(op.getPrologue().front().back().getOperands()),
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
  // Stored probabilities have every loop of the results but the features.
  const Access *stored = nullptr;
  for (auto [result, output] : llvm::enumerate(kernel.outputs))
    if (isOfProbabilities(op, result))
      stored = &output;
  depth = choose(true, [&](unsigned loop) { return varies(kQuery, loop); });
  key = choose(true, [&](unsigned loop) { return loop != depth; });
  std::optional<RaggedLoops> ragged = findRaggedLoops(kernel);
  query = choose(false, [&](unsigned loop) {
    return !hasOwnKeys(loop) && (!stored || stored->find(loop)) &&
           (!ragged || ragged->query.value_or(loop) == loop);
  });
  feature = choose(false, [&](unsigned loop) {
    return loop != query && !varies(kScore, loop) && !varies(kQuery, loop) &&
           !varies(kKey, loop) && (!stored || !stored->find(loop));
  });
  for (unsigned loop : llvm::seq(kernel.loops.size()))
    if (!llvm::is_contained({query, feature, key, depth}, loop))
      batch.push_back(loop);
  for (auto [result, output] : llvm::enumerate(kernel.outputs)) {
    unsigned last = isOfProbabilities(op, result) ? key : feature;
    for (unsigned loop : joinLoops({batch, query, last}))
      if (!output.find(loop))
        output.dims.push_back({1, loop});
  }
}

bool Attention::usesProduct() const {
  return product && getSlice(yielded[kScore]).contains(product);
}

bool Attention::mayLeaveMaskedUnread() const {
  return llvm::any_of(getSlice(yielded[kScore]), [](Value value) {
    Operation *step = value.getDefiningOp();
    return step && step->hasAttr(kUnreadAttr);
  });
}

bool Attention::hasOwnKeys(unsigned loop) const {
  return kernel.dependsOn(yielded[kValue], loop) ||
         (product && kernel.dependsOn(yielded[kKey], loop));
}

std::optional<unsigned> Attention::findGroup() const {
  std::optional<unsigned> group;
  int64_t longest = 1;
  for (unsigned loop : joinLoops({batch, query})) {
    const fuse::Extent &extent = getExtent(loop);
    if (extent.isStatic() && extent.getFactor() > longest &&
        !hasOwnKeys(loop)) {
      group = loop;
      longest = extent.getFactor();
    }
  }
  return group;
}

Attention::Factors Attention::getFactors() const {
  Factors factors{{yielded[kQuery]}, yielded[kKey]};
  while (auto scaling = factors.keys.getDefiningOp<fgraph::MulOp>()) {
    bool isRight = !kernel.dependsOn(scaling.getRhs(), key);
    if (!isRight && kernel.dependsOn(scaling.getLhs(), key))
      break;
    factors.queries.push_back(scaling->getOperand(isRight));
    factors.keys = scaling->getOperand(!isRight);
  }
  return factors;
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

/// Whether the other of the first two operands is a constant by which `use`
/// does not grow.
static bool shrinks(OpOperand &use, bool divides) {
  APFloat scale(0.0);
  if (!matchPattern(use.getOwner()->getOperand(1 - use.getOperandNumber()),
                    m_ConstantFloat(&scale)) ||
      !scale.isNormal())
    return false;
  double size = std::abs(scale.convertToDouble());
  return divides ? size >= 1 : size <= 1;
}

bool ftensor::isScaledDown(OpOperand &use) {
  if (isa<fgraph::MulOp, arith::MulFOp>(use.getOwner()))
    return shrinks(use, /*divides=*/false);
  return isa<fgraph::DivOp, arith::DivFOp>(use.getOwner()) &&
         use.getOperandNumber() == 0 && shrinks(use, /*divides=*/true);
}

/// Whether `use` is the addend of a multiply-add, or is scaled down by one.
static bool isTermOfFma(OpOperand &use) {
  return isa<fgraph::FmaOp, math::FmaOp>(use.getOwner()) &&
         (use.getOperandNumber() == 2 || shrinks(use, /*divides=*/false));
}

/// Whether `use` is a tanh that a moderate constant multiplies: a soft cap.
static bool isCapped(OpOperand &use) {
  constexpr double kLargestCap = 1e6;
  APFloat cap(0.0);
  return isa<fgraph::MulOp, fgraph::FmaOp, arith::MulFOp, math::FmaOp>(
             use.getOwner()) &&
         use.getOperandNumber() < 2 &&
         isa_and_present<fgraph::TanhOp, math::TanhOp>(
             use.get().getDefiningOp()) &&
         matchPattern(use.getOwner()->getOperand(1 - use.getOperandNumber()),
                      m_ConstantFloat(&cap)) &&
         std::abs(cap.convertToDouble()) <= kLargestCap;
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
  return (isScaledDown(*varying.front()) || isTermOfFma(*varying.front()) ||
          isCapped(*varying.front()) ||
          isa<fgraph::AddOp, fgraph::SubOp, fgraph::MaxOp, fgraph::SelectOp,
              fgraph::RoundToTypeOp, fgraph::TanhOp, math::TanhOp,
              arith::AddFOp, arith::SubFOp, arith::MaximumFOp, arith::SelectOp,
              arith::TruncFOp, arith::ExtFOp>(op)) &&
         isDecidedByMask(varying.front()->get(), product);
}
