// Tiles walk down the rows through one block of weights: a panel, or part of
// its depth. Each fetches a share of the block that follows in memory, so that
// the traffic spreads over the time that this one takes. Weights that are read
// about as fast as they arrive are instead requested at a fixed distance.

#include "PrefetchWeights.h"

#include "../Simplify.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fuse;

/// The loop in which tiles of `height` walk down the rows.
static scf::ForOp findRowLoop(scf::ForOp depthLoop, int64_t height) {
  auto loop = dyn_cast<scf::ForOp>(depthLoop->getParentOp());
  // A deep product has a loop over blocks of its sums in between, and a
  // convolution has loops over its taps.
  while (loop && loop.getNumResults() > 0)
    loop = dyn_cast<scf::ForOp>(loop->getParentOp());
  return loop && getConstantIntValue(loop.getStep()) == height ? loop : nullptr;
}

/// Whether `index` is computed from a block argument that `isSource`.
static bool derivesFrom(Value index, function_ref<bool(Value)> isSource) {
  Operation *op = index.getDefiningOp();
  if (!op)
    return isSource(index);
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return derivesFrom(operand, isSource);
  });
}

namespace {
/// What one pass down the rows reads of weights [..., panel, depth..., width].
struct WeightBlock {
  WeightBlock(vector::TransferReadOp read, scf::ForOp rowLoop);

  int64_t getWidth() const { return shape.back(); }

  /// The first dimension of the depth.
  size_t firstDim;
  /// From that dimension on.
  SmallVector<int64_t> shape;
  /// Where it begins along that dimension, unless it is a whole panel.
  Value start;
  /// The elements of a cache line.
  int64_t line;
};

/// How the tiles divide a block among them.
struct Shares {
  /// A power of two.
  Value tiles;
  /// The elements that a tile fetches in each step, and their upper bound.
  Value elements;
  int64_t mostElements;
};
} // namespace

WeightBlock::WeightBlock(vector::TransferReadOp read, scf::ForOp rowLoop)
    : firstDim(read.getIndices().size() - 2),
      line(kCacheLineBytes * 8 /
           read.getShapedType().getElementTypeBitWidth()) {
  ValueRange indices = read.getIndices();
  auto isInRowLoop = [&](Value value) {
    return !rowLoop.isDefinedOutsideOfLoop(value);
  };
  while (firstDim > 0 && derivesFrom(indices[firstDim - 1], isInRowLoop))
    --firstDim;
  shape.assign(read.getShapedType().getShape().drop_front(firstDim));

  // Part of a convolution's depth is not contiguous, as taps come before it.
  auto outer = dyn_cast<scf::ForOp>(rowLoop->getParentOp());
  if (!outer || shape.size() != 2)
    return;
  std::optional<int64_t> depth = getConstantIntValue(outer.getStep());
  auto isOuterIndex = [&](Value value) {
    return value == outer.getInductionVar();
  };
  if (depth && derivesFrom(indices[firstDim], isOuterIndex)) {
    start = outer.getInductionVar();
    shape.front() = *depth;
  }
}

static Value makeIndex(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

static Value hasTiles(ImplicitLocOpBuilder &b, scf::ForOp rowLoop,
                      int64_t tiles) {
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::uge, rowLoop.getUpperBound(),
      makeIndex(b, tiles * *getConstantIntValue(rowLoop.getStep())));
}

/// Among as many tiles as the rows turn out to have, from `fewest` to `most`.
static Shares divide(ImplicitLocOpBuilder &b, int64_t width, scf::ForOp rowLoop,
                     int64_t fewest, int64_t most) {
  int64_t mostElements = llvm::divideCeilSigned(width, fewest);
  Shares shares{makeIndex(b, fewest), makeIndex(b, mostElements), mostElements};
  for (int64_t tiles = 2 * fewest; tiles <= most; tiles *= 2) {
    Value suffices = hasTiles(b, rowLoop, tiles);
    shares.tiles =
        arith::SelectOp::create(b, suffices, makeIndex(b, tiles), shares.tiles);
    shares.elements = arith::SelectOp::create(
        b, suffices, makeIndex(b, llvm::divideCeilSigned(width, tiles)),
        shares.elements);
  }
  return shares;
}

