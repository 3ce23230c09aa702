// The innermost loop of a matrix product: a row of the right factor is loaded
// once, and each element of the left is broadcast and multiplied onto it.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Simplify.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_LOWERCONTRACTIONS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

constexpr uint64_t kUnrollFactor = 4;
/// How many register tiles share the prefetching of one panel, at most.
constexpr int64_t kTilesPerPrefetch = 16;

/// Whether the product adds one column times one row to a tile.
static bool isOuterProduct(vector::ContractionOp op) {
  auto sums = dyn_cast<VectorType>(op.getAccType());
  if (!sums || sums.getRank() < 2 || op.isMasked() ||
      op.getKind() != vector::CombiningKind::ADD ||
      op.getLhsType().getElementType() != sums.getElementType())
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned row = maps[2].getDimPosition(sums.getRank() - 2);
  unsigned column = maps[2].getDimPosition(sums.getRank() - 1);
  SmallVector<int64_t> extents;
  op.getIterationBounds(extents);
  return maps[0].isFunctionOfDim(row) && !maps[0].isFunctionOfDim(column) &&
         maps[1].isFunctionOfDim(column) && !maps[1].isFunctionOfDim(row) &&
         llvm::product_of(extents) == extents[row] * extents[column];
}

/// Whether memory is still what `read` saw when `user` runs.
static bool isStillCurrent(vector::TransferReadOp read, Operation *user) {
  if (read->getBlock() != user->getBlock() || read.getMask() ||
      read.hasOutOfBoundsDim())
    return false;
  for (Operation *op = read; op != user; op = op->getNextNode())
    if (!isMemoryEffectFree(op) &&
        !isa<vector::TransferReadOp, memref::LoadOp>(op))
      return false;
  return true;
}

/// One row's element of the left factor. Loading it next to its use lets it be
/// broadcast straight from memory, with no register to hold it meanwhile.
static Value getLhsElement(ImplicitLocOpBuilder &b, vector::ContractionOp op,
                           int64_t row) {
  SmallVector<int64_t> position;
  for (int64_t size : op.getLhsType().getShape())
    position.push_back(size == 1 ? 0 : row);
  auto read = op.getLhs().getDefiningOp<vector::TransferReadOp>();
  if (!read || !isa<MemRefType>(read.getShapedType()) ||
      !isStillCurrent(read, op))
    return vector::ExtractOp::create(b, op.getLhs(), position);
  SmallVector<Value> indices = read.getIndices();
  for (auto [result, offset] :
       llvm::zip(read.getPermutationMap().getResults(), position))
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      indices[dim.getPosition()] = b.createOrFold<arith::AddIOp>(
          indices[dim.getPosition()],
          arith::ConstantIndexOp::create(b, offset));
  return memref::LoadOp::create(b, read.getBase(), indices);
}

static Value emitMultiplyAdds(ImplicitLocOpBuilder &b,
                              vector::ContractionOp op) {
  auto tile = cast<VectorType>(op.getAccType());
  auto rowType = VectorType::get(tile.getShape().back(), tile.getElementType());
  Value rhs = b.createOrFold<vector::ShapeCastOp>(rowType, op.getRhs());
  Value sums = op.getAcc();
  SmallVector<int64_t> position(tile.getRank() - 1, 0);
  for (int64_t row : llvm::seq(tile.getDimSize(tile.getRank() - 2))) {
    position.back() = row;
    Value lhs =
        vector::BroadcastOp::create(b, rowType, getLhsElement(b, op, row));
    Value sum = vector::ExtractOp::create(b, op.getAcc(), position);
    if (isa<FloatType>(tile.getElementType()))
      sum = vector::FMAOp::create(b, lhs, rhs, sum);
    else
      sum = arith::AddIOp::create(b, arith::MulIOp::create(b, lhs, rhs), sum);
    sums = vector::InsertOp::create(b, sum, sums, position);
  }
  return sums;
}

