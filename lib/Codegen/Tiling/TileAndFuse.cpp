// Applies schedules level by level, with upstream's tiling, fusion and peeling.

#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h"
#include "Padding.h"
#include "SparsePanels.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_TILEANDFUSE
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using linalg::LinalgOp;

static SmallVector<int64_t> getStaticExtents(TilingInterface op) {
  if (auto structured = dyn_cast<LinalgOp>(*op))
    return structured.getStaticLoopRanges();
  OpBuilder builder(op);
  return llvm::map_to_vector(op.getIterationDomain(builder), [](Range range) {
    return getConstantIntValue(range.size).value_or(ShapedType::kDynamic);
  });
}

/// The level's sizes, less those that would make a loop of one iteration.
static SmallVector<int64_t> getUsefulSizes(TilingInterface op,
                                           LevelAttr level) {
  SmallVector<int64_t> sizes(level.getSizes());
  for (auto [size, extent] : llvm::zip(sizes, getStaticExtents(op)))
    if (ShapedType::isStatic(extent) &&
        (extent <= size || level.getTiling() == Tiling::Tail))
      size = 0;
  return sizes;
}

/// Gives the tiles of `loop`, which was peeled from one up to `end`, their full
/// size. Upstream misses that where `end` has been composed into the size.
static void fillTiles(RewriterBase &rewriter, scf::ForOp loop, Value end) {
  using Variable = ValueBoundsConstraintSet::Variable;
  AffineExpr last, first;
  bindDims(rewriter.getContext(), last, first);
  Variable rest(AffineMap::get(2, 0, last - first),
                ValueRange{end, loop.getInductionVar()});
  for (auto size : llvm::to_vector(loop.getOps<affine::AffineMinOp>())) {
    AffineMap map = size.getMap();
    auto isStep = [&](AffineExpr expr) {
      auto constant = dyn_cast<AffineConstantExpr>(expr);
      return constant &&
             getConstantIntValue(loop.getStep()) == constant.getValue();
    };
    if (map.getNumResults() != 2 || llvm::none_of(map.getResults(), isStep))
      continue;
    Variable other(map.getSubMap(isStep(map.getResult(0)) ? 1 : 0),
                   ValueRange(size.getOperands()));
    if (ValueBoundsConstraintSet::areEqual(other, rest).value_or(false))
      rewriter.replaceOp(size, loop.getStep());
  }
}

static void peel(RewriterBase &rewriter, ArrayRef<LoopLikeOpInterface> loops) {
  for (LoopLikeOpInterface each : llvm::reverse(loops)) {
    auto loop = cast<scf::ForOp>(each.getOperation());
    Value end = loop.getUpperBound();
    scf::ForOp remainder;
    // Fails where there is no remainder.
    if (succeeded(scf::peelForLoopAndSimplifyBounds(rewriter, loop, remainder)))
      fillTiles(rewriter, loop, end);
  }
}

/// Adds `part` to `total`, and gives that sum and what its rounding lost.
static void emitCompensatedAdd(OpBuilder &builder, Location loc, Value total,
                               Value part) {
  ImplicitLocOpBuilder b(loc, builder);
  auto constant = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getFloatAttr(part.getType(), value));
  };
  Value sum = arith::AddFOp::create(b, total, part);
  Value lost =
      arith::SubFOp::create(b, part, arith::SubFOp::create(b, sum, total));
  // Otherwise an infinite sum would become NaN.
  Value isFinite =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                            math::AbsFOp::create(b, lost), constant(INFINITY));
  lost = arith::SelectOp::create(b, isFinite, lost, constant(0));
  linalg::YieldOp::create(b, ValueRange{sum, lost});
}

/// The schedule of an elementwise op on the result of `sum`.
static ScheduleAttr scheduleLikeResult(LinalgOp sum) {
  ScheduleAttr schedule = getSchedule(sum);
  MLIRContext *context = sum.getContext();
  SmallVector<int64_t> vector;
  if (!schedule.getVector().empty())
    vector = applyPermutationMap(
        sum.getMatchingIndexingMap(sum.getDpsInitOperand(0)),
        schedule.getVector());
  if (vector.empty())
    return ScheduleAttr::get(context, schedule.getFrom(), {}, {});
  if (vector.back() > 1)
    std::fill(vector.begin(), vector.end() - 1, 1);
  return ScheduleAttr::get(context, schedule.getFrom(),
                           LevelAttr::get(context, Tiling::Loops, vector),
                           vector);
}

