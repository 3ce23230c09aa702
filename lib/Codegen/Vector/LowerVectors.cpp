// Lowers the vector ops that LLVM has no counterpart for, with upstream's
// patterns.

#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERVECTORS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// How many one-dimensional vector ops `op` stands for.
static int64_t countRows(Operation &op) {
  auto transfer = dyn_cast<VectorTransferOpInterface>(op);
  VectorType type = transfer ? transfer.getVectorType()
                    : op.getNumResults() == 1
                        ? dyn_cast<VectorType>(op.getResult(0).getType())
                        : nullptr;
  if (!type)
    return 0;
  return type.getRank() < 2 ? 1 : llvm::product_of(type.getShape().drop_back());
}

/// Unrolls short innermost loops, so that the tile or row that they walk can
/// stay in registers, and the processor can overlap one row with the next.
static void unrollShortLoops(func::FuncOp function) {
  constexpr int64_t kMaxOps = 64;
  function.walk([](scf::ForOp loop) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    int64_t vectorOps = 0;
    for (Operation &op : loop.getOps())
      vectorOps += countRows(op);
    // The taps of a small window share their masks once they are unrolled.
    bool walksTaps = trips && trips->ule(3) && vectorOps <= 4 * kMaxOps &&
                     !loop.getOps<vector::ShuffleOp>().empty();
    if (trips && vectorOps > 0 &&
        (walksTaps || trips->ule(kMaxOps / vectorOps)) &&
        llvm::none_of(loop.getOps(), [](Operation &op) {
          return op.getNumRegions() > 0 ||
                 isa<math::ExpOp, math::ErfOp, math::TanhOp>(op);
        }))
      (void)loopUnrollFull(loop);
  });
}

/// Transposes 8x8 elements in three rounds of two-input shuffles, each of which
/// is one instruction. Upstream's portable lowerings go element by element.
static LogicalResult transposeByShuffles(vector::TransposeOp op,
                                         PatternRewriter &rewriter) {
  constexpr int64_t kSide = 8;
  if (op.getType().getShape() != ArrayRef{kSide, kSide} ||
      op.getPermutation()[0] != 1)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> rows;
  for (int64_t row : llvm::seq(kSide))
    rows.push_back(vector::ExtractOp::create(b, op.getVector(), row));
  auto mix = [&](int64_t distance, ArrayRef<int64_t> low,
                 ArrayRef<int64_t> high) {
    for (int64_t row : llvm::seq(kSide)) {
      if (row & distance)
        continue;
      Value first = rows[row], second = rows[row + distance];
      rows[row] = vector::ShuffleOp::create(b, first, second, low);
      rows[row + distance] = vector::ShuffleOp::create(b, first, second, high);
    }
  };
  mix(1, {0, 8, 1, 9, 4, 12, 5, 13}, {2, 10, 3, 11, 6, 14, 7, 15});
  mix(2, {0, 1, 8, 9, 4, 5, 12, 13}, {2, 3, 10, 11, 6, 7, 14, 15});
  mix(4, {0, 1, 2, 3, 8, 9, 10, 11}, {4, 5, 6, 7, 12, 13, 14, 15});
  Value result = ub::PoisonOp::create(b, op.getType());
  constexpr std::array<int64_t, kSide> kPositions{0, 2, 1, 3, 4, 6, 5, 7};
  for (auto [row, position] : llvm::zip(rows, kPositions))
    result = vector::InsertOp::create(b, row, result, position);
  rewriter.replaceOp(op, result);
  return success();
}

