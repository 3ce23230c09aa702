// Upstream's padding wraps each operand in a `tensor.pad`, which is a copy.
// Here an operand's producer writes to the larger tensor in the first place.

#include "Padding.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace mlir::ftensor;
using Shape = SmallVector<OpFoldResult>;

static tensor::ExtractSliceOp sliceFromOrigin(OpBuilder &builder, Value whole,
                                              const Shape &sizes) {
  return tensor::ExtractSliceOp::create(
      builder, whole.getLoc(), whole,
      Shape(sizes.size(), builder.getIndexAttr(0)), sizes,
      Shape(sizes.size(), builder.getIndexAttr(1)));
}

/// The tensor of shape `padded` whose start `value` is, if there is one.
static Value findPadded(Value value, ArrayRef<int64_t> padded) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || !slice.hasZeroOffset() || !slice.hasUnitStride() ||
      slice.getSourceType().getShape() != padded)
    return nullptr;
  for (int64_t dim : llvm::seq(slice.getType().getRank()))
    if (ShapedType::isDynamic(padded[dim]) &&
        !ValueBoundsConstraintSet::areEqual({value, dim},
                                            {slice.getSource(), dim})
             .value_or(false))
      return nullptr;
  return slice.getSource();
}

/// `value`, with each dimension extended to its entry in `sizes` unless 0.
static Value padOperand(RewriterBase &rewriter, Value value,
                        ArrayRef<int64_t> sizes, int64_t from) {
  auto type = cast<RankedTensorType>(value.getType());
  SmallVector<int64_t> padded(type.getShape()), vector;
  for (auto [extent, size] : llvm::zip(padded, sizes)) {
    extent = size ? size : extent;
    vector.push_back(size ? size : 1);
  }
  if (ArrayRef(padded) == type.getShape())
    return value;
  if (Value whole = findPadded(value, padded))
    return whole;

  OpBuilder::InsertionGuard guard(rewriter);
  Location loc = value.getLoc();
  // An op that overwrites a new tensor can as well write to part of another.
  auto producer = value.getDefiningOp<linalg::LinalgOp>();
  OpOperand *destination = nullptr;
  if (producer && producer.getNumDpsInits() == 1 &&
      producer.getDpsInits()[0].getDefiningOp<tensor::EmptyOp>()) {
    destination = producer.getDpsInitOperand(0);
    rewriter.setInsertionPoint(producer);
  }
  Shape own = tensor::getMixedSizes(rewriter, loc,
                                    destination ? destination->get() : value);
  Shape shape = own;
  for (auto [extent, size] : llvm::zip(shape, sizes))
    if (size)
      extent = rewriter.getIndexAttr(size);

  Type element = type.getElementType();
  auto start = value.getDefiningOp<linalg::FillOp>();
  // A fill with +0 would be merged with that of some sums, and then copied.
  Value filler = start
                     ? start.value()
                     : arith::ConstantOp::create(
                           rewriter, loc,
                           isa<FloatType>(element)
                               ? TypedAttr(rewriter.getFloatAttr(element, -0.0))
                               : rewriter.getZeroAttr(element));
  auto fill = linalg::FillOp::create(
      rewriter, loc, filler,
      Value(tensor::EmptyOp::create(rewriter, loc, shape, element)));
  MLIRContext *context = rewriter.getContext();
  fill->setAttr(kScheduleAttr,
                ScheduleAttr::get(
                    context, from,
                    LevelAttr::get(context, Tiling::Peeled, vector), vector));
  if (start)
    return fill.result();

  if (destination) {
    destination->set(sliceFromOrigin(rewriter, fill.result(), own));
    value.setType(destination->get().getType());
    rewriter.setInsertionPointAfter(producer);
  }
  auto whole = tensor::InsertSliceOp::create(
      rewriter, loc, value, fill.result(),
      Shape(own.size(), rewriter.getIndexAttr(0)), own,
      Shape(own.size(), rewriter.getIndexAttr(1)));
  // Its other readers then find it padded.
  if (destination)
    rewriter.replaceAllUsesExcept(value, sliceFromOrigin(rewriter, whole, own),
                                  whole);
  return whole;
}

/// The indexing map of `operand`, or none if it needs no padding.
static AffineMap getMapToPad(OpOperand &operand) {
  if (auto attention = dyn_cast<OnlineAttentionOp>(operand.getOwner()))
    return attention.isScoreInput(operand)
               ? AffineMap()
               : attention.getMatchingIndexingMap(&operand);
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  return op.isScalar(&operand) ? AffineMap()
                               : op.getMatchingIndexingMap(&operand);
}

/// Whether `operand` is no larger than its part of a tile of `sizes`.
static bool fits(OpOperand &operand, AffineMap map, ArrayRef<int64_t> sizes) {
  if (!map.isProjectedPermutation())
    return false;
  for (auto [dim, size] : llvm::enumerate(applyPermutationMap(map, sizes))) {
    if (size == 0)
      continue;
    FailureOr<int64_t> bound = ValueBoundsConstraintSet::computeConstantBound(
        presburger::BoundType::UB, {operand.get(), static_cast<int64_t>(dim)},
        nullptr,
        /*closedUB=*/true);
    if (failed(bound) || *bound > size)
      return false;
  }
  return true;
}

LogicalResult fuse::padTile(RewriterBase &rewriter, Operation *op,
                            ArrayRef<int64_t> sizes, int64_t from) {
  // The added iterations compute on arbitrary numbers.
  if (!isa<linalg::GenericOp, OnlineAttentionOp>(op) ||
      !isMemoryEffectFree(op) || op->walk([](tensor::ExtractOp) {
                                     return WalkResult::interrupt();
                                   }).wasInterrupted())
    return failure();
  for (auto [size, iterator] :
       llvm::zip(sizes, cast<TilingInterface>(op).getLoopIteratorTypes()))
    if (size != 0 && !linalg::isParallelIterator(iterator))
      return failure();
  for (OpOperand &operand : op->getOpOperands())
    if (AffineMap map = getMapToPad(operand); map && !fits(operand, map, sizes))
      return failure();

  auto inits = cast<DestinationStyleOpInterface>(op).getDpsInits();
  auto shapes = llvm::map_to_vector(inits, [&](Value init) {
    return tensor::getMixedSizes(rewriter, op->getLoc(), init);
  });
  for (OpOperand &operand : op->getOpOperands())
    if (AffineMap map = getMapToPad(operand))
      operand.set(padOperand(rewriter, operand.get(),
                             applyPermutationMap(map, sizes), from));
  rewriter.setInsertionPointAfter(op);
  for (auto [result, init, shape] :
       llvm::zip(op->getResults(), inits, shapes)) {
    if (result.getType() == init.getType())
      continue;
    result.setType(init.getType());
    auto part = sliceFromOrigin(rewriter, result, shape);
    rewriter.replaceAllUsesExcept(result, part, part);
  }
  return success();
}
