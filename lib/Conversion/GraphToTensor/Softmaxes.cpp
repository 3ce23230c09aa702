// Finds log-softmax and safe softmax, as `fgraph-normalize` spells them.

#include "Softmaxes.h"
#include "Fuse/Dialect/Graph/Transforms/LogSoftmax.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

static Location fuseLocations(ArrayRef<Operation *> parts) {
  return FusedLoc::get(
      parts.front()->getContext(),
      llvm::map_to_vector(parts, [](Operation *op) { return op->getLoc(); }));
}

static std::optional<SpelledSoftmax> findLogarithm(Operation *result) {
  ReduceMaxOp max = matchLogSoftmax(result);
  if (!max)
    return std::nullopt;
  SmallVector<Operation *> parts{result, result->getOperand(1).getDefiningOp()};
  while (parts.back() != result->getOperand(0).getDefiningOp())
    parts.push_back(parts.back()->getOperand(0).getDefiningOp());
  parts.push_back(max);
  std::reverse(parts.begin(), parts.end());
  return SpelledSoftmax{SoftmaxForm::Logarithm, max, result,
                        max.getAxes().front(), fuseLocations(parts)};
}

/// select(all(x == -inf), 0, softmax(x))
static std::optional<SpelledSoftmax> findSafe(Operation *result) {
  auto select = dyn_cast<SelectOp>(result);
  if (!select)
    return std::nullopt;
  auto softmax = select.getOnFalse().getDefiningOp<SoftmaxOp>();
  auto all = select.getCondition().getDefiningOp<ReduceMinOp>();
  auto test = all ? all.getInput().getDefiningOp<CompareOp>() : nullptr;
  if (!softmax || !test)
    return std::nullopt;
  int64_t axis = softmax.getAxis();
  if (test.getPredicate() != Predicate::eq ||
      test.getLhs() != softmax.getInput() ||
      !matchPattern(test.getRhs(), m_NegInfFloat()) ||
      all.getInput().getType().getShape() != softmax.getType().getShape() ||
      all.getAxes() != ArrayRef(axis) || (!all.getKeepDims() && axis != 0) ||
      !matchPattern(select.getOnTrue(), m_PosZeroFloat()) ||
      select.getType() != softmax.getType())
    return std::nullopt;
  return SpelledSoftmax{SoftmaxForm::Safe, softmax, select, axis,
                        fuseLocations({softmax, test, all, select})};
}

SmallVector<SpelledSoftmax> fuse::findSpelledSoftmaxes(Operation *root) {
  SmallVector<SpelledSoftmax> found;
  root->walk([&](Operation *op) {
    for (auto *find : {findLogarithm, findSafe})
      if (std::optional<SpelledSoftmax> parts = find(op);
          parts && !op->use_empty())
        found.push_back(*parts);
  });
  return found;
}

Operation *SpelledSoftmax::join() const {
  IRRewriter rewriter(result);
  auto softmax = SoftmaxOp::create(rewriter, loc, reader->getOperand(0), axis);
  rewriter.replaceOp(result, softmax);
  return softmax;
}
