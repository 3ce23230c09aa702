// The sequences of levels that schedules are made of.

#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;
using linalg::LinalgOp;

Tile ftensor::makeTile(size_t count, int64_t rest,
                       ArrayRef<std::pair<size_t, int64_t>> chosen) {
  Tile tile(count, rest);
  for (auto [loop, size] : chosen)
    tile[loop] = size;
  return tile;
}

Tile ftensor::projectTile(ArrayRef<int64_t> tile, ArrayRef<unsigned> loops) {
  if (tile.empty())
    return {};
  return llvm::map_to_vector(loops, [&](unsigned loop) { return tile[loop]; });
}

bool ftensor::isFloatSum(Operation *candidate) {
  auto op = dyn_cast<LinalgOp>(candidate);
  return op && op.getNumReductionLoops() > 0 && op.getNumDpsInits() == 1 &&
         isa<FloatType>(getElementTypeOrSelf(op.getDpsInits()[0])) &&
         isa_and_present<arith::AddFOp, DotOp>(
             op.getBlock()->back().getOperand(0).getDefiningOp());
}

/// `tile`, with `rest` for the last loops of `op` if it has no sizes for them.
static Tile extend(ArrayRef<int64_t> tile, Operation *op, int64_t rest) {
  Tile extended(tile);
  if (auto structured = dyn_cast<LinalgOp>(op); structured && !tile.empty())
    extended.resize(structured.getNumLoops(), rest);
  return extended;
}

ScheduleBuilder &ScheduleBuilder::add(Tiling tiling, ArrayRef<int64_t> sizes) {
  levels.push_back(
      LevelAttr::get(op->getContext(), tiling, extend(sizes, op, 0)));
  return *this;
}

ScheduleBuilder &ScheduleBuilder::addRowTiles(size_t loop, int64_t height,
                                              ArrayRef<int64_t> lower) {
  size_t count = cast<LinalgOp>(op).getNumLoops();
  add(Tiling::Peeled, makeTile(count, 0, {{loop, height}}));
  for (int64_t each : lower)
    add(Tiling::Tail, makeTile(count, 0, {{loop, each}}));
  return *this;
}

ScheduleBuilder &ScheduleBuilder::compensate(ArrayRef<int64_t> step,
                                             int64_t block) {
  if (block == 0 || !isFloatSum(op))
    return *this;
  auto sum = cast<LinalgOp>(op);
  SmallVector<int64_t> extents = sum.getStaticLoopRanges();
  SmallVector<unsigned> loops;
  sum.getReductionDims(loops);
  for (int64_t chain = 1; !loops.empty();) {
    unsigned loop = loops.pop_back_val();
    if (ShapedType::isStatic(extents[loop])) {
      // Inner loops stay whole up to twice the block.
      int64_t trips = llvm::divideCeilSigned(extents[loop], step[loop]);
      if (chain * trips <= 2 * block) {
        chain *= trips;
        continue;
      }
    }
    Tile sizes(extents.size(), 0);
    sizes[loop] = std::max<int64_t>(block / chain, 1) * step[loop];
    for (unsigned outer : loops)
      sizes[outer] = 1;
    return add(Tiling::Compensated, sizes);
  }
  return *this;
}

void ScheduleBuilder::attach(ArrayRef<int64_t> vector) {
  op->setAttr(kScheduleAttr,
              ScheduleAttr::get(op->getContext(), from, levels, vector));
}

void ScheduleBuilder::attachVectorLoops(ArrayRef<int64_t> vector,
                                        int64_t sumBlock) {
  Tile extended = extend(vector, op, 1);
  vector = extended;
  auto linalgOp = cast<LinalgOp>(op);
  Tile ones(linalgOp.getNumLoops(), 1);
  size_t axes = vector.size() - llvm::count(vector, 1);
  if (axes == 0)
    return compensate(ones, sumBlock).attach();
  if (linalgOp.getNumReductionLoops() == 0) {
    add(Tiling::Peeled, vector);
    // Masks in two dimensions would be slower than single elements.
    if (axes > 1)
      add(Tiling::Tail, ones);
    return attach(vector);
  }
  // The loops that reduce go inside, so that their sums stay in registers.
  Tile parallel(vector), reducing(vector);
  for (auto [i, iterator] : llvm::enumerate(linalgOp.getIteratorTypesArray()))
    (iterator == utils::IteratorType::reduction ? parallel : reducing)[i] = 0;
  add(Tiling::Peeled, parallel)
      .compensate(vector, sumBlock)
      .add(*llvm::max_element(reducing) > 1 ? Tiling::Partial : Tiling::Loops,
           reducing)
      .attach(vector);
}
