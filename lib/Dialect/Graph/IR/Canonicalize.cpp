// Canonical forms of views and contractions. Above all, the reshapes that front
// ends put around a 2-D dense move behind it, where they cancel.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fgraph;

static RankedTensorType typeOf(Value value) {
  return cast<RankedTensorType>(value.getType());
}

static Location fuseLocations(Operation *first, Operation *second) {
  return FusedLoc::get(first->getContext(),
                       {first->getLoc(), second->getLoc()});
}

template <typename View>
static bool keepsShape(View view) {
  if (view.getType() != view.getInput().getType())
    return false;
  for (auto [axis, size] : llvm::enumerate(view.getMixedSizes()))
    if (isa<Value>(size) && !isSizeOf(cast<Value>(size), view.getInput(), axis))
      return false;
  return true;
}

/// Whether the last `count` sizes are static, and the same in both.
static bool shareLastSizes(Value a, Value b, size_t count) {
  ArrayRef<int64_t> first = typeOf(a).getShape().take_back(count);
  return first.size() == count && ShapedType::isStaticShape(first) &&
         first == typeOf(b).getShape().take_back(count);
}

/// reshape(x, shape(x)) = x
static LogicalResult eraseSameShapeReshape(ReshapeOp reshape,
                                           PatternRewriter &rewriter) {
  if (!keepsShape(reshape))
    return failure();
  rewriter.replaceOp(reshape, reshape.getInput());
  return success();
}

/// slice(x, 0, shape(x), 1) = x
static LogicalResult eraseWholeSlice(SliceOp slice, PatternRewriter &rewriter) {
  if (!areAllConstantIntValue(slice.getMixedOffsets(), 0) ||
      llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }) ||
      !keepsShape(slice))
    return failure();
  rewriter.replaceOp(slice, slice.getInput());
  return success();
}

/// dense(reshape(x, [r..., k]), w) = reshape(dense(x, w), [r..., n]), if the
/// last size of x is k.
static LogicalResult sinkReshapeBelowDense(DenseOp dense,
                                           PatternRewriter &rewriter) {
  auto reshape = dense.getInput().getDefiningOp<ReshapeOp>();
  int64_t columns = dense.getType().getShape().back();
  if (!reshape || !shareLastSizes(reshape, reshape.getInput(), 1) ||
      reshape.getStaticSizes().back() == 0 || ShapedType::isDynamic(columns))
    return failure();
  Value product = DenseOp::create(rewriter, dense.getLoc(), reshape.getInput(),
                                  dense.getWeights(), dense.getTransposed());
  SmallVector<OpFoldResult> sizes = reshape.getMixedSizes();
  sizes.back() = rewriter.getIndexAttr(columns);
  rewriter.replaceOp(
      dense, ReshapeOp::create(rewriter, reshape.getLoc(), product, sizes));
  return success();
}

/// reshape(dense(x, w), s) + bias = reshape(dense(x, w) + bias, s), if the
/// reshape keeps the columns and the bias is one row.
static LogicalResult sinkReshapeBelowBias(ReshapeOp reshape,
                                          PatternRewriter &rewriter) {
  Value product = reshape.getInput();
  if (!product.getDefiningOp<DenseOp>() || !reshape->hasOneUse() ||
      !shareLastSizes(reshape, product, 1))
    return failure();
  OpOperand &use = *reshape->use_begin();
  auto add = dyn_cast<AddOp>(use.getOwner());
  if (!add || add.getType() != reshape.getType())
    return failure();
  Value bias = add->getOperand(1 - use.getOperandNumber());
  if (typeOf(bias).getRank() > 1)
    return failure();
  rewriter.setInsertionPoint(add);
  Value biased = AddOp::create(rewriter, add.getLoc(), product, bias);
  rewriter.replaceOp(add, ReshapeOp::create(rewriter, reshape.getLoc(), biased,
                                            reshape.getMixedSizes()));
  rewriter.eraseOp(reshape);
  return success();
}

/// dense(x, transpose(w)) = dense(x, w, transposed), and the reverse.
static LogicalResult absorbWeightsTranspose(DenseOp dense,
                                            PatternRewriter &rewriter) {
  auto transpose = dense.getWeights().getDefiningOp<TransposeOp>();
  if (!transpose || transpose.getPermutation().front() != 1)
    return failure();
  rewriter.modifyOpInPlace(dense, [&] {
    dense.getWeightsMutable().assign(transpose.getInput());
    dense.setTransposed(!dense.getTransposed());
    dense->setLoc(fuseLocations(transpose, dense));
  });
  return success();
}

/// matmul(x, w) = dense(x, w), if w is one matrix, perhaps with batch axes put
/// in front that x has anyway.
static LogicalResult matmulToDense(MatmulOp matmul, PatternRewriter &rewriter) {
  Value weights = matmul.getRhs();
  Location loc = matmul.getLoc();
  Operation *view = weights.getDefiningOp();
  if (typeOf(weights).getRank() > 2 &&
      isa_and_present<BroadcastOp, ReshapeOp>(view) &&
      shareLastSizes(weights, view->getOperand(0), 2)) {
    weights = view->getOperand(0);
    loc = fuseLocations(view, matmul);
  }
  if (typeOf(weights).getRank() != 2 ||
      matmul.getType().getShape().drop_back() !=
          matmul.getLhs().getType().getShape().drop_back())
    return failure();
  rewriter.replaceOp(matmul,
                     DenseOp::create(rewriter, loc, matmul.getLhs(), weights));
  return success();
}

/// broadcast(x, s) = reshape(x, s), if nothing is repeated.
static LogicalResult broadcastToReshape(BroadcastOp broadcast,
                                        PatternRewriter &rewriter) {
  RankedTensorType input = broadcast.getInput().getType();
  ArrayRef<int64_t> sizes = broadcast.getStaticSizes();
  if (sizes.take_back(input.getRank()) != input.getShape() ||
      llvm::any_of(sizes.drop_back(input.getRank()),
                   [](int64_t size) { return size != 1; }))
    return failure();
  rewriter.replaceOpWithNewOp<ReshapeOp>(broadcast, broadcast.getInput(),
                                         broadcast.getMixedSizes());
  return success();
}

void ReshapeOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                            MLIRContext *) {
  patterns.add(eraseSameShapeReshape).add(sinkReshapeBelowBias);
}

void BroadcastOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                              MLIRContext *) {
  patterns.add(broadcastToReshape);
}

void SliceOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                          MLIRContext *) {
  patterns.add(eraseWholeSlice);
}

void DenseOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                          MLIRContext *) {
  patterns.add(sinkReshapeBelowDense).add(absorbWeightsTranspose);
}

void MatmulOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                           MLIRContext *) {
  patterns.add(matmulToDense);
}
