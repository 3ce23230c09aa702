// Has the kernel that writes a tensor take its minimum and maximum, as a
// dynamic quantization needs them. Binds the natives of FuseRanges.pdll.

#include "FuseRanges.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Dialect/Tensor/Transforms/Passes.h"
#include "Fuse/Support/Provenance.h"
#include "Join.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cmath>

namespace mlir::ftensor {
#define GEN_PASS_DEF_FUSERANGES
#include "Fuse/Dialect/Tensor/Transforms/Passes.h.inc"
} // namespace mlir::ftensor

using namespace mlir;
using namespace mlir::ftensor;

#include "FuseRanges.h.inc"

static KernelOp getKernel(Value result) {
  return result.getDefiningOp<KernelOp>();
}

/// Null if there is none.
static Value getWholeSource(KernelOp op) {
  if (op.getSources().size() != 1 ||
      !llvm::hasSingleElement(op.getPrologue().front()))
    return nullptr;
  Kernel kernel(op);
  const Access &source = kernel.sources.front();
  KernelOp producer = getKernel(source.buffer);
  bool isWhole = producer && producer->getBlock() == op->getBlock() &&
                 !takesSeveralCalls(producer) && kernel.isWhole(source) &&
                 source.dims.size() == kernel.loops.size();
  return isWhole ? source.buffer : nullptr;
}

/// The kernels that `EndsInScalar` describes, or none.
static SmallVector<KernelOp> findSteps(KernelOp first) {
  SmallVector<KernelOp> steps;
  for (KernelOp op = first; op && !getStrategy(op) &&
                            op.getAnchor() == first.getAnchor() &&
                            getWholeSource(op);) {
    steps.push_back(op);
    if (op.getOver().size() == op.getStaticSizes().size())
      return steps;
    SmallVector<Operation *> readers = getReaders(op.getResult(0));
    if (op.getNumResults() != 1 || !op.getExtras().empty() ||
        !llvm::hasSingleElement(op.getEpilogue().front()) ||
        readers.size() != 1)
      break;
    op = dyn_cast<KernelOp>(readers.front());
  }
  return {};
}

/// A kernel that gives the bounds of an empty range.
static KernelOp createStart(OpBuilder &builder, Location loc) {
  Kernel start;
  start.outputs.assign(2, Access{nullptr, builder.getF32Type(), {}});
  return start.create(
      builder, loc, {}, nullptr, [&](OpBuilder &nested, ValueRange) {
        SmallVector<Value> identities;
        for (float identity : {INFINITY, -INFINITY})
          identities.push_back(
              fgraph::ConstantOp::create(nested, loc, nested.getF32Type(),
                                         nested.getF32FloatAttr(identity)));
        return identities;
      });
}

/// Whether `range` starts from the bounds that `createStart` gives.
static bool startsEmpty(RangeOp range) {
  auto isAlways = [](Value bound, auto matcher) {
    KernelOp start = getKernel(bound);
    return start && matchPattern(start.getEpilogue().front().back().getOperand(
                                     cast<OpResult>(bound).getResultNumber()),
                                 matcher);
  };
  return isAlways(range.getLow(), m_PosInfFloat()) &&
         isAlways(range.getHigh(), m_NegInfFloat());
}

/// The minimum and the maximum of a tensor share one op.
static RangeOp getOrCreateRange(OpBuilder &builder, Value tensor,
                                Location loc) {
  for (Operation *next = tensor.getDefiningOp()->getNextNode();
       auto range = dyn_cast_if_present<RangeOp>(next);
       next = next->getNextNode())
    if (range.getSource() == tensor && startsEmpty(range))
      return range;
  builder.setInsertionPoint(tensor.getDefiningOp());
  ValueRange bounds = createStart(builder, loc).getResults();
  builder.setInsertionPointAfterValue(tensor);
  return RangeOp::create(builder, loc, bounds.getTypes(), tensor, bounds[0],
                         bounds[1]);
}

static void readRange(PatternRewriter &rewriter, Value tensor,
                      Value reduction) {
  SmallVector<KernelOp> steps = findSteps(getKernel(reduction));
  Location loc = reduction.getLoc();
  RangeOp range = getOrCreateRange(rewriter, tensor, loc);
  KernelOp producer = getKernel(tensor);
  producer->setLoc(fuse::withRule(
      rewriter.getFusedLoc({producer.getLoc(), loc}), "GatherRange"));

  KernelOp last = steps.back();
  Kernel map(last);
  map.anchor = Anchor::Map;
  map.loops.clear();
  map.sources.clear();
  map.extras.insert(map.extras.begin(),
                    {range.getResult(last.getAnchor() == Anchor::Max ? 1 : 0),
                     rewriter.getF32Type(),
                     {}});
  rewriter.setInsertionPoint(last);
  KernelOp rest =
      map.create(rewriter, last.getLoc(), {}, nullptr,
                 [&](OpBuilder &nested, ValueRange arguments) {
                   return inlineBody(nested, last.getEpilogue(), arguments);
                 });
  for (auto [old, result] : llvm::zip(last.getResults(), rest.getResults()))
    replaceWithView(rewriter, old, result);
  for (KernelOp step : llvm::reverse(steps))
    eraseWithViews(rewriter, step);
}

void ftensor::populateRangeRules(RewritePatternSet &patterns) {
  patterns.add<GatherRange>(patterns.getContext());
  PDLPatternModule &module = patterns.getPDLPatterns();
  module.registerConstraintFunction(
      "WholeSource", [](PatternRewriter &, PDLResultList &results,
                        ArrayRef<PDLValue> arguments) {
        Value source = getWholeSource(getKernel(arguments[0].cast<Value>()));
        if (source)
          results.push_back(source);
        return success(source != nullptr);
      });
  auto check = [&](StringRef name, bool (*holds)(Value)) {
    module.registerConstraintFunction(
        name,
        [=](PatternRewriter &, PDLResultList &, ArrayRef<PDLValue> arguments) {
          return success(holds(arguments[0].cast<Value>()));
        });
  };
  check("IsMinOrMax",
        [](Value value) { return takesExtreme(getKernel(value)); });
  check("EndsInScalar",
        [](Value value) { return !findSteps(getKernel(value)).empty(); });
  check("IsF32Array", [](Value value) {
    return getElementTypeOrSelf(value).isF32() &&
           !getKernel(value).getStaticSizes().empty();
  });
  check("VariesByCall", [](Value value) { return !isConstant(value); });
  module.registerRewriteFunction("ReadRange", readRange);
}

namespace {
struct FuseRanges : ftensor::impl::FuseRangesBase<FuseRanges> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet rules(context);
    populateRangeRules(rules);
    patterns = std::move(rules);
    return success();
  }

  void runOnOperation() override {
    SmallVector<Operation *> reductions;
    getOperation().walk([&](KernelOp kernel) {
      if (takesExtreme(kernel))
        reductions.push_back(kernel);
    });
    // Stopping short of a fixed point costs speed, not correctness.
    (void)applyOpPatternsGreedily(reductions, patterns,
                                  GreedyRewriteConfig().setStrictness(
                                      GreedyRewriteStrictness::ExistingOps));
  }

private:
  FrozenRewritePatternSet patterns;
};
} // namespace
