// The sizes of each op's results, in terms of its operands.

#include "GraphDetail.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fgraph;

using Shapes = ReifiedRankedShapedTypeDims;

static int64_t rankOf(Value value) {
  return cast<RankedTensorType>(value.getType()).getRank();
}

static OpFoldResult sizeOf(OpBuilder &builder, Value value, int64_t axis) {
  return tensor::getMixedSize(builder, value.getLoc(), value, axis);
}

/// Gives each result of `op` its static sizes, and `getDynamicSize` for the
/// others.
static LogicalResult reify(OpBuilder &builder, Operation *op, Shapes &shapes,
                           function_ref<OpFoldResult(int64_t)> getDynamicSize) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return failure();
  SmallVector<OpFoldResult> shape;
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    shape.push_back(ShapedType::isDynamic(size) ? getDynamicSize(axis)
                                                : builder.getIndexAttr(size));
  shapes.append(op->getNumResults(), shape);
  return success();
}

static LogicalResult reifyLikeInput(OpBuilder &builder, Operation *op,
                                    Shapes &shapes) {
  return reify(builder, op, shapes, [&](int64_t axis) {
    return sizeOf(builder, op->getOperand(0), axis);
  });
}

/// A dynamic size of a broadcast result, from the first operand that has it.
static OpFoldResult getBroadcastSize(OpBuilder &builder, Operation *op,
                                     int64_t axis) {
  for (Value operand : op->getOperands()) {
    auto type = cast<RankedTensorType>(operand.getType());
    int64_t own = axis + type.getRank() - rankOf(op->getResult(0));
    if (own >= 0 && type.isDynamicDim(own))
      return sizeOf(builder, operand, own);
  }
  llvm_unreachable("a dynamic size comes from an operand");
}

LogicalResult fgraph::detail::reifyElementwiseShape(OpBuilder &builder,
                                                    Operation *op,
                                                    Shapes &shapes) {
  return reify(builder, op, shapes, [&](int64_t axis) {
    return getBroadcastSize(builder, op, axis);
  });
}

LogicalResult fgraph::detail::reifyReducedShape(OpBuilder &builder,
                                                Operation *op,
                                                ArrayRef<int64_t> axes,
                                                bool keepDims, Shapes &shapes) {
  return reify(builder, op, shapes, [&](int64_t axis) {
    for (int64_t reduced : axes)
      if (!keepDims && reduced <= axis)
        ++axis;
    return sizeOf(builder, op->getOperand(0), axis);
  });
}

LogicalResult ConstantOp::reifyResultShapes(OpBuilder &builder,
                                            Shapes &shapes) {
  auto type = dyn_cast<RankedTensorType>(getType());
  if (!type)
    return failure();
  shapes.push_back(getAsIndexOpFoldResult(getContext(), type.getShape()));
  return success();
}

LogicalResult FromSizeOp::reifyResultShapes(OpBuilder &, Shapes &shapes) {
  shapes.emplace_back();
  return success();
}

LogicalResult TransposeOp::reifyResultShapes(OpBuilder &builder,
                                             Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) {
    return sizeOf(builder, getInput(), getPermutation()[axis]);
  });
}

LogicalResult ConcatOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) -> OpFoldResult {
    OpFoldResult first = sizeOf(builder, getInputs().front(), axis);
    if (axis != getAxis())
      return first;
    Value total = getValueOrCreateConstantIndexOp(builder, getLoc(), first);
    for (Value input : getInputs().drop_front())
      total = builder.createOrFold<arith::AddIOp>(
          getLoc(), total,
          getValueOrCreateConstantIndexOp(builder, getLoc(),
                                          sizeOf(builder, input, axis)));
    return total;
  });
}

LogicalResult GatherOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  int64_t indexRank = rankOf(getIndices());
  return reify(builder, *this, shapes, [&](int64_t axis) {
    if (axis < getAxis())
      return sizeOf(builder, getInput(), axis);
    if (axis < getAxis() + indexRank)
      return sizeOf(builder, getIndices(), axis - getAxis());
    return sizeOf(builder, getInput(), axis - indexRank + 1);
  });
}

LogicalResult GatherElementsOp::reifyResultShapes(OpBuilder &builder,
                                                  Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) {
    return sizeOf(builder, getIndices(), axis);
  });
}

LogicalResult GatherNdOp::reifyResultShapes(OpBuilder &builder,
                                            Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) {
    if (axis < rankOf(getIndices()) - 1)
      return sizeOf(builder, getIndices(), axis);
    return sizeOf(builder, getInput(),
                  axis + rankOf(getInput()) - getType().getRank());
  });
}

LogicalResult DenseOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) {
    if (axis < getType().getRank() - 1)
      return sizeOf(builder, getInput(), axis);
    return sizeOf(builder, getWeights(), getTransposed() ? 0 : 1);
  });
}

LogicalResult MatmulOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reify(builder, *this, shapes, [&](int64_t axis) {
    int64_t fromEnd = getType().getRank() - axis;
    if (fromEnd > 2)
      return getBroadcastSize(builder, *this, axis);
    Value source = fromEnd == 2 ? getLhs() : getRhs();
    return sizeOf(builder, source, rankOf(source) - fromEnd);
  });
}

LogicalResult TopKOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reifyLikeInput(builder, *this, shapes);
}

LogicalResult CumsumOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reifyLikeInput(builder, *this, shapes);
}

LogicalResult SoftmaxOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reifyLikeInput(builder, *this, shapes);
}

LogicalResult LayerNormOp::reifyResultShapes(OpBuilder &builder,
                                             Shapes &shapes) {
  return reifyLikeInput(builder, *this, shapes);
}

LogicalResult RmsNormOp::reifyResultShapes(OpBuilder &builder, Shapes &shapes) {
  return reifyLikeInput(builder, *this, shapes);
}