/// The sum of each of `rows`, in the first lanes of one vector. Each round adds
/// the even parts of two vectors to their odd parts. The first two stay within
/// 128 bits, where shuffles are cheapest.
static Value sumEachRow(ImplicitLocOpBuilder &b, SmallVector<Value> rows) {
  constexpr int64_t kSegment = 4;
  int64_t lanes = cast<VectorType>(rows.front().getType()).getNumElements();
  for (int64_t summed = 1; summed < lanes; summed *= 2) {
    int64_t part = summed < kSegment ? 1 : kSegment;
    int64_t span = summed < kSegment ? std::min(kSegment, lanes) : lanes;
    SmallVector<int64_t> even, odd;
    for (int64_t lane : llvm::seq(lanes)) {
      int64_t place = lane % (span / 2), source = lane % span / (span / 2);
      even.push_back(source * lanes + lane / span * span +
                     place / part * 2 * part + place % part);
      odd.push_back(even.back() + part);
    }
    if (rows.size() == 1)
      rows.push_back(rows.front());
    for (size_t i : llvm::seq(rows.size() / 2)) {
      Value first = rows[2 * i], second = rows[2 * i + 1];
      Value evens = vector::ShuffleOp::create(b, first, second, even);
      rows[i] = arith::AddFOp::create(
          b, evens, vector::ShuffleOp::create(b, first, second, odd));
    }
    rows.truncate(rows.size() / 2);
  }
  return rows.front();
}

/// Sums several rows of floats at once. Upstream takes each by itself, with
/// twice the shuffles, and then inserts the sums lane by lane.
static LogicalResult sumRowsTogether(vector::MultiDimReductionOp op,
                                     PatternRewriter &rewriter) {
  VectorType type = op.getSourceVectorType();
  int64_t rank = type.getRank();
  if (op.isMasked() || op.getKind() != vector::CombiningKind::ADD ||
      !isa<FloatType>(type.getElementType()) || rank < 2 || rank > 3 ||
      op.getReductionDims() != ArrayRef(rank - 1))
    return failure();
  int64_t count = type.getDimSize(rank - 2), lanes = type.getShape().back();
  if (count == 1 || count > lanes || !llvm::isPowerOf2_64(count) ||
      !llvm::isPowerOf2_64(lanes))
    return failure();

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto sumMatrix = [&](Value matrix) -> Value {
    auto rows = llvm::map_to_vector<6>(llvm::seq(count), [&](int64_t row) {
      return Value(vector::ExtractOp::create(b, matrix, row));
    });
    return vector::ExtractStridedSliceOp::create(
        b, sumEachRow(b, rows), ArrayRef<int64_t>{0}, ArrayRef(count),
        ArrayRef<int64_t>{1});
  };
  Value sums = rank == 2 ? sumMatrix(op.getSource())
                         : ub::PoisonOp::create(b, op.getType());
  for (int64_t outer : llvm::seq(rank == 2 ? 0 : type.getDimSize(0)))
    sums = vector::InsertOp::create(
        b, sumMatrix(vector::ExtractOp::create(b, op.getSource(), outer)), sums,
        outer);
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, op.getAcc(), sums);
  return success();
}

/// Whether `map` walks two dimensions of memory, the inner one first.
static bool isTransposed(AffineMap map) {
  return map.getNumResults() == 2 && map.isProjectedPermutation() &&
         map.getDimPosition(0) > map.getDimPosition(1);
}

/// Upstream separates a transposition only if no dimension lies between its
/// two, as the heads do between attention's queries and their depth.
static LogicalResult readThenTranspose(vector::TransferReadOp op,
                                       PatternRewriter &rewriter) {
  if (!isTransposed(op.getPermutationMap()) || op.getMask() ||
      op.hasOutOfBoundsDim())
    return failure();
  VectorType type = op.getVectorType();
  Value rows = vector::TransferReadOp::create(
      rewriter, op.getLoc(),
      VectorType::get({type.getDimSize(1), type.getDimSize(0)},
                      type.getElementType()),
      op.getBase(), op.getIndices(), op.getPermutationMap().getSubMap({1, 0}),
      op.getPadding(), /*mask=*/nullptr, op.getInBounds());
  rewriter.replaceOpWithNewOp<vector::TransposeOp>(op, rows,
                                                   ArrayRef<int64_t>{1, 0});
  return success();
}

