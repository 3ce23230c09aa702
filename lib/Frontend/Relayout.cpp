// `linalg.pack` and `linalg.unpack` as padding, a reshape and a transpose.

#include "Converters.h"
#include "Formulas.h"
#include "LoopNest.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fuse;

/// The plain tensor is *split* if each tiled axis has become two: the tile's
/// number and the place in it. This transpose packs a split tensor.
template <typename OpTy>
static SmallVector<int64_t> getPackingOrder(OpTy op, int64_t plainRank) {
  ArrayRef<int64_t> tiled = op.getInnerDimsPos();
  SmallVector<int64_t> outer;
  int64_t next = 0;
  for (int64_t axis : llvm::seq(plainRank)) {
    outer.push_back(next);
    next += llvm::is_contained(tiled, axis) ? 2 : 1;
  }
  SmallVector<int64_t> order = outer;
  if (!op.getOuterDimsPerm().empty())
    applyPermutationToVector(order, op.getOuterDimsPerm());
  for (int64_t axis : tiled)
    order.push_back(outer[axis] + 1);
  return order;
}

Value fuse::convertPackOp(Draft &graph, linalg::PackOp op) {
  Value plain = graph.read(op.getSource());
  if (!plain)
    return {};
  DenseMap<int64_t, OpFoldResult> tiles = op.getDimAndTileMapping();
  SymbolicShape split, padding;
  for (auto [axis, size] : llvm::enumerate(graph.getShape(plain))) {
    OpFoldResult given = tiles.lookup(static_cast<int64_t>(axis));
    Size tile = given ? graph.readSize(given) : 1;
    Size count =
        given ? graph.getSizeTable().divide(size + tile - 1, tile) : size;
    padding.push_back(count * tile - size);
    split.push_back(count);
    if (given)
      split.push_back(tile);
  }
  // Without a padding value, the reshape checks that the tiles divide the axes.
  if (Value filler = op.getPaddingValue())
    plain = pad(graph, plain, readTensorOrScalar(graph, filler),
                SymbolicShape(padding.size(), 0), padding);
  return graph.transpose(graph.reshape(plain, split),
                         getPackingOrder(op, op.getSourceType().getRank()));
}

Value fuse::convertUnPackOp(Draft &graph, linalg::UnPackOp op) {
  Value packed = graph.read(op.getSource()), dest = graph.read(op.getDest());
  if (graph.hasFailed())
    return {};
  int64_t rank = op.getDestType().getRank();
  Value split = graph.transpose(
      packed, invertPermutationVector(getPackingOrder(op, rank)));
  SmallVector<size_t> counts(rank, 1);
  for (int64_t axis : op.getInnerDimsPos())
    counts[axis] = 2;
  return graph.extractSlice(graph.mergeAxes(split, counts),
                            SymbolicShape(rank, 0), graph.getShape(dest));
}
