// Parallel loops over the lines along one axis of a tensor, for the ops that
// walk each line in order.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_LINES_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_LINES_H

#include "Lowering.h"

namespace mlir::fuse {

using ftensor::kAlong;
using ftensor::kInner;
using ftensor::kOuter;

/// Counts from `begin` to `end`, and returns the last values that `body` gave.
/// The builder points into the loop meanwhile.
SmallVector<Value>
emitLoop(ImplicitLocOpBuilder &b, Value begin, Value end, ValueRange start,
         function_ref<SmallVector<Value>(Value, ValueRange)> body);

/// Some neighbouring lines, and the parts of the outputs that they write.
struct LineBlock {
  /// Of each loop. Lines are whole.
  std::array<OpFoldResult, 3> offsets, sizes;
  SmallVector<Value> parts;
};

/// Makes a task of each block of lines that the strategy
/// names. `body` returns the new parts, and this the new `outputs`.
SmallVector<Value>
forEachBlock(KernelFunction &function, ValueRange outputs,
             ftensor::LineStrategyAttr strategy,
             function_ref<SmallVector<Value>(const LineBlock &)> body);

/// One line of a block.
struct Line {
  /// Its element of a whole input, as it is stored.
  Value read(ImplicitLocOpBuilder &b, Value input, Value position) const;
  Value write(ImplicitLocOpBuilder &b, Value stored, Value part,
              Value position) const;

  /// Where it lies in a whole tensor, and in a part.
  Value outer, inner, row, column;
};

/// Runs `body` on each line. It gets the parts, and returns the new ones.
SmallVector<Value>
forEachLine(KernelFunction &function, ValueRange outputs,
            ftensor::LineStrategyAttr strategy,
            function_ref<SmallVector<Value>(const Line &, ValueRange)> body);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_LINES_H
