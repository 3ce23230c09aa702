// Vectorizes each tile with upstream's linalg vectorizer.

#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Target/CPU/Target.h"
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
using namespace mlir::ftensor;
using linalg::LinalgOp;

/// The types of the elements in a product's left and right groups.
using GroupedProducts = DenseMap<Operation *, std::pair<Type, Type>>;

/// The op's whole body, if it is a contraction of groups.
static DotOp getDot(LinalgOp op) {
  Block *body = op.getBlock();
  auto dot = dyn_cast<DotOp>(body->front());
  return dot && llvm::equal(dot->getOperands(), body->getArguments()) &&
                 llvm::equal(body->back().getOperands(), dot->getResults()) &&
                 op.hasOnlyProjectedPermutations() &&
                 succeeded(linalg::inferContractionDims(op))
             ? dot
             : nullptr;
}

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
                                   const Target &target,
                                   GroupedProducts &grouped) {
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
  InnerLoopAttr innerLoop = getInnerLoop(op);
  std::optional<std::pair<Type, Type>> elements;
  if (DotOp dot = getDot(op)) {
    // Upstream moves groups as it moves the elements of a product.
    // `splitGroups` restores the arithmetic.
    elements = {dot.getLhsElement(), dot.getRhsElement()};
    op = rewriter.replaceOpWithNewOp<linalg::ContractOp>(
        op, op->getResultTypes(), op.getDpsInputs(), op.getDpsInits(),
        op.getIndexingMaps());
    rewriter.setInsertionPoint(op);
  }
  bool isProduct = isa<linalg::ContractOp>(op);
  if (auto generic = dyn_cast<linalg::GenericOp>(*op)) {
    if (failed(sliceLookups(rewriter, generic, sizes, target)))
      return success();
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
  if (isProduct) {
    vector::ContractionOp product = findContraction(op);
    if (innerLoop)
      product->setAttr(kInnerLoopAttr, innerLoop);
    if (elements)
      grouped[product] = *elements;
  }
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

/// Sums a product in the blocks that its inner loop names, each from zero.
static void sumInBlocks(RewriterBase &rewriter, vector::ContractionOp product) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  InnerLoopAttr plan = getInnerLoop(product);
  if (!loop || !plan || plan.getBlock() == 0 ||
      !llvm::equal(loop.getRegionIterArgs(), ValueRange(product.getAcc())) ||
      loop.getYieldedValues()[0] != product ||
      getConstantIntValue(loop.getLowerBound()) != 0 ||
      getConstantIntValue(loop.getStep()) != 1 ||
      !isa<FloatType>(getElementTypeOrSelf(product.getType())))
    return;
  // The last of several blocks of depth may be shorter than the others.
  FailureOr<int64_t> depth = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, loop.getUpperBound(), nullptr,
      /*closedUB=*/true);
  int64_t block = plan.getBlock();
  if (succeeded(depth) && *depth <= block)
    return addEarlierSumsLast(loop);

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
  if (!loop.getStaticTripCount() || failed(depth) || *depth % block != 0)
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

/// Gives 16-bit weights the type of the left factor.
static void widenWeights(vector::ContractionOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type stored = op.getRhsType().getElementType();
  if ((stored.isF16() || stored.isBF16()) &&
      op.getLhsType().getElementType().isF32())
    op.getRhsMutable().assign(emitWidening(b, op.getRhs(), stored));
}

/// Splits groups into their elements, which become the depth of the tile, and
/// gives those the type of the sums.
static void splitGroups(vector::ContractionOp op, Type lhs, Type rhs) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto split = [&](OpOperand &factor, Type element) {
    // The depth is one group, and the last dimension or the one before it.
    Value groups = factor.get();
    AffineMap &map = maps[factor.getOperandNumber()];
    SmallVector<int64_t> shape(cast<VectorType>(groups.getType()).getShape());
    if (maps[2].isFunctionOfDim(map.getDimPosition(shape.size() - 1))) {
      auto order = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
      std::swap(order.back(), order[order.size() - 2]);
      map = map.getSubMap(llvm::to_vector_of<unsigned>(order));
      applyPermutationToVector(shape, order);
      groups = vector::ShapeCastOp::create(
          b, VectorType::get(shape, getElementTypeOrSelf(groups)), groups);
    }
    shape.back() = Groups{groups, element}.countElements();
    auto type = VectorType::get(shape, getStorageType(element));
    factor.set(
        emitWidening(b, vector::BitCastOp::create(b, type, groups), element));
  };
  split(op.getLhsMutable(), lhs);
  split(op.getRhsMutable(), rhs);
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
      auto schedule =
          dyn_cast_if_present<ScheduleAttr>(op->removeAttr(kScheduleAttr));
      if (schedule && !schedule.getVector().empty())
        tiles.emplace_back(op, schedule.getVector());
    });
    function.walk([&](DotOp dot) {
      auto op = dyn_cast<LinalgOp>(dot->getParentOp());
      if (!op || !getDot(op) ||
          !llvm::is_contained(llvm::make_first_range(tiles), op))
        expandDot(dot);
    });
    if (tiles.empty())
      return;
    FailureOr<Target> target = Target::lookup(function);
    if (failed(target))
      return signalPassFailure();

    pinResults(function);
    IRRewriter rewriter(&getContext());
    GroupedProducts grouped;
    // Last first, so that the bounds of a tile are traced through linalg ops.
    for (auto [op, vector] : llvm::reverse(tiles))
      if (failed(vectorizeTile(rewriter, op, vector, *target, grouped)))
        return signalPassFailure();
    unmaskArithmetic(rewriter, function);
    function.walk([&](vector::ContractionOp op) {
      if (auto found = grouped.find(op); found != grouped.end())
        splitGroups(op, found->second.first, found->second.second);
      else
        widenWeights(op);
    });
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
