// Moves index arithmetic out of a tile, where it is done once and on scalars.
// Upstream's vectorizer would do it in every lane, and often gather.

#include "Lookups.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fuse;

namespace {
/// How the values in an op's body change from one iteration of a loop to the
/// next.
class Steps {
public:
  Steps(linalg::LinalgOp op, std::optional<unsigned> loop)
      : body(op.getBlock()), loop(loop) {
    for (Operation &nested : body->without_terminator())
      if (std::optional<int64_t> step = infer(&nested))
        steps[nested.getResult(0)] = *step;
  }

  /// Nothing if `value` depends on an element, or is not linear in the index.
  std::optional<int64_t> get(Value value) const {
    if (value.getParentBlock() != body)
      return 0;
    auto found = steps.find(value);
    return found == steps.end() ? std::nullopt : std::optional(found->second);
  }

  bool isIndexArithmetic(Operation &op) const {
    return op.getNumResults() == 1 && get(op.getResult(0));
  }

  /// Whether nothing but runs of one tensor's elements uses the index.
  bool onlyReadRuns() const {
    return llvm::all_of(*body, [&](Operation &op) {
      if (isIndexArithmetic(op))
        return true;
      auto count = [&](int64_t step) {
        return llvm::count_if(op.getOperands(),
                              [&](Value value) { return get(value) == step; });
      };
      if (isa<tensor::ExtractOp>(op))
        return count(1) == 1 && count(0) + 1 == op.getNumOperands();
      return (OpTrait::hasElementwiseMappableTraits(&op) ||
              isa<linalg::YieldOp>(op)) &&
             llvm::all_of(op.getOperands(), [&](Value value) {
               return get(value).value_or(0) == 0;
             });
    });
  }

private:
  std::optional<int64_t> infer(Operation *op) const {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return index.getDim() == loop;
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        !isMemoryEffectFree(op))
      return std::nullopt;
    SmallVector<int64_t> inputs;
    for (Value operand : op->getOperands()) {
      std::optional<int64_t> step = get(operand);
      if (!step)
        return std::nullopt;
      inputs.push_back(*step);
    }
    if (llvm::all_of(inputs, [](int64_t step) { return step == 0; }))
      return 0;
    if (isa<arith::AddIOp>(op))
      return inputs[0] + inputs[1];
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
      return infer(apply.getMap().getResult(0), apply.getMap().getNumDims(),
                   inputs);
    return std::nullopt;
  }

  static std::optional<int64_t> infer(AffineExpr expr, unsigned numDims,
                                      ArrayRef<int64_t> inputs) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return inputs[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return inputs[numDims + symbol.getPosition()];
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary)
      return 0;
    std::optional<int64_t> lhs = infer(binary.getLHS(), numDims, inputs);
    std::optional<int64_t> rhs = infer(binary.getRHS(), numDims, inputs);
    if (!lhs || !rhs ||
        (expr.getKind() != AffineExprKind::Add && (*lhs != 0 || *rhs != 0)))
      return std::nullopt;
    return *lhs + *rhs;
  }

  Block *body;
  std::optional<unsigned> loop;
  DenseMap<Value, int64_t> steps;
};
} // namespace

static bool hasLookups(linalg::LinalgOp op) {
  return !op.getBlock()->getOps<tensor::ExtractOp>().empty();
}

bool fuse::looksUpRuns(linalg::LinalgOp op, unsigned loop) {
  return hasLookups(op) &&
         linalg::isParallelIterator(op.getIteratorTypesArray()[loop]) &&
         Steps(op, loop).onlyReadRuns();
}

/// The `length` elements that `lookup` reads, given its indices at the start.
static Value sliceRun(OpBuilder &builder, tensor::ExtractOp lookup,
                      const Steps &steps, const IRMapping &start,
                      OpFoldResult length) {
  OpFoldResult one = builder.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets, sizes;
  for (Value index : lookup.getIndices()) {
    offsets.push_back(start.lookupOrDefault(index));
    sizes.push_back(steps.get(index) == 1 ? length : one);
  }
  auto type = RankedTensorType::get(
      getConstantIntValue(length).value_or(ShapedType::kDynamic),
      lookup.getType());
  return tensor::ExtractSliceOp::create(
      builder, lookup.getLoc(), type, lookup.getTensor(), offsets, sizes,
      SmallVector<OpFoldResult>(sizes.size(), one));
}

void fuse::sliceLookups(RewriterBase &rewriter, linalg::GenericOp op) {
  if (!hasLookups(op))
    return;
  std::optional<unsigned> loop;
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  for (auto [position, extent] : llvm::enumerate(extents))
    if (extent != 1 && std::exchange(loop, position))
      return;
  Steps steps(op, loop);
  if (!steps.onlyReadRuns())
    return;

  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  IRMapping start;
  SmallVector<Value> inputs(op.getInputs());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Block *body = op.getBody();
  for (Operation &nested : body->without_terminator()) {
    if (isa<linalg::IndexOp>(nested)) {
      start.map(nested.getResult(0),
                arith::ConstantIndexOp::create(rewriter, loc, 0));
    } else if (steps.isIndexArithmetic(nested)) {
      rewriter.clone(nested, start);
    } else if (auto lookup = dyn_cast<tensor::ExtractOp>(nested)) {
      OpFoldResult length = cast<linalg::LinalgOp>(*op)
                                .createLoopRanges(rewriter, loc)[*loop]
                                .size;
      if (ShapedType::isStatic(extents[*loop]))
        length = rewriter.getIndexAttr(extents[*loop]);
      start.map(lookup.getResult(),
                body->insertArgument(inputs.size(), lookup.getType(), loc));
      maps.insert(
          maps.begin() + inputs.size(),
          AffineMap::get(extents.size(), 0, rewriter.getAffineDimExpr(*loop)));
      inputs.push_back(sliceRun(rewriter, lookup, steps, start, length));
    }
  }
  for (Operation &nested :
       llvm::make_early_inc_range(body->without_terminator()))
    if (Value replacement = start.lookupOrNull(nested.getResult(0)))
      rewriter.replaceOp(&nested, replacement);
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputsMutable().assign(inputs);
    op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  });
}
