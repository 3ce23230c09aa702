// Vectorizes each tile with upstream's linalg vectorizer.

#include "../Blocks.h"
#include "../Simplify.h"
#include "Fuse/Codegen/Dot.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Lookups.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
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

/// The contraction that the vectorizer has just put before `op`.
static vector::ContractionOp findContraction(Operation *op) {
  vector::ContractionOp found;
  while (!found) {
    op = op->getPrevNode();
    op->walk([&](vector::ContractionOp product) { found = product; });
  }
  return found;
}

static LogicalResult vectorizeTile(RewriterBase &rewriter, LinalgOp op,
                                   ArrayRef<int64_t> vector,
                                   const Target &target) {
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
  std::optional<Dot> dot = Dot::lookup(op);
  if (dot) {
    // A dot moves its words as a product moves its elements. `widenFactors`
    // restores the arithmetic.
    op = rewriter.replaceOpWithNewOp<linalg::ContractOp>(
        op, op->getResultTypes(), op.getDpsInputs(), op.getDpsInits(),
        op.getIndexingMaps());
    rewriter.setInsertionPoint(op);
  }
  bool isProduct = isa<linalg::ContractOp>(op);
  if (auto generic = dyn_cast<linalg::GenericOp>(*op)) {
    sliceLookups(rewriter, generic, sizes, target);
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
  if (dot)
    dot->attachTo(findContraction(op));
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

/// Makes a loop that goes on with sums from memory start from zero, and adds
/// them afterwards.
static void addEarlierSumsLast(scf::ForOp loop) {
  auto earlier = loop.getInitArgs()[0].getDefiningOp<vector::TransferReadOp>();
  if (!earlier || !earlier->hasOneUse() ||
      earlier->getBlock() != loop->getBlock() ||
      !earlier.hasPureTensorSemantics())
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  loop.getInitArgsMutable().assign(
      arith::ConstantOp::create(b, b.getZeroAttr(earlier.getType())));
  earlier->moveAfter(loop);
  b.setInsertionPointAfter(earlier);
  auto sums = arith::AddFOp::create(b, earlier, loop.getResult(0));
  loop.getResult(0).replaceAllUsesExcept(sums, sums);
}

/// Sums a deep product in blocks, each from zero. One chain of thousands of
/// additions would round three times as much. Blocks twice as long are 2%
/// faster, and leave BERT a fifth further from float64. Beside the rounding of
/// a dot's factors, none of this shows.
static void sumInBlocks(RewriterBase &rewriter, vector::ContractionOp product) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  if (!loop ||
      !llvm::equal(loop.getRegionIterArgs(), ValueRange(product.getAcc())) ||
      loop.getYieldedValues()[0] != product || Dot::lookup(product) ||
      getConstantIntValue(loop.getLowerBound()) != 0 ||
      getConstantIntValue(loop.getStep()) != 1 ||
      !isa<FloatType>(getElementTypeOrSelf(product.getType())))
    return;
  // The last of several blocks of depth may be shorter than the others.
  FailureOr<int64_t> depth = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, loop.getUpperBound(), nullptr,
      /*closedUB=*/true);
  if (failed(depth) || *depth <= kMaxUnblockedDepth)
    return addEarlierSumsLast(loop);
  // A block that divides the depth needs no remainder.
  int64_t block = kDepthPerSum;
  while (block > kDepthPerSum / 2 && *depth % block != 0)
    block -= 4;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(product.getType()));
  auto outer = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                                  index(block), loop.getInitArgs());
  rewriter.replaceAllOpUsesWith(loop, outer);
  b.setInsertionPointToEnd(outer.getBody());
  Value start = outer.getInductionVar(), size = index(block);
  if (!loop.getStaticTripCount() || *depth % block != 0)
    size = arith::MinSIOp::create(
        b, size, arith::SubIOp::create(b, loop.getUpperBound(), start));
  loop.setLowerBound(index(0));
  loop.setUpperBound(size);
  loop.getInitArgsMutable().assign(zero);
  loop->moveBefore(outer.getBody(), outer.getBody()->end());
  scf::YieldOp::create(b,
                       Value(arith::AddFOp::create(b, outer.getRegionIterArg(0),
                                                   loop.getResult(0))));
  b.setInsertionPointToStart(loop.getBody());
  Value position = arith::AddIOp::create(b, start, loop.getInductionVar());
  loop.getInductionVar().replaceAllUsesExcept(position,
                                              position.getDefiningOp());
}

/// Gives the factors the type of the sums. The words of a dot are split into
/// their parts, which become the depth of the tile.
static void widenFactors(vector::ContractionOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  std::optional<Dot> dot = Dot::lookup(op);
  if (!dot) {
    Type stored = op.getRhsType().getElementType();
    if (stored != op.getLhsType().getElementType())
      op.getRhsMutable().assign(Dot::emitWidening(b, op.getRhs(), stored));
    return;
  }

  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto split = [&](OpOperand &factor, Type part) {
    // The depth is one word, and the last dimension or the one before it.
    Value words = factor.get();
    AffineMap &map = maps[factor.getOperandNumber()];
    SmallVector<int64_t> shape(cast<VectorType>(words.getType()).getShape());
    if (maps[2].isFunctionOfDim(map.getDimPosition(shape.size() - 1))) {
      auto order = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
      std::swap(order.back(), order[order.size() - 2]);
      map = map.getSubMap(llvm::to_vector_of<unsigned>(order));
      applyPermutationToVector(shape, order);
      words = vector::ShapeCastOp::create(
          b, VectorType::get(shape, getElementTypeOrSelf(words)), words);
    }
    shape.back() = dot->count;
    auto type = VectorType::get(shape, ftensor::getStorageType(part));
    factor.set(
        Dot::emitWidening(b, vector::BitCastOp::create(b, type, words), part));
  };
  split(op.getLhsMutable(), dot->lhs);
  split(op.getRhsMutable(), dot->rhs);
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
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
    FailureOr<Target> target = Target::lookup(function);
    if (failed(target))
      return signalPassFailure();

    pinResults(function);
    IRRewriter rewriter(&getContext());
    // Last first, so that the bounds of a tile are traced through linalg ops.
    for (auto [op, vector] : llvm::reverse(tiles))
      if (failed(vectorizeTile(rewriter, op, vector, *target)))
        return signalPassFailure();
    unmaskArithmetic(rewriter, function);
    function.walk(widenFactors);
    simplify(function, simplifications);

    function.walk([&](scf::ForOp loop) {
      moveLoopInvariantCode(loop);
      (void)hoistLoopInvariantSubsets(rewriter, loop);
    });
    simplify(function, simplifications);
    SmallVector<vector::ContractionOp> products;
    function.walk([&](vector::ContractionOp op) { products.push_back(op); });
    for (vector::ContractionOp product : products)
      sumInBlocks(rewriter, product);
  }

private:
  FrozenRewritePatternSet simplifications;
};
} // namespace