/// Emits as many prefetches as `fewest` tiles would need.
static DepthLoop prefetchNext(const WeightBlock &block,
                              vector::TransferReadOp read, scf::ForOp rowLoop,
                              int64_t fewest, int64_t most,
                              int64_t mostStreams) {
  auto depthLoop = read->getParentOfType<scf::ForOp>();
  ImplicitLocOpBuilder b(read.getLoc(), depthLoop.getBody()->getTerminator());
  auto multiplyAdd = [&](Value index, Value factor, Value addend) {
    return b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(index, factor), addend);
  };
  Shares shares = divide(b, block.getWidth(), rowLoop, fewest, most);
  Value start = block.start ? block.start : makeIndex(b, 0);

  // The steps that all tiles so far have taken through this block.
  Value step = arith::MinUIOp::create(
      b,
      arith::DivUIOp::create(b, rowLoop.getInductionVar(), rowLoop.getStep()),
      b.createOrFold<arith::SubIOp>(shares.tiles, makeIndex(b, 1)));
  SmallVector<Value> indices = read.getIndices();
  for (auto [extent, index] :
       llvm::zip(ArrayRef(block.shape).drop_back(),
                 llvm::drop_begin(indices, block.firstDim)))
    step = multiplyAdd(step, makeIndex(b, extent),
                       std::exchange(index, makeIndex(b, 0)));
  step = b.createOrFold<arith::SubIOp>(step, start);
  indices[block.firstDim] =
      b.createOrFold<arith::AddIOp>(start, makeIndex(b, block.shape.front()));

  // If each step fetches whole lines, steps take turns on the block's parts.
  int64_t streams = shares.mostElements >= block.line ? mostStreams : 1;
  Value stream = b.createOrFold<arith::RemUIOp>(depthLoop.getInductionVar(),
                                                makeIndex(b, streams));
  Value position = multiplyAdd(
      b.createOrFold<arith::SubIOp>(step, stream),
      b.createOrFold<arith::DivUIOp>(shares.elements, makeIndex(b, streams)),
      b.createOrFold<arith::MulIOp>(
          stream, makeIndex(b, llvm::product_of(block.shape) / streams)));
  for (int64_t offset = 0; offset < shares.mostElements; offset += block.line) {
    indices.back() =
        b.createOrFold<arith::AddIOp>(position, makeIndex(b, offset));
    memref::PrefetchOp::create(b, read.getBase(), indices, /*isWrite=*/false,
                               /*localityHint=*/2, /*isDataCache=*/true);
  }
  return {depthLoop, std::max<int64_t>(block.line / shares.mostElements, 1)};
}

/// Runs a copy of `loop` in its place if `condition` holds.
static IRMapping addVersion(scf::ForOp loop, Value condition) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto choice = scf::IfOp::create(b, loop.getResultTypes(), condition,
                                  /*withElseRegion=*/true);
  loop->replaceAllUsesWith(choice);
  IRMapping copies;
  b.setInsertionPointToEnd(choice.thenBlock());
  scf::YieldOp::create(b, b.clone(*loop, copies)->getResults());
  b.setInsertionPointToEnd(choice.elseBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  return copies;
}