/// The indices of each lane of a transfer that is one run of elements with
/// gaps between them, or else none.
static SmallVector<SmallVector<Value>>
getStridedLanes(OpBuilder &builder, VectorTransferOpInterface op) {
  auto memory = dyn_cast<MemRefType>(op.getShapedType());
  if (!memory || op.getVectorType().getRank() != 1 || op.getMask() ||
      op.hasOutOfBoundsDim())
    return {};
  auto dim = dyn_cast<AffineDimExpr>(op.getPermutationMap().getResult(0));
  if (!dim || (op.getPermutationMap().isMinorIdentity() &&
               memory.isLastDimUnitStride()))
    return {};
  SmallVector<SmallVector<Value>> lanes;
  for (int64_t lane : llvm::seq(op.getVectorType().getNumElements())) {
    Value &index = lanes.emplace_back(op.getIndices())[dim.getPosition()];
    index = builder.createOrFold<arith::AddIOp>(
        op.getLoc(), index,
        arith::ConstantIndexOp::create(builder, op.getLoc(), lane));
  }
  return lanes;
}

/// Upstream makes a loop over the lanes, which takes the vector through memory
/// for each one.
static LogicalResult readByLanes(vector::TransferReadOp op,
                                 PatternRewriter &rewriter) {
  SmallVector<Value> elements;
  for (ValueRange indices : getStridedLanes(rewriter, op))
    elements.push_back(
        memref::LoadOp::create(rewriter, op.getLoc(), op.getBase(), indices));
  if (elements.empty())
    return failure();
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, op.getType(),
                                                      elements);
  return success();
}

/// Upstream reads a broadcast element only from memory that has no gaps.
static LogicalResult readOneElement(vector::TransferReadOp op,
                                    PatternRewriter &rewriter) {
  auto memory = dyn_cast<MemRefType>(op.getShapedType());
  if (!memory || memory.isLastDimUnitStride() ||
      op.getVectorType().getRank() != 0 || op.getMask())
    return failure();
  rewriter.replaceOpWithNewOp<vector::BroadcastOp>(
      op, op.getType(),
      memref::LoadOp::create(rewriter, op.getLoc(), op.getBase(),
                             op.getIndices()));
  return success();
}

static LogicalResult writeByLanes(vector::TransferWriteOp op,
                                  PatternRewriter &rewriter) {
  SmallVector<SmallVector<Value>> lanes = getStridedLanes(rewriter, op);
  if (lanes.empty())
    return failure();
  for (auto [lane, indices] : llvm::enumerate(lanes))
    memref::StoreOp::create(
        rewriter, op.getLoc(),
        vector::ExtractOp::create(rewriter, op.getLoc(), op.getVector(),
                                  static_cast<int64_t>(lane)),
        op.getBase(), indices);
  rewriter.eraseOp(op);
  return success();
}

/// LLVM takes the lanes one by one for a maximum that keeps NaN and orders
/// zeros. One that does neither is a tree of shuffles, and NaN is tested apart.
static LogicalResult reduceBesideNaN(vector::ReductionOp op,
                                     PatternRewriter &rewriter) {
  using Kind = vector::CombiningKind;
  if (op.isMasked() ||
      (op.getKind() != Kind::MAXIMUMF && op.getKind() != Kind::MINIMUMF))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value lanes = op.getVector();
  Value extreme = vector::ReductionOp::create(
      b, op.getKind() == Kind::MAXIMUMF ? Kind::MAXNUMF : Kind::MINNUMF, lanes,
      arith::FastMathFlags::nnan | arith::FastMathFlags::nsz);
  Value hasNaN = vector::ReductionOp::create(
      b, Kind::OR,
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, lanes, lanes));
  Value nan = arith::ConstantOp::create(b, b.getFloatAttr(op.getType(), NAN));
  extreme = arith::SelectOp::create(b, hasNaN, nan, extreme);
  if (op.getAcc())
    extreme = vector::makeArithReduction(b, b.getLoc(), op.getKind(), extreme,
                                         op.getAcc());
  rewriter.replaceOp(op, extreme);
  return success();
}

