// Asks for a tile's memory before the product that precedes its use.

#include "../Simplify.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_PREFETCHTILES
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

/// The hardware finds longer runs by itself, and a larger tile would push out
/// what the product needs.
constexpr int64_t kMaxRunBytes = 512, kMaxTileBytes = 32 << 10;

/// The largest shape of `tile`, if it is a few short runs of an operand.
static std::optional<SmallVector<int64_t>> boundShape(memref::SubViewOp tile) {
  MemRefType type = tile.getType();
  auto operand = dyn_cast<BlockArgument>(getRootBuffer(tile));
  // The last argument is the task's scratch, which stays in cache.
  if (!operand || operand == operand.getOwner()->getArguments().back() ||
      type.getRank() < 2 || !type.isLastDimUnitStride())
    return std::nullopt;
  SmallVector<int64_t> shape;
  for (int64_t dim : llvm::seq(type.getRank())) {
    FailureOr<int64_t> bound = ValueBoundsConstraintSet::computeConstantBound(
        presburger::BoundType::UB, {tile.getResult(), dim}, nullptr,
        /*closedUB=*/true);
    if (failed(bound))
      return std::nullopt;
    shape.push_back(*bound);
  }
  int64_t bytes = ftensor::getStorageBytes(type.getElementType());
  if (shape.back() * bytes > kMaxRunBytes ||
      llvm::product_of(shape) * bytes > kMaxTileBytes ||
      llvm::product_of(shape) == shape.back())
    return std::nullopt;
  return shape;
}

static bool isWritten(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
    auto part = dyn_cast<memref::SubViewOp>(user);
    return part ? isWritten(part)
                : hasEffect<MemoryEffects::Write>(user, buffer);
  });
}

/// Moves `op` and the index arithmetic that it needs before `point`.
static bool hoist(Operation *op, Operation *point) {
  if (!op || op->getBlock() != point->getBlock() || op->isBeforeInBlock(point))
    return true;
  if (!isPure(op) || op->getNumRegions() > 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return hoist(operand.getDefiningOp(), point);
      }))
    return false;
  op->moveBefore(point);
  return true;
}

static void prefetch(memref::SubViewOp tile, int64_t runLength) {
  ImplicitLocOpBuilder b(tile.getLoc(), tile->getNextNode());
  int64_t outer = tile.getType().getRank() - 1;
  SmallVector<Value> starts(outer, arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> steps(outer, arith::ConstantIndexOp::create(b, 1));
  auto ends = llvm::map_to_vector(llvm::seq(outer), [&](int64_t dim) {
    return b.createOrFold<memref::DimOp>(tile, dim);
  });
  int64_t line = kCacheLineBytes /
                 ftensor::getStorageBytes(tile.getType().getElementType());
  bool isWrite = isWritten(tile);
  scf::buildLoopNest(
      b, b.getLoc(), starts, ends, steps,
      [&](OpBuilder &nested, Location loc, ValueRange run) {
        for (int64_t offset = 0; offset < runLength; offset += line) {
          SmallVector<Value> indices = run;
          indices.push_back(
              arith::ConstantIndexOp::create(nested, loc, offset));
          memref::PrefetchOp::create(nested, loc, tile, indices, isWrite,
                                     /*localityHint=*/3, /*isDataCache=*/true);
        }
      });
}

static bool asksForPrefetch(Operation &op) {
  return op
      .walk([](Operation *nested) {
        ftensor::InnerLoopAttr loop = ftensor::getInnerLoop(nested);
        return loop && loop.getPrefetchOperands() ? WalkResult::interrupt()
                                                  : WalkResult::advance();
      })
      .wasInterrupted();
}

static void prefetchIn(Block &block) {
  auto first = llvm::find_if(block, [](Operation &op) {
    return op.getNumRegions() > 0 && asksForPrefetch(op);
  });
  if (first == block.end())
    return;
  for (auto tile : llvm::to_vector(block.getOps<memref::SubViewOp>())) {
    // A product's loop asks for its own tiles.
    if (llvm::any_of(tile->getUsers(), [&](Operation *user) {
          return holdsProduct(block.findAncestorOpInBlock(*user));
        }))
      continue;
    std::optional<SmallVector<int64_t>> shape = boundShape(tile);
    if (shape && hoist(tile, &*first))
      prefetch(tile, shape->back());
  }
}

namespace {
struct PrefetchTiles : fuse::impl::PrefetchTilesBase<PrefetchTiles> {
  void runOnOperation() override {
    if (!fexec::isEntry(getOperation()))
      getOperation().walk([](Block *block) { prefetchIn(*block); });
  }
};
} // namespace