SmallVector<DepthLoop> fuse::prefetchWeights(scf::ForOp loop, Value factor,
                                             int64_t height,
                                             ftensor::PrefetchAttr plan) {
  auto read = factor.getDefiningOp<vector::TransferReadOp>();
  scf::ForOp rowLoop = findRowLoop(loop, height);
  if (!plan || plan.getDistance() != 0 || !read || !rowLoop ||
      read->getParentOp() != loop || !isa<MemRefType>(read.getShapedType()) ||
      !read.getShapedType().hasStaticShape() || read.getIndices().size() < 2)
    return {{loop}};

  WeightBlock block(read, rowLoop);
  int64_t fewest = plan.getMinTiles(), most = plan.getMaxTiles();
  int64_t streams = plan.getStreams();
  if (std::optional<APInt> trips = rowLoop.getStaticTripCount())
    fewest = most = std::clamp<int64_t>(llvm::bit_floor(trips->getZExtValue()),
                                        fewest, most);
  if (fewest == most || block.getWidth() < fewest * block.line)
    return {prefetchNext(block, read, rowLoop, fewest, most, streams)};
  // Many tiles would ask for each line of a wide panel again and again, which
  // slows their loads.
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  IRMapping copies = addVersion(loop, hasTiles(b, rowLoop, most));
  auto copy = cast<vector::TransferReadOp>(copies.lookup(read.getOperation()));
  return {prefetchNext(block, copy, rowLoop, most, most, streams),
          prefetchNext(block, read, rowLoop, fewest, most / 2, streams)};
}

/// Whether `read` takes a whole row of a panel, from weights [..., panel,
/// depth..., width] that are an argument.
static bool readsPanel(vector::TransferReadOp read) {
  auto type = dyn_cast<MemRefType>(read.getShapedType());
  return type && isa<BlockArgument>(read.getBase()) && type.hasStaticShape() &&
         type.getRank() >= 3 && type.getNumElements() > 0 &&
         type.getShape().back() > 1 && !read.getMask() &&
         read.getVectorType().getRank() > 0 &&
         read.getVectorType().getShape().back() == type.getShape().back() &&
         read.getVectorType().getNumElements() == type.getShape().back() &&
         read->getParentOfType<scf::ForOp>();
}

static int64_t countBytes(vector::TransferReadOp read) {
  ShapedType type = read.getShapedType();
  return type.getNumElements() * type.getElementTypeBitWidth() / 8;
}

void fuse::prefetchAtDistance(Operation *function) {
  int64_t distance = 0;
  DenseSet<Block *> lowTiles;
  function->walk([&](vector::ContractionOp product) {
    ftensor::InnerLoopAttr loop = ftensor::getInnerLoop(product);
    ftensor::PrefetchAttr plan = loop ? loop.getPrefetchWeights() : nullptr;
    auto sums = dyn_cast<VectorType>(product.getAccType());
    if (!plan || !sums || sums.getRank() == 0)
      return;
    distance = std::max(distance, plan.getDistance());
    if (sums.getNumElements() / sums.getShape().back() < plan.getMinRows())
      lowTiles.insert(product->getBlock());
  });
  if (distance == 0)
    return;

  SmallVector<vector::TransferReadOp> reads;
  int64_t mostBytes = 1;
  function->walk([&](vector::TransferReadOp read) {
    if (!readsPanel(read) || lowTiles.contains(read->getBlock()))
      return;
    reads.push_back(read);
    mostBytes = std::max(mostBytes, countBytes(read));
  });
  for (vector::TransferReadOp read : reads) {
    ImplicitLocOpBuilder b(read.getLoc(), read);
    int64_t bytes = read.getShapedType().getElementTypeBitWidth() / 8;
    int64_t width = read.getShapedType().getShape().back();
    // Scales are used more slowly than their weights, and so are nearer.
    int64_t ahead = distance / bytes / (mostBytes / countBytes(read));
    SmallVector<Value> indices = read.getIndices();
    for (int64_t lane = 0; lane < width; lane += kCacheLineBytes / bytes) {
      indices.back() = makeIndex(b, ahead + lane);
      memref::PrefetchOp::create(b, read.getBase(), indices, /*isWrite=*/false,
                                 /*localityHint=*/3, /*isDataCache=*/true);
    }
  }
}
