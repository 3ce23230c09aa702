// Within a block each op has loops of its own, but for a product, which takes
// along its zeros and the op that reads it.

#include "AttentionSchedule.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using linalg::LinalgOp;

/// The innermost loop of `operand` that has more than one iteration in a task.
static std::optional<unsigned>
findContiguousLoop(LinalgOp op, OpOperand *operand, unsigned numBatchLoops) {
  AffineMap map = op.getMatchingIndexingMap(operand);
  for (unsigned dim : llvm::reverse(llvm::seq(map.getNumResults())))
    if (map.getDimPosition(dim) >= numBatchLoops &&
        op.getShape(operand)[dim] != 1)
      return map.getDimPosition(dim);
  return std::nullopt;
}

/// Empty if the op has no form in vectors.
static Tile getVector(LinalgOp op, AttentionStrategyAttr strategy,
                      unsigned numBatchLoops) {
  size_t count = op.getNumLoops(), last = count - 1;
  bool reduces = op.getNumReductionLoops() > 0;
  if (count == numBatchLoops)
    return {};
  if (!strategy.hasRegisterTiles()) {
    // Of reductions, only sums have a form in lanes.
    bool sums = isFloatSum(op) && op.getNumDpsInputs() > 0;
    std::optional<unsigned> along = findContiguousLoop(
        op, sums ? op.getDpsInputOperand(0) : op.getDpsInitOperand(0),
        numBatchLoops);
    if (!along || reduces != sums)
      return {};
    return makeTile(
        count, 1,
        {{*along, sums ? strategy.getSumVector() : strategy.getVector()}});
  }
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<unsigned> across =
        findContiguousLoop(op, input, numBatchLoops);
    if (!reduces && across && across != last &&
        op.getMatchingIndexingMap(input).isFunctionOfDim(last))
      return makeTile(count, 1,
                      {{*across, strategy.getTranspose()},
                       {last, strategy.getTranspose()}});
  }
  return makeTile(count, 1, {{last, strategy.getQueries()}});
}

void fuse::attachAttentionLoops(ScheduleBuilder schedule, LinalgOp op,
                                AttentionStrategyAttr strategy,
                                unsigned numBatchLoops) {
  if (strategy.hasRegisterTiles() || strategy.getVector() > 1 ||
      strategy.getSumVector() > 1)
    return schedule.attachVectorLoops(getVector(op, strategy, numBatchLoops),
                                      strategy.getSumBlock());
  // Tiles of one element let `fuse-scalarize` keep the state out of memory.
  Tile ones(op.getNumLoops(), 1);
  schedule.compensate(ones, strategy.getSumBlock())
      .add(Tiling::Loops, ones)
      .attach();
}

void fuse::scheduleAttentionBlock(ArrayRef<LinalgOp> ops,
                                  AttentionStrategyAttr strategy,
                                  int64_t level) {
  for (LinalgOp op : ops)
    if (!getInnerLoop(op))
      attachAttentionLoops(ScheduleBuilder(op, level), op, strategy);

  // A product has the loops [rows, queries, depth].
  int64_t rows = strategy.getTileRows(), lanes = strategy.getQueries();
  for (LinalgOp product : ops) {
    if (!getInnerLoop(product))
      continue;
    ScheduleBuilder schedule(product, level);
    if (auto zeros = product.getDpsInits()[0].getDefiningOp<linalg::FillOp>()) {
      ScheduleBuilder reader(*product->user_begin(), level);
      reader.addRowTiles(0, rows, strategy.getLowerTiles());
      int64_t tileLevel = reader.end();
      reader.attachVectorLoops({1, lanes});
      ScheduleBuilder(zeros, tileLevel).attach({rows, lanes});
      schedule = ScheduleBuilder(product, tileLevel);
    } else {
      // All features take a block of the values while it is in cache.
      if (strategy.getKeys() == 0)
        schedule.add(Tiling::Loops, {0, 0, getInnerLoop(product).getBlock()});
      schedule.addRowTiles(0, rows, strategy.getLowerTiles());
    }
    schedule.add(Tiling::Loops, {0, 0, 1}).attach({rows, lanes, 1});
  }
}
