// Upstream's canonicalizations, with a repair of one.

#include "Fuse/Support/Simplify.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

/// MLIR 22 tells by the strides which unit dimensions a subview drops. Where
/// those are dynamic it takes the first, so that [1, ?, 1, ?] to 1x?x? gets the
/// strides of [?, 1, ?]. This spells out the strides that the sizes imply.
static LogicalResult spellOutDroppedDims(memref::SubViewOp op,
                                         PatternRewriter &rewriter) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  llvm::SmallBitVector guessed = op.getDroppedDims();
  SmallVector<int64_t> remaining;
  for (auto [dim, size] : llvm::enumerate(op.getStaticSizes()))
    if (!guessed.test(dim))
      remaining.push_back(size);
  auto dropped = computeRankReductionMask(op.getStaticSizes(), shape);
  if (ArrayRef(remaining) == shape || !dropped)
    return failure();

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value whole =
      memref::SubViewOp::create(b, op.getSource(), op.getMixedOffsets(),
                                op.getMixedSizes(), op.getMixedStrides());
  auto layout = memref::ExtractStridedMetadataOp::create(b, whole);
  auto [staticStrides, staticOffset] = op.getType().getStridesAndOffset();
  auto asInType = [&](int64_t known, Value actual) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return b.getIndexAttr(known);
    return actual;
  };
  SmallVector<OpFoldResult> sizes, strides;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes())) {
    if (dropped->contains(dim))
      continue;
    strides.push_back(
        asInType(staticStrides[sizes.size()], layout.getStrides()[dim]));
    sizes.push_back(size);
  }
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      op, op.getType(), whole, asInType(staticOffset, layout.getOffset()),
      sizes, strides);
  return success();
}

void fuse::populateSimplifications(RewritePatternSet &patterns) {
  MLIRContext *context = patterns.getContext();
  // It precedes the canonicalizations that rely on the guess.
  patterns.add(spellOutDroppedDims, /*benefit=*/10);
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName op : context->getRegisteredOperations())
    if (llvm::is_contained(
            {"affine", "arith", "memref", "scf", "tensor", "vector"},
            op.getDialectNamespace()))
      op.getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  scf::populateSCFForLoopCanonicalizationPatterns(patterns);
}

void fuse::simplify(Operation *root, const FrozenRewritePatternSet &patterns) {
  auto config = GreedyRewriteConfig().setUseTopDownTraversal();
  IRRewriter rewriter(root->getContext());
  for (bool merged = true; merged;) {
    // Stopping short of a fixed point leaves correct code.
    (void)applyPatternsGreedily(root, patterns, config);
    DominanceInfo dominance(root);
    merged = false;
    eliminateCommonSubExpressions(rewriter, dominance, root, &merged);
  }
}

Value fuse::getRootBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  return memref;
}

bool fuse::holdsProduct(Operation *op) {
  return op->walk([](vector::ContractionOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}
