// Blocks for the caches and the threads, and blocks that keep sums accurate.

#include "Blocks.h"
#include "Fuse/Codegen/Dot.h"
#include "Fuse/Codegen/Grain.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using linalg::LinalgOp;

/// A panel of weights is reused by this many rows at most. Fewer would stream
/// the weights more often, and more would push the rows out of cache.
constexpr int64_t kMaxBlockRows = 256;

int64_t fuse::chooseBlock(int64_t extent, int64_t limit, int64_t multiple) {
  if (ShapedType::isDynamic(extent))
    return llvm::alignTo(limit, multiple);
  int64_t blocks = llvm::divideCeilSigned(extent, limit);
  return llvm::alignTo(llvm::divideCeilSigned(extent, blocks), multiple);
}

/// Rows that need several blocks get shorter ones, which leave the cache room
/// for weights, unless each has to copy those. Equal blocks make each loop's
/// length static.
int64_t fuse::chooseRowBlock(int64_t rows, int64_t height, bool isPacked) {
  if (!isPacked || ShapedType::isDynamic(rows) || rows <= kMaxBlockRows)
    return chooseBlock(rows, kMaxBlockRows, height);
  int64_t limit = kMaxBlockRows / 2;
  int64_t block = chooseBlock(rows, limit, 1);
  return rows % block == 0 ? block : chooseBlock(rows, limit, height);
}

/// A last tile of a row or two waits on its own sums, and takes nearly as
/// long as a full one. One row less in each tile may avoid it: 49 = 9 * 5
/// + 4.
int64_t fuse::chooseHeight(int64_t rows, int64_t height) {
  int64_t lowest = llvm::divideCeilSigned(height * 2, 3);
  // A few rows wait on memory, and only full tiles prefetch: 16 = 4 * 4.
  if (rows <= 4 * height) {
    for (int64_t each = height; each >= lowest; --each)
      if (rows % each == 0)
        return each;
    return height;
  }
  auto cost = [&](int64_t each) {
    int64_t rest = rows % each;
    return rows - rest + (rest ? std::max(rest, lowest) : 0);
  };
  return 20 * cost(height - 1) < 19 * cost(height) ? height - 1 : height;
}

/// A thread that copies a block of rows keeps it for its next panels. So the
/// blocks are a power of two, which threads share without copying one twice,
/// and a narrow product has enough of them to be shared.
int64_t fuse::chooseCopiedBlock(int64_t rows, int64_t columns,
                                RegisterTile tile) {
  constexpr int64_t kMinTasks = 4, kMinRows = 64;
  if (ShapedType::isDynamic(rows) || ShapedType::isDynamic(columns))
    return chooseBlock(rows, kMaxBlockRows, tile.rows);
  int64_t panels = llvm::divideCeilSigned(columns, tile.columns);
  auto blocks = static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeilSigned(rows, kMaxBlockRows)));
  while (blocks * panels < kMinTasks && rows / (2 * blocks) >= kMinRows)
    blocks *= 2;
  return rows % blocks == 0
             ? rows / blocks
             : llvm::alignTo(llvm::divideCeilSigned(rows, blocks), tile.rows);
}

bool fuse::isFloatSum(LinalgOp op) {
  return op.getNumReductionLoops() > 0 && op.getNumDpsInits() == 1 &&
         isa<FloatType>(getElementTypeOrSelf(op.getDpsInits()[0])) &&
         (isProduct(op) ||
          op.getBlock()->back().getOperand(0).getDefiningOp<arith::AddFOp>());
}

/// If one accumulator may get more than `longest` additions, cuts the loops so
/// that it gets about `block`.
static SmallVector<int64_t> cutChain(LinalgOp op, ArrayRef<int64_t> steps,
                                     int64_t longest, int64_t block) {
  if (!isFloatSum(op))
    return {};
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  for (int64_t chain = 1; !loops.empty();) {
    unsigned loop = loops.pop_back_val();
    if (ShapedType::isStatic(extents[loop])) {
      int64_t trips = llvm::divideCeilSigned(extents[loop], steps[loop]);
      if (chain * trips <= longest) {
        chain *= trips;
        continue;
      }
    }
    SmallVector<int64_t> sizes(extents.size(), 0);
    sizes[loop] = std::max<int64_t>(block / chain, 1) * steps[loop];
    for (unsigned outer : loops)
      sizes[outer] = 1;
    return sizes;
  }
  return {};
}

SmallVector<int64_t> fuse::chooseSumBlocks(LinalgOp op,
                                           ArrayRef<int64_t> steps) {
  return cutChain(op, steps, kLongestChain, kLongestChain / 2);
}

SmallVector<int64_t> fuse::chooseProductSumBlocks(LinalgOp product) {
  // Deep enough to hide that the sums go through memory.
  constexpr int64_t kDepth = 2048;
  // A chain of this length rounds no more than bf16 factors do.
  constexpr int64_t kLongestForDots = 1 << 15;
  // This leaves the taps of common convolutions in one nest.
  constexpr int64_t kLongestForTaps = 4096;
  SmallVector<int64_t> steps(product.getNumLoops(), 1);
  if (Dot::lookup(product))
    return cutChain(product, steps, kLongestForDots, kDepth);
  int64_t depth = product.getStaticLoopRanges().back();
  if (ShapedType::isStatic(depth) && depth <= kMaxUnblockedDepth)
    return cutChain(product, steps, kLongestForTaps, kLongestChain);
  steps.back() = kDepthPerSum;
  return cutChain(product, steps, kLongestChain, kDepth / kDepthPerSum);
}