/// Each tile on the way down a block of rows fetches its share of the next
/// panel, so that the traffic spreads over the time that this one takes.
static void prefetchNextPanel(ImplicitLocOpBuilder &b, vector::ContractionOp op,
                              scf::ForOp depthLoop) {
  auto read = op.getRhs().getDefiningOp<vector::TransferReadOp>();
  auto weights = read ? dyn_cast<BlockArgument>(read.getBase()) : nullptr;
  auto rowLoop = dyn_cast<scf::ForOp>(depthLoop->getParentOp());
  // A deep product has a loop over blocks of its sums in between, and a
  // convolution has loops over its taps.
  while (rowLoop && rowLoop.getNumResults() > 0)
    rowLoop = dyn_cast<scf::ForOp>(rowLoop->getParentOp());
  int64_t height = op.getLhsType().getNumElements();
  if (!weights || !rowLoop ||
      getConstantIntValue(rowLoop.getStep()) != height ||
      !op->getParentOfType<func::FuncOp>().getArgAttr(weights.getArgNumber(),
                                                      kPackedAttr))
    return;

  auto constant = [&](int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto multiplyAdd = [&](Value index, int64_t factor, Value addend) {
    return b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(index, constant(factor)), addend);
  };
  // The last dimensions are [panel, depth..., width].
  ArrayRef<int64_t> shape = read.getShapedType().getShape();
  SmallVector<Value> indices = read.getIndices();
  size_t first = indices.size() - 2;
  while (first > 0 && !rowLoop.isDefinedOutsideOfLoop(indices[first - 1]))
    --first;
  // Fewer tiles take larger shares.
  int64_t tiles = kTilesPerPrefetch;
  if (std::optional<APInt> trips = rowLoop.getStaticTripCount())
    tiles = std::clamp<int64_t>(llvm::bit_floor(trips->getZExtValue()),
                                kUnrollFactor, tiles);
  Value step = arith::MinUIOp::create(
      b,
      arith::DivUIOp::create(b, rowLoop.getInductionVar(), rowLoop.getStep()),
      constant(tiles - 1));
  for (size_t dim : llvm::seq(first, indices.size() - 1))
    step =
        multiplyAdd(step, shape[dim], std::exchange(indices[dim], constant(0)));
  indices[first] = constant(shape[first]);
  indices.back() = arith::MulIOp::create(
      b, step, constant(llvm::divideCeilSigned(shape.back(), tiles)));
  memref::PrefetchOp::create(b, weights, indices, /*isWrite=*/false,
                             /*localityHint=*/2,
                             /*isDataCache=*/true);
}

/// Unrolls by a fixed factor, with one prefetch for each trip.
static void unroll(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (trips && trips->ule(kUnrollFactor))
    return;
  SmallVector<Operation *> repeated;
  (void)loopUnrollByFactor(loop, kUnrollFactor,
                           [&](unsigned copy, Operation *op, OpBuilder) {
                             if (copy > 0 && isa<memref::PrefetchOp>(op))
                               repeated.push_back(op);
                           });
  for (Operation *op : repeated)
    op->erase();
}

namespace {
struct LowerContractions
    : fuse::impl::LowerContractionsBase<LowerContractions> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isKernel(function))
      return;
    RewritePatternSet patterns(&getContext());
    memref::populateFoldMemRefAliasOpPatterns(patterns);
    (void)applyPatternsGreedily(function, std::move(patterns));

    SetVector<scf::ForOp> depthLoops;
    function.walk([&](vector::ContractionOp op) {
      if (!isOuterProduct(op))
        return;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      Value sums = emitMultiplyAdds(b, op);
      auto carried = dyn_cast<BlockArgument>(op.getAcc());
      if (auto loop =
              carried ? dyn_cast<scf::ForOp>(op->getParentOp()) : nullptr) {
        prefetchNextPanel(b, op, loop);
        // The short tiles at the end of a block are not worth the code.
        if (op.getLhsType().getNumElements() > 2)
          depthLoops.insert(loop);
      }
      op.replaceAllUsesWith(sums);
      op.erase();
    });
    llvm::for_each(depthLoops, unroll);
  }
};
} // namespace