/// Kahan's summation of the tiles that `sum` takes in `loops`. Each starts from
/// what the total has lost so far, and is then added to it.
static void compensate(RewriterBase &rewriter, LinalgOp sum,
                       ArrayRef<LoopLikeOpInterface> loops) {
  auto nest = llvm::map_to_vector(
      loops, [](Operation *loop) { return cast<scf::ForOp>(loop); });
  Location loc = sum.getLoc();
  OpOperand &init = *sum.getDpsInitOperand(0);
  Value total = init.get();
  auto type = cast<RankedTensorType>(total.getType());
  ScheduleAttr schedule = scheduleLikeResult(sum);

  rewriter.setInsertionPoint(nest.front());
  Value empty = tensor::EmptyOp::create(
      rewriter, loc,
      tensor::getMixedSizes(rewriter, loc, nest.front().getInitArgs()[0]),
      type.getElementType());
  // With +0 this fill would be merged with the total's, and then copied.
  Value zero = arith::ConstantOp::create(
      rewriter, loc, rewriter.getFloatAttr(type.getElementType(), -0.0));
  auto start = linalg::FillOp::create(rewriter, loc, zero, empty);
  start->setAttr(kScheduleAttr, schedule);

  auto addTile = [&](OpBuilder &, Location, ArrayRef<BlockArgument> lost) {
    init.set(lost.front());
    OpBuilder after(sum->getNextNode());
    Value part = sum->getResult(0);
    auto add = linalg::GenericOp::create(
        after, loc, TypeRange{type, type}, ValueRange(),
        ValueRange{total, part},
        SmallVector<AffineMap>(2, after.getMultiDimIdentityMap(type.getRank())),
        SmallVector<utils::IteratorType>(type.getRank(),
                                         utils::IteratorType::parallel),
        [](OpBuilder &nested, Location at, ValueRange values) {
          emitCompensatedAdd(nested, at, values[0], values[1]);
        });
    add->setAttr(kScheduleAttr, schedule);
    part.replaceAllUsesExcept(add.getResult(0), add);
    return SmallVector<Value>{add.getResult(1)};
  };
  replaceLoopNestWithNewYields(rewriter, nest, start.getResult(0), addTile,
                               /*replaceIterOperandsUsesInLoop=*/false);
}

static LogicalResult tileAndFuse(RewriterBase &rewriter, TilingInterface op,
                                 Tiling tiling, int64_t level,
                                 scf::SCFTilingOptions tilingOptions) {
  if (tiling == Tiling::Tasks)
    tilingOptions.setLoopType(scf::SCFTilingOptions::LoopType::ForallOp);
  scf::SCFTileAndFuseOptions options;
  options.setTilingOptions(tilingOptions);
  options.setFusionControlFn(
      [level](tensor::ExtractSliceOp, OpResult producer, bool isDestination)
          -> std::optional<scf::SCFTileAndFuseOptions::ControlFnResult> {
        ScheduleAttr schedule = getSchedule(producer.getOwner());
        if (isDestination || !schedule || schedule.getFrom() <= level)
          return std::nullopt;
        return scf::SCFTileAndFuseOptions::ControlFnResult{};
      });
  auto tiled = scf::tileConsumerAndFuseProducersUsingSCF(rewriter, op, options);
  if (failed(tiled))
    return failure();
  rewriter.replaceOp(op,
                     llvm::map_to_vector(op->getResults(), [&](Value result) {
                       return tiled->replacements.at(result);
                     }));
  if (tiling == Tiling::Peeled || tiling == Tiling::Tail)
    peel(rewriter, tiled->loops);
  if (tiling == Tiling::Compensated)
    compensate(rewriter, cast<LinalgOp>(tiled->tiledAndFusedOps.front()),
               tiled->loops);
  return success();
}

/// Keeps one partial result per lane in the loop, and combines them after it.
static LogicalResult tilePartially(RewriterBase &rewriter, LinalgOp op,
                                   ArrayRef<int64_t> sizes,
                                   scf::SCFTilingOptions options) {
  SmallVector<unsigned> tiledLoops;
  for (auto [loop, size] : llvm::enumerate(sizes))
    if (size != 0)
      tiledLoops.push_back(loop);
  options.setReductionDims(tiledLoops)
      .setReductionTilingStrategy(
          ReductionTilingStrategy::PartialReductionOuterReduction);
  auto tiled = scf::tileUsingSCF(rewriter, cast<TilingInterface>(*op), options);
  if (failed(tiled))
    return failure();

  ScheduleAttr schedule = getSchedule(op);
  // Unlike its other tilings, upstream leaves `linalg.index` within the tile.
  SmallVector<OpFoldResult> offsets(sizes.size());
  for (auto [position, loop] : llvm::zip_equal(tiledLoops, tiled->loops))
    offsets[position] = *loop.getSingleInductionVar();
  for (Operation *step : tiled->tiledOps) {
    step->setAttr(kScheduleAttr, schedule);
    linalg::offsetIndices(rewriter, cast<LinalgOp>(step), offsets);
  }
  SmallVector<Operation *> around = tiled->mergeOps;
  for (Value start : tiled->initialValues)
    around.push_back(start.getDefiningOp());
  for (Operation *other : around) {
    SmallVector<int64_t> vector = cast<LinalgOp>(other).getStaticLoopRanges();
    llvm::replace(vector, ShapedType::kDynamic, int64_t{1});
    other->setAttr(
        kScheduleAttr,
        ScheduleAttr::get(op.getContext(), schedule.getFrom(), {}, vector));
  }
  rewriter.replaceOp(op, tiled->replacements);
  peel(rewriter, tiled->loops);
  return success();
}

