// Applies Rules/Spelling.td, and the spellings that depend on shapes.

#include "Fuse/Dialect/Graph/IR/Sizes.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Predicates.h"
#include "RuleTracker.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_NORMALIZE
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

namespace {
#include "Spelling.drr.inc"

/// f(x, broadcast(y)) = f(x, y), if the result keeps its shape.
struct ImplicitBroadcast : OpTraitRewritePattern<ElementwiseOpTrait> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    for (OpOperand &operand : op->getOpOperands()) {
      auto broadcast = operand.get().getDefiningOp<BroadcastOp>();
      if (!broadcast || !keepsShape(op, operand, broadcast.getInput()))
        continue;
      rewriter.modifyOpInPlace(op, [&] {
        operand.set(broadcast.getInput());
        op->setLoc(rewriter.getFusedLoc({broadcast.getLoc(), op->getLoc()}));
      });
      return success();
    }
    return failure();
  }

  static ArrayRef<int64_t> shapeOf(Value value) {
    return cast<RankedTensorType>(value.getType()).getShape();
  }

  static bool keepsShape(Operation *op, OpOperand &changed, Value value) {
    FailureOr<SmallVector<int64_t>> shape = llvm::to_vector(shapeOf(value));
    for (OpOperand &other : op->getOpOperands())
      if (&other != &changed && succeeded(shape))
        shape = broadcastShapes(*shape, shapeOf(other.get()));
    // A dynamic size that is checked to be 1 stretches only when made static.
    ArrayRef<int64_t> wide = shapeOf(changed.get());
    return succeeded(shape) && ArrayRef(*shape) == shapeOf(op->getResult(0)) &&
           llvm::equal(shapeOf(value), wide.take_back(shapeOf(value).size()),
                       [](int64_t a, int64_t b) { return a == 1 || a == b; });
  }
};

/// reshape(reduce(x)) = reduce(x) with keep_dims, if that is the new shape.
template <typename ReduceOp>
struct KeepDims : OpRewritePattern<ReshapeOp> {
  explicit KeepDims(MLIRContext *context) : OpRewritePattern(context) {
    setDebugName("KeepDims");
  }

  LogicalResult matchAndRewrite(ReshapeOp reshape,
                                PatternRewriter &rewriter) const override {
    auto reduction = reshape.getInput().getDefiningOp<ReduceOp>();
    if (!reduction)
      return failure();
    Value input = reduction.getInput();
    SmallVector<int64_t> shape(reduction.getInput().getType().getShape());
    for (int64_t axis : reduction.getAxes())
      shape[axis] = 1;
    if (ArrayRef(shape) != reshape.getStaticSizes())
      return failure();
    for (auto [axis, size] : llvm::enumerate(reshape.getMixedSizes()))
      if (isa<Value>(size) && !isSizeOf(cast<Value>(size), input, axis))
        return failure();
    rewriter.replaceOpWithNewOp<ReduceOp>(reshape, input, reduction.getAxes(),
                                          /*keepDims=*/true);
    return success();
  }
};

/// Keeps the source nodes of an op that is merged into an equal one.
struct MergeLocations : RewriterBase::Listener {
  void notifyOperationReplaced(Operation *op, Operation *kept) override {
    if (!op->hasTrait<OpTrait::ConstantLike>())
      kept->setLoc(
          FusedLoc::get(op->getContext(), {kept->getLoc(), op->getLoc()}));
  }
  using Listener::notifyOperationReplaced;
};

struct Normalize : fgraph::impl::NormalizeBase<Normalize> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateNormalizationRules(patterns);
    RuleTracker tracker;
    FrozenRewritePatternSet rules = tracker.freeze(std::move(patterns));

    // Rules make equal ops, and equal operands let more rules match.
    MergeLocations listener;
    IRRewriter rewriter(&getContext(), &listener);
    for (bool merged = true; merged;) {
      if (failed(tracker.apply(getOperation(), rules)))
        return signalPassFailure();
      DominanceInfo dominance;
      merged = false;
      eliminateCommonSubExpressions(rewriter, dominance, getOperation(),
                                    &merged);
    }
  }
};
} // namespace

void fgraph::populateNormalizationRules(RewritePatternSet &patterns) {
  populateWithGenerated(patterns);
  patterns.add<ImplicitBroadcast, KeepDims<SumOp>, KeepDims<MeanOp>,
               KeepDims<ReduceMaxOp>, KeepDims<ReduceMinOp>>(
      patterns.getContext());
}
