// The constraints and the result types of convolution and pooling.

#include "GraphDetail.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::fgraph;

using MaybeLoc = std::optional<Location>;

/// How much longer than the input the range of a window's start is, less one.
template <typename Op>
static int64_t getSlack(Op op, ArrayRef<int64_t> window, size_t axis) {
  return op.getPads()[axis] + op.getPads()[axis + window.size()] -
         (window[axis] - 1) * op.getDilations()[axis] - 1;
}

/// The result's shape, with the channels of the input.
template <typename Adaptor>
static FailureOr<SmallVector<int64_t>> inferShape(MaybeLoc loc, Adaptor op,
                                                  ArrayRef<int64_t> window) {
  auto input = cast<RankedTensorType>(op.getInput().getType());
  SmallVector<int64_t> shape(input.getShape());
  if (shape.size() < 3)
    return emitOptionalError(loc, input, " has no spatial axis (C1)");
  if (op.getChannelsFirst())
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  if (shape.back() <= 0)
    return emitOptionalError(
        loc, input, " needs a static, positive number of channels (C1)");

  size_t rank = shape.size() - 2;
  auto fits = [](ArrayRef<int64_t> values, size_t count, int64_t least) {
    return values.size() == count && llvm::all_of(values, [&](int64_t value) {
             return value >= least && llvm::isInt<32>(value);
           });
  };
  if (!fits(window, rank, 1) || !fits(op.getStrides(), rank, 1) ||
      !fits(op.getDilations(), rank, 1) || !fits(op.getPads(), 2 * rank, 0))
    return emitOptionalError(
        loc, "each of ", rank,
        " spatial axes needs a positive window size, stride and dilation, and "
        "two pads that are not negative (C2)");

  for (size_t axis : llvm::seq(rank)) {
    int64_t &size = shape[axis + 1];
    if (ShapedType::isDynamic(size))
      continue;
    int64_t last =
        llvm::checkedAdd(size, getSlack(op, window, axis)).value_or(-1);
    if (size == 0 || last < 0)
      return emitOptionalError(loc, "no window fits spatial axis ", axis,
                               " of ", input, " (C3)");
    size = last / op.getStrides()[axis] + 1;
  }
  return shape;
}

template <typename Adaptor>
static LogicalResult inferPoolType(MaybeLoc loc, Adaptor op,
                                   SmallVectorImpl<Type> &types) {
  FailureOr<SmallVector<int64_t>> shape = inferShape(loc, op, op.getWindow());
  if (succeeded(shape))
    types.push_back(cast<ShapedType>(op.getInput().getType()).clone(*shape));
  return shape;
}

LogicalResult ConvOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  auto input = cast<RankedTensorType>(op.getInput().getType());
  auto weights = cast<RankedTensorType>(op.getWeights().getType());
  if (weights.getRank() != input.getRank() || weights.getRank() < 3 ||
      weights.getElementType() != input.getElementType() ||
      !weights.hasStaticShape())
    return emitOptionalError(loc, "the weights ", weights, " do not suit ",
                             input, " (C4)");
  FailureOr<SmallVector<int64_t>> shape =
      inferShape(loc, op, weights.getShape().drop_back(2));
  if (failed(shape))
    return failure();
  int64_t inputs = weights.getDimSize(weights.getRank() - 2);
  int64_t outputs = weights.getShape().back();
  if (inputs == 0 || outputs == 0 || shape->back() % inputs != 0 ||
      outputs % (shape->back() / inputs) != 0)
    return emitOptionalError(loc, "the weights ", weights, " do not divide ",
                             shape->back(), " channels into groups (C4)");
  shape->back() = outputs;
  types.push_back(input.clone(*shape));
  return success();
}

LogicalResult MaxPoolOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  return inferPoolType(loc, op, types);
}

LogicalResult MeanPoolOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                           Adaptor op,
                                           SmallVectorImpl<Type> &types) {
  return inferPoolType(loc, op, types);
}