/// Applies the op's first level. Returns whether that changed any loop.
static FailureOr<bool> applyLevel(RewriterBase &rewriter, TilingInterface op) {
  ScheduleAttr schedule = getSchedule(op);
  LevelAttr level = schedule.getLevels().front();
  if (level.getTiling() == Tiling::Compensated && !isFloatSum(op))
    return op.emitOpError("does not sum floats along the loops of ") << level;
  op->setAttr(kScheduleAttr,
              ScheduleAttr::get(op.getContext(), schedule.getFrom() + 1,
                                schedule.getLevels().drop_front(),
                                schedule.getVector()));
  bool pads = level.getTiling() == Tiling::Padded;
  SmallVector<int64_t> sizes =
      pads ? llvm::to_vector(level.getSizes()) : getUsefulSizes(op, level);
  if (llvm::all_of(sizes, [](int64_t size) { return size == 0; }))
    return false;

  rewriter.setInsertionPoint(op);
  if (pads) {
    if (failed(padTile(rewriter, op, sizes, schedule.getFrom() + 1)))
      return op.emitOpError("cannot be extended to ") << level;
    return true;
  }
  scf::SCFTilingOptions options;
  options.setTileSizes(getAsIndexOpFoldResult(op.getContext(), sizes));
  auto structured = dyn_cast<LinalgOp>(*op);
  if (failed(level.getTiling() == Tiling::Partial
                 ? (structured
                        ? tilePartially(rewriter, structured, sizes, options)
                        : failure())
                 : tileAndFuse(rewriter, op, level.getTiling(),
                               schedule.getFrom(), options)))
    return op.emitOpError("cannot be tiled by ") << level;
  return true;
}

/// Consumers go first, while their producers still show the old level. But
/// padding goes last and forwards, so that each op finds its operands padded.
static SmallVector<TilingInterface>
sortForLevel(ArrayRef<TilingInterface> ops) {
  SmallVector<TilingInterface> tiled, padded;
  for (TilingInterface op : ops) {
    Tiling next = getSchedule(op).getLevels().front().getTiling();
    (next == Tiling::Padded ? padded : tiled).push_back(op);
  }
  std::reverse(tiled.begin(), tiled.end());
  tiled.append(padded);
  return tiled;
}

static bool isMultiple(OpFoldResult index, int64_t divisor) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant % divisor == 0;
  auto value = cast<Value>(index);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>()) {
    // Scales each operand that is a multiple, so that the expression shows it.
    AffineMap map = apply.getAffineMap();
    SmallVector<AffineExpr> operands;
    for (auto [position, operand] : llvm::enumerate(apply.getMapOperands()))
      operands.push_back(getAffineDimExpr(position, map.getContext()) *
                         (isMultiple(operand, divisor) ? divisor : 1));
    AffineExpr expr = map.getResult(0).replaceDimsAndSymbols(
        ArrayRef(operands).take_front(map.getNumDims()),
        ArrayRef(operands).drop_front(map.getNumDims()));
    return simplifyAffineExpr(expr, operands.size(), 0).isMultipleOf(divisor);
  }
  auto loop =
      dyn_cast<LoopLikeOpInterface>(value.getParentBlock()->getParentOp());
  if (!loop || !isa<BlockArgument>(value))
    return false;
  unsigned position = cast<BlockArgument>(value).getArgNumber();
  return isMultiple((*loop.getLoopLowerBounds())[position], divisor) &&
         isMultiple((*loop.getLoopSteps())[position], divisor);
}

