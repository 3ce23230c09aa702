// Spells an append as an insertion.

#include "Fuse/Dialect/Graph/Transforms/Appends.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_EXPANDAPPENDS
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

Value fgraph::insertAlong(OpBuilder &builder, Location loc, Value added,
                          Value cache, int64_t axis, OpFoldResult place) {
  // Dense layers make keys with the positions before the heads. In that order
  // the transposes cancel, and split no loop of the layer.
  auto order =
      llvm::to_vector(llvm::seq(cast<ShapedType>(cache.getType()).getRank()));
  if (axis > 1)
    std::rotate(&order[1], &order[axis], &order[axis] + 1);
  Value source = builder.createOrFold<TransposeOp>(loc, added, order);

  auto positions = dyn_cast<Value>(place);
  if (positions && positions.getType().isIndex())
    positions = nullptr;
  SmallVector<OpFoldResult> offsets(order.size(), builder.getIndexAttr(0));
  if (!positions)
    offsets[axis] = place;
  auto [constants, values] = decomposeMixedValues(offsets);
  return InsertOp::create(builder, loc, source, cache, positions, values,
                          constants, invertPermutationVector(order),
                          positions ? axis : 0);
}

/// `vector` along the first of `rank` axes.
static Value asFirstAxis(OpBuilder &builder, Location loc, Value vector,
                         size_t rank) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, loc, vector);
  sizes.resize(rank, builder.getIndexAttr(1));
  return ReshapeOp::create(builder, loc, vector, sizes);
}

static Value countAlong(OpBuilder &builder, Location loc, Value tensor,
                        int64_t axis) {
  return IotaOp::create(builder, loc,
                        tensor::getMixedSize(builder, loc, tensor, axis),
                        builder.getI64Type());
}

Value fgraph::getPositions(OpBuilder &builder, AppendOp append) {
  Location loc = append.getLoc();
  Value steps = countAlong(builder, loc, append.getAdded(), append.getAxis());
  return AddOp::create(builder, loc,
                       asFirstAxis(builder, loc, append.getStarts(), 2), steps);
}

/// append(past, added, starts, n) =
///     insert(added, concat(position < starts ? past : 0, zeros up to n))
static void expand(AppendOp append) {
  IRRewriter b(append);
  Location loc = append.getLoc();
  int64_t axis = append.getAxis();
  Value past = append.getPast();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, past);
  Value zero = ConstantOp::create(b, loc,
                                  b.getZeroAttr(RankedTensorType::get(
                                      {}, append.getType().getElementType())));
  Value position =
      asFirstAxis(b, loc, countAlong(b, loc, past, axis), sizes.size() - axis);
  Value isKept =
      CompareOp::create(b, loc, Predicate::lt, position,
                        asFirstAxis(b, loc, append.getStarts(), sizes.size()));
  Value kept = SelectOp::create(b, loc, isKept, past, zero);

  Value length = b.createOrFold<tensor::DimOp>(loc, past, axis);
  sizes[axis] =
      arith::SubIOp::create(b, loc, append.getLength(), length).getResult();
  Value room = BroadcastOp::create(b, loc, zero, sizes);
  Value cache = ConcatOp::create(b, loc, ValueRange{kept, room}, axis);
  Value present = insertAlong(b, loc, append.getAdded(), cache, axis,
                              getPositions(b, append));
  // The starts may have told the number of rows, which the type leaves open.
  sizes[axis] = append.getLength();
  b.replaceOp(append, b.createOrFold<ReshapeOp>(loc, present, sizes));
}

namespace {
struct ExpandAppends : fgraph::impl::ExpandAppendsBase<ExpandAppends> {
  void runOnOperation() override { getOperation()->walk(expand); }
};
} // namespace
