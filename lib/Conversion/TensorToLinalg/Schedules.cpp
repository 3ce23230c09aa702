// Spells a kernel's strategy out as a schedule for each of its linalg ops.

#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Lowering.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using linalg::LinalgOp;

/// Each op has either all of the kernel's `loops`, or just those of its rows.
static void scheduleRows(LinalgOp root, ArrayRef<LinalgOp> producers,
                         ArrayRef<Loop> loops, ReductionStrategyAttr strategy) {
  auto orOnes = [&](ArrayRef<int64_t> tile) {
    return tile.empty() ? Tile(loops.size(), 1) : Tile(tile);
  };
  Tile vector = orOnes(strategy.getVector());
  Tile batch = orOnes(strategy.getEpilogueVector()), rowTile, sums;
  LoopList rows;
  for (auto [position, loop] : llvm::enumerate(loops)) {
    int64_t lanes = vector[position];
    rowTile.push_back(loop.reduced ? 0 : std::max(lanes, batch[position]));
    sums.push_back(
        loop.reduced && lanes > 1 ? lanes * strategy.getAccumulators() : lanes);
    if (!loop.reduced)
      rows.push_back(position);
  }
  auto forOp = [&](LinalgOp op, ArrayRef<int64_t> tile) {
    return op.getNumLoops() == loops.size() ? Tile(tile)
                                            : projectTile(tile, rows);
  };

  ScheduleBuilder outer(root, 0);
  outer.add(Tiling::Tasks, forOp(root, strategy.getTasks()))
      .add(Tiling::Peeled, forOp(root, rowTile));
  for (LinalgOp op : producers)
    ScheduleBuilder(op, outer.end())
        .attachVectorLoops(
            forOp(op, op.getNumReductionLoops() > 0 ? sums : vector),
            strategy.getSumBlock());
  outer.attachVectorLoops(
      forOp(root, strategy.getEpilogueVector().empty() ? vector : batch));
}

static bool reduces(Operation *op) {
  auto structured = dyn_cast_if_present<LinalgOp>(op);
  return structured && structured.getNumReductionLoops() > 0;
}

/// One nest with tiles of one element: the loops that no op reduces, and in
/// them a loop for each reduction. Elementwise work is repeated wherever it is
/// read.
static void scheduleScalars(LinalgOp root, ArrayRef<LinalgOp> producers,
                            int64_t sumBlock) {
  constexpr int64_t kRowLevel = 2, kElementLevel = 4;
  size_t count = root.getNumLoops();
  const auto *found = llvm::find_if(producers, reduces);
  LinalgOp reduction = found == producers.end() ? nullptr : *found;
  Tile rows(count, 1), tasks(count, 0);
  if (reduction && reduction.getNumLoops() == count)
    for (auto [size, iterator] :
         llvm::zip(rows, reduction.getIteratorTypesArray()))
      size = iterator == utils::IteratorType::parallel;
  // The outermost loop gives enough tasks, and leaves the nest readable.
  for (auto [task, row, extent] :
       llvm::zip(tasks, rows, root.getStaticLoopRanges()))
    if (reduction && row != 0 && extent != 1 && !llvm::is_contained(tasks, 1))
      task = 1;
  ScheduleBuilder(root, 0)
      .add(Tiling::Tasks, tasks)
      .add(Tiling::Loops, rows)
      .add(Tiling::Loops, Tile(count, 1))
      .attach();

  for (LinalgOp op : producers) {
    Tile ones(op.getNumLoops(), 1);
    // What starts or follows a reduction has one element in each row.
    bool isPerRow = isa<linalg::FillOp>(op) ||
                    (op.getNumDpsInputs() > 0 &&
                     llvm::all_of(op.getDpsInputs(), [](Value input) {
                       return reduces(input.getDefiningOp());
                     }));
    if (reduces(op))
      ScheduleBuilder(op, kRowLevel)
          .compensate(ones, sumBlock)
          .add(Tiling::Loops, ones)
          .attach();
    else
      ScheduleBuilder(op, isPerRow ? kRowLevel : kElementLevel).attach();
  }
}

func::CallOp fuse::scheduleAndFinish(KernelFunction &function,
                                     ValueRange results,
                                     StrategyAttrInterface strategy,
                                     Lowering &lowering) {
  auto producers =
      llvm::to_vector(function.getBuilder().getBlock()->getOps<LinalgOp>());
  LinalgOp root = producers.pop_back_val();
  if (auto map = dyn_cast<MapStrategyAttr>(strategy))
    ScheduleBuilder(root, 0)
        .add(Tiling::Tasks, map.getTasks())
        .attachVectorLoops(map.getVector());
  else if (auto reduction = dyn_cast<ReductionStrategyAttr>(strategy))
    scheduleRows(root, producers, function.getLoops(), reduction);
  else if (llvm::none_of(function.getLoops(),
                         [](const Loop &loop) { return loop.extent == 0; }))
    scheduleScalars(root, producers,
                    cast<ScalarStrategyAttr>(strategy).getSumBlock());
  return function.finish(results, lowering.library, lowering.caller);
}
