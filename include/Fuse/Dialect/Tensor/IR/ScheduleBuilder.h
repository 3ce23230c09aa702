// Writes the `#ftensor.schedule` of a linalg op, level by level.

#ifndef FUSE_DIALECT_TENSOR_IR_SCHEDULEBUILDER_H
#define FUSE_DIALECT_TENSOR_IR_SCHEDULEBUILDER_H

#include "Fuse/Dialect/Tensor/IR/Strategy.h"

namespace mlir::ftensor {

/// A size for each loop.
using Tile = SmallVector<int64_t>;

/// `rest` for each of `count` loops, but for those that are `chosen`.
Tile makeTile(size_t count, int64_t rest,
              ArrayRef<std::pair<size_t, int64_t>> chosen = {});

/// The sizes of `loops` in `tile`, or none if that has none.
Tile projectTile(ArrayRef<int64_t> tile, ArrayRef<unsigned> loops);

/// Whether `op` is a linalg op whose only result is a sum of floats.
bool isFloatSum(Operation *op);

class ScheduleBuilder {
public:
  /// The op is fused into its consumer for the levels before `from`.
  ScheduleBuilder(Operation *op, int64_t from) : op(op), from(from) {}

  ScheduleBuilder &add(Tiling tiling, ArrayRef<int64_t> sizes);
  /// Tiles `loop` by `height`, and what is left of a dynamic extent by each of
  /// the `lower` heights in turn.
  ScheduleBuilder &addRowTiles(size_t loop, int64_t height,
                               ArrayRef<int64_t> lower);
  /// If the op sums floats and takes `step` at once, compensates the rounding
  /// after about `block` steps. Adds no level for a `block` of 0.
  ScheduleBuilder &compensate(ArrayRef<int64_t> step, int64_t block);

  /// The number of the level that would be added next.
  int64_t end() const { return from + static_cast<int64_t>(levels.size()); }

  /// Ends the schedule, whose tiles are no larger than `vector`.
  void attach(ArrayRef<int64_t> vector = {});
  /// Ends it with loops over such tiles, or with scalar loops if it is empty or
  /// one element.
  void attachVectorLoops(ArrayRef<int64_t> vector, int64_t sumBlock = 0);

private:
  Operation *op;
  int64_t from;
  SmallVector<LevelAttr> levels;
};

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_SCHEDULEBUILDER_H
