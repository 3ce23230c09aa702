// Sampling at points that are data, and the points of an affine map.

#include "Interpolation.h"
#include "Windows.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// The elements of an axis of `size` that a mirror at its ends shows at
/// `indices`. The ends are its outer elements' centres, or else their edges.
static Tensor reflect(OnnxBuilder &b, const Tensor &indices, const Size &size,
                      bool atCentres) {
  Size period = b.getSizeTable().max(2 * size - (atCentres ? 2 : 0), 1);
  Tensor distance = atCentres
                        ? b.create<AbsOp>(indices)
                        : b.binary<MaxOp>(indices, b.create<NotOp>(indices));
  Tensor phase = b.binary<RemOp>(distance, b.fromSize(period));
  Tensor turn = b.fromSize(atCentres ? period : period - 1);
  return b.binary<MinOp>(phase, b.binary<SubOp>(turn, phase));
}

/// From the grid's -1 to 1, to positions along an axis of `size`.
static Tensor toPositions(OnnxBuilder &b, const Tensor &coordinates,
                          const Size &size, bool alignsCorners) {
  Tensor extent = b.cast(b.fromSize(alignsCorners ? size - 1 : size),
                         coordinates.getElementType());
  Tensor twice = b.binary<MulOp>(b.binary<AddOp>(coordinates, 1), extent);
  return b.binary<MulOp>(alignsCorners ? twice : b.binary<SubOp>(twice, 1),
                         0.5);
}

/// Combines each row of `lhs` with each row of `rhs`.
template <typename OpTy>
static Tensor crossRows(OnnxBuilder &b, const Tensor &lhs, const Tensor &rhs) {
  Tensor column = b.reshape(lhs, {lhs.getDim(0), 1, lhs.getDim(1)});
  return b.mergeAxes(b.binary<OpTy>(column, rhs), {2, 1});
}

/// Each tap is a row of a table of all pixels, so that its channels are a
/// vector. A last row of zeros is the padding.
static Results importGridSample(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), grid = b.widen(node.input(1));
  bool alignsCorners = node.flag("align_corners");
  StringRef mode = node.stringAttr("mode", "linear");
  StringRef padding = node.stringAttr("padding_mode", "zeros");
  if (node.getOpset() < 20)
    mode.consume_front("bi");
  if (!llvm::is_contained({"cubic", "linear", "nearest"}, mode) ||
      !llvm::is_contained({"border", "reflection", "zeros"}, padding))
    return b.fail("the mode '{0}' or the padding '{1}' is unknown", mode,
                  padding);
  int64_t rank = input.getRank() - 2;
  if (rank < 1 || grid.getRank() != input.getRank() || !grid.isFloat())
    return b.fail("the input needs a spatial axis, and a grid of floats of its "
                  "rank");
  Size batch = b.unify(input.shape[0], grid.shape[0], "the batch sizes");
  b.unify(grid.shape.back(), rank, "the numbers of coordinates and of axes");
  SymbolicShape shape(ArrayRef(grid.shape).drop_back());
  Size count = product(shape), channels = input.shape[1];
  Size pixels = product(ArrayRef(input.shape).drop_front(2));
  grid = b.reshape(grid, {count, rank});

  Type i64 = b.getTypes().getI64Type();
  Tensor starts = b.binary<MulOp>(b.iota(batch, i64), b.fromSize(pixels));
  starts = b.broadcast(b.reshape(starts, {batch, 1}),
                       {batch, product(ArrayRef(shape).drop_front())});
  Taps all{b.reshape(starts, {1, count}), {}};
  Filter filter{mode == "cubic" ? std::optional(-0.75) : std::nullopt};
  Tensor zeroRow = b.fromSize(batch * pixels);
  for (int64_t axis : llvm::seq(rank)) {
    const Size &size = input.shape[axis + 2];
    Tensor points = toPositions(
        b, b.reshape(b.slice(grid, 1, {rank - 1 - axis, 1}), {1, count}), size,
        alignsCorners);
    Taps own = mode == "nearest"
                   ? Taps{b.cast(b.create<RoundOp>(points), i64), {}}
                   : filter.place(b, points, filter.getRadius());
    Tensor inside = clampIndices(
        b,
        padding == "reflection" ? reflect(b, own.indices, size, alignsCorners)
                                : own.indices,
        size);
    Size stride = product(ArrayRef(input.shape).drop_front(axis + 3));
    Tensor offsets = b.binary<MulOp>(inside, b.fromSize(stride));
    // One such offset takes the sum to the row of zeros, or beyond it.
    if (padding == "zeros")
      offsets = b.select(b.compare(Predicate::eq, inside, own.indices), offsets,
                         zeroRow);
    all.indices = crossRows<AddOp>(b, all.indices, offsets);
    if (mode != "nearest")
      all.weights = axis == 0 ? own.weights
                              : crossRows<MulOp>(b, all.weights, own.weights);
  }

  Tensor images = b.reshape(mode == "nearest" ? input : toReal(b, input),
                            {batch, channels, pixels});
  Tensor table = b.mergeAxes(b.transpose(images, {0, 2, 1}), {2, 1});
  if (padding == "zeros") {
    table = b.concat({table, b.broadcast(b.like(table, 0), {1, channels})}, 0);
    all.indices = b.binary<MinOp>(all.indices, zeroRow);
  }
  Tensor samples = mode == "nearest" ? b.gather(table, all.indices, 0)
                                     : sumTaps(b, table, 0, all);
  shape.push_back(channels);
  return toChannelsFirst(
      b, b.cast(b.reshape(samples, shape), input.getElementType()));
}

