// Gives a row's statistics their unit axes from the reduction on, and sees
// through the ways to start a maximum.

#include "Statistics.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Predicates.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fgraph;

/// The most ops between a reduction and the use of its statistic. A maximum
/// that ignores NaN has the most, with eight.
constexpr size_t kMaxOps = 16;

static RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// Whether `reshape` has the sizes that `reduction` has with `keep_dims`.
static bool hasKeptSizes(ReshapeOp reshape, Operation *reduction) {
  Value input = reduction->getOperand(0);
  SmallVector<int64_t> shape(typeOf(input).getShape());
  for (int64_t axis : getReducedAxes(reduction))
    shape[axis] = 1;
  if (ArrayRef(shape) != reshape.getStaticSizes())
    return false;
  // The number of elements fixes one dynamic size.
  if (reshape.getSizes().size() == 1 && !llvm::is_contained(shape, 0))
    return true;
  return llvm::all_of(llvm::enumerate(reshape.getMixedSizes()), [&](auto size) {
    auto dynamic = dyn_cast<Value>(size.value());
    return !dynamic || isSizeOf(dynamic, input, size.index());
  });
}

static bool isReduction(Operation *op) {
  return isa_and_present<SumOp, MeanOp, ReduceMaxOp, ReduceMinOp>(op);
}

namespace {
/// reshape(f(reduce(x)...)) = f(reduce(x) with keep_dims...), if that is the
/// new shape, and f is elementwise work on those and on numbers.
struct KeepDims : OpRewritePattern<ReshapeOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(ReshapeOp reshape,
                                PatternRewriter &rewriter) const override {
    SetVector<Operation *> ops;
    size_t budget = kMaxOps;
    if (!collect(reshape.getInput(), reshape, ops, budget) ||
        llvm::none_of(ops, isReduction))
      return failure();
    IRMapping kept;
    for (Operation *op : ops)
      kept.map(op->getResult(0), rebuild(rewriter, op, reshape, kept));
    rewriter.replaceOp(reshape, kept.lookup(reshape.getInput()));
    return success();
  }

  /// Adds the ops that make `value`, each after its operands.
  static bool collect(Value value, ReshapeOp reshape,
                      SetVector<Operation *> &ops, size_t &budget) {
    Operation *op = value.getDefiningOp();
    if (ops.contains(op))
      return true;
    if (!op || budget == 0 ||
        typeOf(value).getShape() != reshape.getInput().getType().getShape())
      return false;
    --budget;
    // Of a single row, a statistic has rank 0 too.
    auto isPart = [&](Value operand) {
      size_t count = ops.size();
      if (collect(operand, reshape, ops, budget))
        return true;
      while (ops.size() > count)
        ops.pop_back();
      return typeOf(operand).getRank() == 0;
    };
    SplatElementsAttr splat;
    if (isReduction(op) ? !hasKeptSizes(reshape, op)
        : op->hasTrait<ElementwiseOpTrait>()
            ? !llvm::all_of(op->getOperands(), isPart)
            : !matchPattern(value, m_Constant(&splat)))
      return false;
    ops.insert(op);
    return true;
  }

  static Value rebuild(PatternRewriter &rewriter, Operation *op,
                       ReshapeOp reshape, IRMapping &kept) {
    RankedTensorType type = typeOf(op->getResult(0));
    if (SplatElementsAttr splat; matchPattern(op, m_Constant(&splat)))
      return ConstantOp::create(
          rewriter, op->getLoc(),
          splat.resizeSplat(type.clone(ArrayRef<int64_t>())));
    OperationState state(op->getLoc(), op->getName());
    state.addAttributes(op->getAttrDictionary().getValue());
    bool isWide = isReduction(op);
    if (isWide) {
      state.addOperands(op->getOperands());
      state.attributes.set("keepDims", rewriter.getUnitAttr());
    } else {
      for (Value operand : op->getOperands()) {
        state.addOperands(kept.lookupOrDefault(operand));
        isWide |= typeOf(state.operands.back()).getRank() > 0;
      }
    }
    state.addTypes(
        type.clone(isWide ? reshape.getStaticSizes() : ArrayRef<int64_t>()));
    return rewriter.create(state)->getResult(0);
  }
};