/// If `operand` is a slice of an unpacked matrix that lies within one panel,
/// reads it from that panel instead.
static void readFromPanel(RewriterBase &rewriter, OpOperand &operand) {
  auto type = dyn_cast<RankedTensorType>(operand.get().getType());
  Value source = operand.get();
  SmallVector<tensor::ExtractSliceOp> slices;
  while (auto slice = source.getDefiningOp<tensor::ExtractSliceOp>()) {
    if (!slice.hasUnitStride() || slice.getDroppedDims().any())
      return;
    slices.push_back(slice);
    source = slice.getSource();
  }
  auto unpack = source.getDefiningOp<linalg::UnPackOp>();
  if (!unpack || unpack.getInnerDimsPos() != ArrayRef(type.getRank() - 1) ||
      !unpack.getInnerTiles().empty())
    return;
  int64_t width = unpack.getStaticInnerTiles().front();
  FailureOr<int64_t> columns = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, {operand.get(), type.getRank() - 1}, nullptr,
      /*closedUB=*/true);
  if (failed(columns) || *columns > width ||
      !llvm::all_of(slices, [&](tensor::ExtractSliceOp slice) {
        return isMultiple(slice.getMixedOffsets().back(), width);
      }))
    return;

  rewriter.setInsertionPoint(operand.getOwner());
  Location loc = unpack.getLoc();
  AffineExpr a, b;
  bindDims(rewriter.getContext(), a, b);
  OpFoldResult zero = rewriter.getIndexAttr(0), one = rewriter.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets(type.getRank(), zero);
  for (tensor::ExtractSliceOp slice : slices)
    for (auto [total, offset] : llvm::zip(offsets, slice.getMixedOffsets()))
      total = affine::makeComposedFoldedAffineApply(rewriter, loc, a + b,
                                                    {total, offset});
  offsets.back() = affine::makeComposedFoldedAffineApply(
      rewriter, loc, a.floorDiv(width), {offsets.back()});
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(rewriter, loc, operand.get());
  OpFoldResult numColumns = std::exchange(sizes.back(), one);
  if (ArrayRef<int64_t> order = unpack.getOuterDimsPerm(); !order.empty()) {
    applyPermutationToVector(offsets, order);
    applyPermutationToVector(sizes, order);
  }
  offsets.push_back(zero);
  sizes.push_back(numColumns);
  operand.set(tensor::ExtractSliceOp::create(
      rewriter, loc, type, unpack.getSource(), offsets, sizes,
      SmallVector<OpFoldResult>(sizes.size(), one)));
}

namespace {
struct TileAndFuse : fuse::impl::TileAndFuseBase<TileAndFuse> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet patterns(context);
    populateSimplifications(patterns);
    tensor::populateFoldTensorEmptyPatterns(patterns);
    simplifications = std::move(patterns);
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    IRRewriter rewriter(&getContext());
    for (SmallVector<TilingInterface> ops; !(ops = findOutermost()).empty();) {
      bool changed = false;
      for (TilingInterface op : sortForLevel(ops)) {
        FailureOr<bool> tiled = applyLevel(rewriter, op);
        if (failed(tiled))
          return signalPassFailure();
        changed |= *tiled;
      }
      if (changed)
        simplify(function, simplifications);
    }

    bool unpacks = false;
    function.walk([&](linalg::UnPackOp) { unpacks = true; });
    if (!unpacks)
      return;
    function.walk([&](LinalgOp op) {
      for (OpOperand *input : op.getDpsInputOperands())
        readFromPanel(rewriter, *input);
      if (auto generic = dyn_cast<linalg::GenericOp>(*op))
        skipZeroSteps(rewriter, generic);
    });
    simplify(function, simplifications);
    function.walk([&](linalg::UnPackOp unpack) {
      unpack.emitOpError("is read in tiles that span several panels: tile its "
                         "last dimension by the width of a panel");
      signalPassFailure();
    });
    function.walk([&](SparsePanelsOp sparse) {
      sparse.emitOpError("must be read by dot products, each of which takes "
                         "all the steps of one panel");
      signalPassFailure();
    });
  }

private:
  /// The ops whose next level is the outermost that is left.
  SmallVector<TilingInterface> findOutermost() {
    SmallVector<TilingInterface> ops;
    getOperation().walk([&](TilingInterface op) {
      ScheduleAttr schedule = getSchedule(op);
      if (!schedule || schedule.getLevels().empty())
        return;
      if (!ops.empty() && schedule.getFrom() < getSchedule(ops[0]).getFrom())
        ops.clear();
      if (ops.empty() || schedule.getFrom() == getSchedule(ops[0]).getFrom())
        ops.push_back(op);
    });
    return ops;
  }

  FrozenRewritePatternSet simplifications;
};
} // namespace
