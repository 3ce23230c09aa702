// The ops that walk each line along an axis in order.

#include "Selection.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// With vectors of lines, a task takes at least a page of each row. Threads
/// that shared pages would prefetch each other's results, and be slower than
/// one.
constexpr int64_t kVectorLinesPerTask = 1024;
/// Without them, enough neighbouring lines to use whole cache lines.
constexpr int64_t kMinLinesPerTask = 16;

StrategyAttrInterface fuse::selectLines(Operation *op, const Machine &machine,
                                        bool vectorize) {
  Kernel nest = getLoopNest(op);
  auto estimate = [&](LineLoop loop) {
    return std::max<int64_t>(estimateWork(nest.loops[loop].extent), 1);
  };
  const Extent &length = nest.loops[kAlong].extent;
  const Extent &neighbours = nest.loops[kInner].extent;
  Type element = nest.sources.front().elementType;
  bool sums = isa<fgraph::CumsumOp>(op);

  // Each partial sum is a result, so a long line cannot be summed in blocks.
  bool hasWideSums = sums && isa<FloatType>(element) &&
                     (!length.isStatic() || length.getStatic() > kLongestChain);
  int64_t vector = 0;
  int64_t inner = std::max(kTaskElements / estimate(kAlong), kMinLinesPerTask);
  if (walksLinesTogether(op) && vectorize && neighbours != 1)
    vector =
        2 * machine.getLanes(hasWideSums ? Float64Type::get(op->getContext())
                                         : element);
  // A scatter copies its lines row by row, with or without vectors.
  if (vector != 0 || isa<fgraph::ScatterOp>(op))
    inner = kVectorLinesPerTask;
  if (neighbours.isStatic())
    inner = std::min(inner, estimate(kInner));
  // A line of dynamic length may be a whole vocabulary.
  int64_t outer = 1;
  if (length.isStatic())
    outer = std::clamp<int64_t>(kTaskElements / estimate(kAlong) / inner, 1,
                                estimate(kOuter));
  return LineStrategyAttr::get(op->getContext(), outer, inner, vector,
                               hasWideSums);
}