static Results importAffineGrid(Node &node, OnnxBuilder &b) {
  Tensor theta = node.input(0);
  SymbolicShape sizes = node.sizes(1);
  bool alignsCorners = node.flag("align_corners");
  auto rank = static_cast<int64_t>(sizes.size()) - 2;
  if ((rank != 2 && rank != 3) || theta.getRank() != 3 || !theta.isFloat())
    return b.fail("there must be 4 or 5 sizes, and a matrix of floats for each "
                  "image");
  Size batch = b.unify(theta.shape[0], sizes[0], "the batch sizes");
  b.unify(theta.shape[1], rank, "the numbers of rows and of axes");
  b.unify(theta.shape[2], rank + 1,
          "the numbers of columns and of coordinates");
  Tensor matrices = b.widen(theta);
  Type real = matrices.getElementType();
  SymbolicShape columnShape(rank + 2, 1);
  columnShape.front() = batch;
  columnShape.back() = rank;
  auto getColumn = [&](int64_t column) {
    return b.reshape(b.slice(matrices, 2, {column, 1}), columnShape);
  };

  Tensor grid = getColumn(rank);
  for (int64_t axis : llvm::seq(rank)) {
    const Size &size = sizes[axis + 2];
    b.requireNonNegative(size, "a size");
    Size steps = b.getSizeTable().max(alignsCorners ? size - 1 : size, 1);
    Tensor twice = b.binary<AddOp>(b.binary<MulOp>(b.iota(size, real), 2),
                                   alignsCorners ? 0.0 : 1.0);
    Tensor coordinates = b.binary<SubOp>(
        b.binary<DivOp>(twice, b.cast(b.fromSize(steps), real)), 1);
    SymbolicShape line(rank + 1 - axis, 1);
    line.front() = size;
    Tensor column = getColumn(rank - 1 - axis);
    grid = b.binary<AddOp>(
        b.binary<MulOp>(b.reshape(coordinates, line), column), grid);
  }
  return b.cast(grid, theta.getElementType());
}

ArrayRef<Operator> getGridOperators() {
  static constexpr Operator operators[] = {
      {"AffineGrid", 20, importAffineGrid},
      {"GridSample", 16, importGridSample},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