/// squeeze(broadcast(reshape(s))) = broadcast(reshape(s) without those axes).
/// With a single head, a statistic takes this detour to meet its row.
struct SqueezeBeforeBroadcast : OpRewritePattern<ReshapeOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(ReshapeOp squeeze,
                                PatternRewriter &rewriter) const override {
    auto broadcast = squeeze.getInput().getDefiningOp<BroadcastOp>();
    auto narrow =
        broadcast ? broadcast.getInput().getDefiningOp<ReshapeOp>() : nullptr;
    if (!narrow || !broadcast->hasOneUse() ||
        !typeOf(broadcast).hasStaticShape() ||
        !typeOf(narrow).hasStaticShape() ||
        typeOf(narrow).getRank() != typeOf(broadcast).getRank())
      return failure();
    RankedTensorType result = typeOf(squeeze);
    auto dropped = computeRankReductionMask(typeOf(broadcast).getShape(),
                                            result.getShape());
    if (!dropped || dropped->empty())
      return failure();
    SmallVector<int64_t> shape;
    for (auto [axis, size] : llvm::enumerate(typeOf(narrow).getShape()))
      if (!dropped->contains(axis))
        shape.push_back(size);
    Value squeezed =
        ReshapeOp::create(rewriter, narrow.getLoc(), result.clone(shape),
                          narrow.getInput(), ValueRange(), shape);
    rewriter.replaceOpWithNewOp<BroadcastOp>(squeeze, result, squeezed,
                                             ValueRange(), result.getShape());
    return success();
  }
};

/// Follows a maximum of `x` back, taking for granted that the row has no NaN.
struct MaximumTracer {
  /// The reduction's terms, if it runs over the rows of `sum`.
  Value getTerms(Value value) const {
    auto max = value.getDefiningOp<ReduceMaxOp>();
    return max && max.getType() == sum->getResult(0).getType() &&
                   !checkSameAxes(max, sum) &&
                   max.getInput().getType() == x.getType()
               ? max.getInput()
               : Value();
  }

  /// `b`, if `value` is select(is_nan(a), _, b) and `isNumber` holds of `a`.
  static Value skipNanCase(Value value, function_ref<bool(Value)> isNumber) {
    auto select = value.getDefiningOp<SelectOp>();
    auto test =
        select ? select.getCondition().getDefiningOp<IsNanOp>() : nullptr;
    return test && isNumber(test.getInput()) ? select.getOnFalse() : value;
  }

  Value getTermOfNumbers(Value max) const {
    Value terms = getTerms(max);
    return terms ? skipNanCase(terms, [&](Value a) { return a == x; }) : terms;
  }

  /// max(is_nan(x) ? _ : 0) == 0
  bool isTestForNumber(Value condition) const {
    auto test = condition.getDefiningOp<CompareOp>();
    Value mark = test ? getTermOfNumbers(test.getLhs()) : Value();
    return mark && test.getPredicate() == Predicate::eq && isScalar(mark, 0) &&
           isScalar(test.getRhs(), 0);
  }

  bool isMaximum(Value value, unsigned depth = 4) const {
    if (getTermOfNumbers(value) == x)
      return true;
    if (depth == 0)
      return false;
    auto holds = [&](Value part) { return isMaximum(part, depth - 1); };
    if (auto clamp = value.getDefiningOp<MaxOp>()) {
      APFloat start(0.0);
      return matchPattern(clamp.getRhs(), m_ConstantFloat(&start)) &&
             start.isNegative() && (start.isLargest() || start.isInfinity()) &&
             holds(clamp.getLhs());
    }
    if (auto select = value.getDefiningOp<SelectOp>();
        select && isTestForNumber(select.getCondition()))
      return holds(select.getOnTrue());
    Value number = skipNanCase(value, holds);
    return number != value && holds(number);
  }

  Value x;
  Operation *sum;
};
} // namespace

bool fgraph::isLooseMaximum(Value shift, Value x, Value sum) {
  MaximumTracer tracer{x, sum.getDefiningOp()};
  return shift.getType() == sum.getType() && !checkLinesUp(tracer.sum) &&
         tracer.sum->getOperand(0).getType() == x.getType() &&
         tracer.getTerms(shift) != x && tracer.isMaximum(shift);
}

void fgraph::populateStatisticsRules(RewritePatternSet &patterns) {
  patterns.add<KeepDims, SqueezeBeforeBroadcast>(patterns.getContext());
}
