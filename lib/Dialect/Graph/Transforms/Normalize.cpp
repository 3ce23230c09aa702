// Applies Rules/Spelling.td, and the spellings that depend on shapes.

#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Indexing.h"
#include "Predicates.h"
#include "Rotations.h"
#include "RuleTracker.h"
#include "Selections.h"
#include "Statistics.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"

#include <cmath>

namespace mlir::fgraph {
#define GEN_PASS_DEF_NORMALIZE
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

static bool haveSameShape(Value a, Value b) {
  auto type = dyn_cast<ShapedType>(a.getType());
  return type && type.clone(getElementTypeOrSelf(b)) == b.getType();
}

namespace {
#include "Spelling.drr.inc"

/// f(x, broadcast(y)) = f(x, y), if the result keeps its shape. Otherwise it is
/// broadcast(f(x, y)), if more elementwise ops follow that can take that on.
struct ImplicitBroadcast : OpTraitRewritePattern<ElementwiseOpTrait> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    for (OpOperand &operand : op->getOpOperands()) {
      auto broadcast = operand.get().getDefiningOp<BroadcastOp>();
      if (!broadcast)
        continue;
      FailureOr<SmallVector<int64_t>> shape =
          getShapeWith(op, operand, broadcast.getInput());
      if (failed(shape))
        continue;
      auto type = cast<RankedTensorType>(op->getResult(0).getType());
      bool shrinks = ArrayRef(*shape) != type.getShape();
      ReifiedRankedShapedTypeDims sizes;
      if (shrinks && (!onlyRepeats(*shape, type.getShape()) ||
                      !llvm::all_of(op->getUsers(), isElementwise) ||
                      failed(reifyResultShapes(rewriter, op, sizes))))
        continue;
      rewriter.modifyOpInPlace(op, [&] {
        operand.set(broadcast.getInput());
        op->getResult(0).setType(type.clone(*shape));
        op->setLoc(rewriter.getFusedLoc({broadcast.getLoc(), op->getLoc()}));
      });
      if (shrinks) {
        rewriter.setInsertionPointAfter(op);
        auto wide = BroadcastOp::create(rewriter, broadcast.getLoc(),
                                        op->getResult(0), sizes.front());
        rewriter.replaceAllUsesExcept(op->getResult(0), wide, wide);
      }
      return success();
    }
    return failure();
  }

  static bool isElementwise(Operation *op) {
    return op->hasTrait<ElementwiseOpTrait>() || isa<tensor::DimOp>(op);
  }

  /// A dynamic size that is checked to be 1 stretches only when made static.
  static bool onlyRepeats(ArrayRef<int64_t> narrow, ArrayRef<int64_t> wide) {
    return llvm::equal(narrow, wide.take_back(narrow.size()),
                       [](int64_t a, int64_t b) { return a == 1 || a == b; });
  }

  /// The shape of the result, with `value` in place of an operand.
  static FailureOr<SmallVector<int64_t>>
  getShapeWith(Operation *op, OpOperand &changed, Value value) {
    if (!onlyRepeats(shapeOf(value), shapeOf(changed.get())))
      return failure();
    FailureOr<SmallVector<int64_t>> shape = llvm::to_vector(shapeOf(value));
    for (OpOperand &other : op->getOpOperands())
      if (&other != &changed && succeeded(shape))
        shape = broadcastShapes(*shape, shapeOf(other.get()));
    return shape;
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
  populateIndexingRules(patterns);
  populateRotationRules(patterns);
  populateSelectionRules(patterns);
  populateStatisticsRules(patterns);
  patterns.add<ImplicitBroadcast>(patterns.getContext());
}