/// LLVM also takes the lanes one by one for a maximum that skips NaN. This
/// halves the vector instead.
static LogicalResult reduceByHalves(vector::ReductionOp op,
                                    PatternRewriter &rewriter) {
  using Kind = vector::CombiningKind;
  int64_t lanes = op.getSourceVectorType().getNumElements();
  if (op.isMasked() ||
      (op.getKind() != Kind::MAXNUMF && op.getKind() != Kind::MINNUMF) ||
      bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::nnan) ||
      lanes < 2 || lanes % 2 != 0)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto getHalf = [&](int64_t first) {
    return vector::ExtractStridedSliceOp::create(
        b, op.getVector(), ArrayRef(first), ArrayRef<int64_t>{lanes / 2},
        ArrayRef<int64_t>{1});
  };
  Value low = getHalf(0), high = getHalf(lanes / 2);
  rewriter.replaceOpWithNewOp<vector::ReductionOp>(
      op, op.getKind(),
      vector::makeArithReduction(b, b.getLoc(), op.getKind(), low, high),
      op.getAcc());
  return success();
}

/// Upstream lowers a load as if no stride were negative. In a view that steps
/// backwards, this moves the indices to the offset of a view of one element.
static void loadFromOffset(memref::LoadOp load) {
  bool stepsBack = false;
  for (Value memref = load.getMemref();
       auto view = memref.getDefiningOp<ViewLikeOpInterface>();
       memref = view.getViewSource())
    if (auto slice = dyn_cast<memref::SubViewOp>(*view))
      stepsBack |= llvm::any_of(slice.getStaticStrides(),
                                [](int64_t step) { return step < 0; });
  if (!stepsBack)
    return;
  ImplicitLocOpBuilder b(load.getLoc(), load);
  SmallVector<OpFoldResult> ones(load.getIndices().size(), b.getIndexAttr(1));
  load.setMemRef(memref::SubViewOp::create(
      b, load.getMemref(),
      SmallVector<OpFoldResult>(load.getIndices().begin(),
                                load.getIndices().end()),
      ones, ones));
  load.getIndicesMutable().assign(
      SmallVector<Value>(ones.size(), arith::ConstantIndexOp::create(b, 0)));
}

namespace {
struct LowerVectors : fuse::impl::LowerVectorsBase<LowerVectors> {
  LogicalResult initialize(MLIRContext *context) override {
    auto addStep = [&](function_ref<void(RewritePatternSet &)> populate) {
      RewritePatternSet patterns(context);
      populate(patterns);
      steps.emplace_back(std::move(patterns));
    };
    addStep([](RewritePatternSet &patterns) {
      populateSimplifications(patterns);
      vector::populateCastAwayVectorLeadingOneDimPatterns(patterns);
      vector::populateVectorMultiReductionLoweringPatterns(
          patterns, vector::VectorMultiReductionLowering::InnerReduction);
      patterns.add(sumRowsTogether, /*benefit=*/2);
    });
    addStep([](RewritePatternSet &patterns) {
      vector::populateVectorTransferPermutationMapLoweringPatterns(patterns);
      patterns.add(readThenTranspose);
      patterns.add(readByLanes, /*benefit=*/2).add(writeByLanes, /*benefit=*/2);
    });
    addStep([](RewritePatternSet &patterns) {
      populateVectorToSCFConversionPatterns(
          patterns, VectorTransferToSCFOptions().enableFullUnroll());
      patterns.add(transposeByShuffles)
          .add(reduceBesideNaN)
          .add(reduceByHalves)
          .add(readOneElement);
      populateSimplifications(patterns);
    });
    return success();
  }

  void runOnOperation() override {
    if (fexec::isEntry(getOperation()))
      return;
    unrollShortLoops(getOperation());
    for (const FrozenRewritePatternSet &step : steps)
      (void)applyPatternsGreedily(getOperation(), step);
    getOperation().walk(loadFromOffset);
  }

private:
  SmallVector<FrozenRewritePatternSet> steps;
};
} // namespace
