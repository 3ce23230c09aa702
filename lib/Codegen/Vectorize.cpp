// Vectorizes each tile with upstream's linalg vectorizer.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Simplify.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_VECTORIZE
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using linalg::LinalgOp;

/// Rewrites a generic op without its loops of extent 1, and drops their sizes.
static LinalgOp dropUnitLoops(RewriterBase &rewriter, linalg::GenericOp op,
                              SmallVectorImpl<int64_t> &sizes) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  linalg::ControlDropUnitDims options;
  options.rankReductionStrategy =
      linalg::ControlDropUnitDims::RankReductionStrategy::ExtractInsertSlice;
  auto dropped = linalg::dropUnitDims(rewriter, op, options);
  if (failed(dropped))
    return op;
  rewriter.replaceOp(op, dropped->replacements);
  for (size_t loop = sizes.size(); loop-- > 0;)
    if (extents[loop] == 1)
      sizes.erase(sizes.begin() + loop);
  return cast<LinalgOp>(dropped->resultOp.getOperation());
}

/// Whether a vector of `size` lanes covers the op's `loop`.
static bool covers(LinalgOp op, unsigned loop, int64_t size) {
  Value operand;
  unsigned dim = 0;
  if (failed(op.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
    return false;
  FailureOr<int64_t> bound = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, {operand, dim}, nullptr, /*closedUB=*/true);
  return succeeded(bound) && *bound <= size;
}

static LogicalResult vectorizeTile(RewriterBase &rewriter, LinalgOp op,
                                   ArrayRef<int64_t> vector) {
  if (vector.size() != op.getNumLoops())
    return op.emitOpError("needs a vector size for each loop");
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    if (ShapedType::isStatic(size) ? size > vector[loop]
                                   : !covers(op, loop, vector[loop]))
      return op.emitOpError("may be larger than its vector along loop ")
             << loop;
    if (ShapedType::isDynamic(size))
      size = vector[loop];
  }

  rewriter.setInsertionPoint(op);
  bool isProduct = isa<linalg::ContractOp>(op);
  if (auto generic = dyn_cast<linalg::GenericOp>(*op)) {
    op = dropUnitLoops(rewriter, generic, sizes);
    rewriter.setInsertionPoint(op);
  } else if (isProduct) {
    // LLVM takes apart a vector of any other width when a loop carries it.
    int64_t &columns = sizes[op.getRank(op.getDpsInitOperand(0)) - 1];
    columns = static_cast<int64_t>(llvm::PowerOf2Ceil(columns));
  }
  if (sizes.empty())
    return success();

  FailureOr<linalg::VectorizationResult> result = linalg::vectorize(
      rewriter, op, sizes, SmallVector<bool>(sizes.size(), false),
      /*vectorizeNDExtract=*/false, /*flatten1DDepthwiseConv=*/false,
      /*assumeDynamicDimsMatchVecSizes=*/false,
      /*createNamedContraction=*/isProduct);
  if (failed(result))
    return op.emitOpError("cannot be vectorized");
  rewriter.replaceOp(op, result->replacements);
  return success();
}

/// Lets unused lanes compute on zeros, which is cheaper than masking them. They
/// are never stored, and a tile is one deep, so they join no sum that is.
static void unmaskArithmetic(RewriterBase &rewriter, func::FuncOp function) {
  function.walk([&](vector::MaskOp mask) {
    if (!isa_and_present<vector::ContractionOp>(mask.getMaskableOp()))
      return;
    Operation *product = mask.getMaskableOp();
    rewriter.moveOpBefore(product, mask);
    rewriter.replaceOp(mask, product);
  });
  function.walk([&](vector::TransferReadOp read) {
    if (!read.getPadding().getDefiningOp<ub::PoisonOp>())
      return;
    OpBuilder builder(read->getParentOfType<func::FuncOp>().getBody());
    read.getPaddingMutable().assign(arith::ConstantOp::create(
        builder, read.getLoc(),
        builder.getZeroAttr(read.getPadding().getType())));
  });
}

/// Writing a whole vector that was just read folds to the tensor that it came
/// from. For a result, that would leave the caller's buffer unwritten.
static void pinResults(func::FuncOp function) {
  Operation *exit = function.front().getTerminator();
  OpBuilder builder(exit);
  for (OpOperand &result : exit->getOpOperands())
    if (auto op = result.get().getDefiningOp<DestinationStyleOpInterface>();
        isa_and_present<LinalgOp>(op.getOperation()))
      result.set(bufferization::MaterializeInDestinationOp::create(
                     builder, op.getLoc(), result.get(),
                     op.getTiedOpOperand(cast<OpResult>(result.get()))->get())
                     .getResult());
}

namespace {
struct Vectorize : fuse::impl::VectorizeBase<Vectorize> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet patterns(context);
    populateSimplifications(patterns);
    vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
    simplifications = std::move(patterns);
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SmallVector<std::pair<LinalgOp, ArrayRef<int64_t>>> tiles;
    function.walk([&](LinalgOp op) {
      auto schedule = dyn_cast_if_present<ftensor::ScheduleAttr>(
          op->removeAttr(kScheduleAttr));
      if (schedule && !schedule.getVector().empty())
        tiles.emplace_back(op, schedule.getVector());
    });
    if (tiles.empty())
      return;

    pinResults(function);
    IRRewriter rewriter(&getContext());
    // Last first, so that the bounds of a tile are traced through linalg ops.
    for (auto [op, vector] : llvm::reverse(tiles))
      if (failed(vectorizeTile(rewriter, op, vector)))
        return signalPassFailure();
    unmaskArithmetic(rewriter, function);
    simplify(function, simplifications);

    function.walk([&](scf::ForOp loop) {
      moveLoopInvariantCode(loop);
      (void)hoistLoopInvariantSubsets(rewriter, loop);
    });
    simplify(function, simplifications);
  }

private:
  FrozenRewritePatternSet simplifications;
};
} // namespace
