// Checks the ops' numbered constraints, and infers their result types.

#include "GraphDetail.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::fgraph;

using MaybeLoc = std::optional<Location>;
using Shape = SmallVector<int64_t>;

static RankedTensorType typeOf(Value value) {
  return cast<RankedTensorType>(value.getType());
}

static bool mayBeEqual(int64_t a, int64_t b) {
  return a == b || ShapedType::isDynamic(a) || ShapedType::isDynamic(b);
}

/// Of two sizes that are equal at run time, the one that says more.
static int64_t refine(int64_t a, int64_t b) {
  return ShapedType::isDynamic(a) ? b : a;
}

static bool broadcastsTo(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return from.size() <= to.size() &&
         llvm::equal(from, to.take_back(from.size()), [](int64_t a, int64_t b) {
           return a == 1 || mayBeEqual(a, b);
         });
}

FailureOr<Shape> fgraph::broadcastShapes(ArrayRef<int64_t> lhs,
                                         ArrayRef<int64_t> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Shape shape(lhs);
  for (auto [size, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(rhs))) {
    if (other == 1)
      continue;
    if (size != 1 && !mayBeEqual(size, other))
      return failure();
    size = size == 1 ? other : refine(size, other);
  }
  return shape;
}

static LogicalResult checkAxis(MaybeLoc loc, Value input, int64_t axis) {
  if (axis >= 0 && axis < typeOf(input).getRank())
    return success();
  return emitOptionalError(loc, input.getType(), " has no axis ", axis,
                           " (C1)");
}

static LogicalResult checkElementTypes(MaybeLoc loc, ValueRange values,
                                       StringRef constraint) {
  Type first = getElementTypeOrSelf(values.front());
  for (Value value : values)
    if (Type other = getElementTypeOrSelf(value); other != first)
      return emitOptionalError(loc, "the element types ", first, " and ", other,
                               " differ (", constraint, ")");
  return success();
}

static LogicalResult checkDynamicCount(MaybeLoc loc, ArrayRef<int64_t> list,
                                       ValueRange values) {
  size_t expected = llvm::count_if(list, ShapedType::isDynamic);
  if (expected == values.size())
    return success();
  return emitOptionalError(loc, "expected ", expected,
                           " dynamic entries, but got ", values.size(),
                           " (C1)");
}

/// The product of the static sizes, unless it overflows.
static std::optional<int64_t> getStaticProduct(ArrayRef<int64_t> shape) {
  std::optional<int64_t> product = 1;
  for (int64_t size : shape)
    if (product && ShapedType::isStatic(size))
      product = llvm::checkedMul(*product, size);
  return product;
}

static LogicalResult checkSizes(MaybeLoc loc, ArrayRef<int64_t> sizes,
                                ValueRange values) {
  for (int64_t size : sizes)
    if (size < 0 && ShapedType::isStatic(size))
      return emitOptionalError(loc, "the size ", size, " is negative (C1)");
  if (!getStaticProduct(sizes))
    return emitOptionalError(loc, "the number of elements overflows (C1)");
  return checkDynamicCount(loc, sizes, values);
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

LogicalResult
fgraph::detail::inferElementwiseType(MaybeLoc loc, ValueRange operands,
                                     ValueRange values, Type resultElement,
                                     SmallVectorImpl<Type> &types) {
  size_t tensors =
      llvm::count_if(operands.getTypes(), llvm::IsaPred<RankedTensorType>);
  if (tensors != 0 && tensors != operands.size())
    return emitOptionalError(loc, "the operands mix tensors and scalars (C1)");
  if (failed(checkElementTypes(loc, values, "C3")))
    return failure();
  if (!resultElement)
    resultElement = getElementTypeOrSelf(values.front());
  if (tensors == 0) {
    types.push_back(resultElement);
    return success();
  }

  FailureOr<Shape> shape = Shape();
  for (Value operand : operands) {
    shape = broadcastShapes(*shape, typeOf(operand).getShape());
    if (failed(shape))
      return emitOptionalError(loc, "the shapes of ", operands.getTypes(),
                               " do not broadcast (C2)");
  }
  types.push_back(RankedTensorType::get(*shape, resultElement));
  return success();
}

LogicalResult CastOp::verify() {
  Type expected = getElementTypeOrSelf(getType());
  if (auto tensor = dyn_cast<RankedTensorType>(getInput().getType()))
    expected = tensor.clone(expected);
  if (getType() != expected)
    return emitOpError("changes more than the element type (C1)");
  return success();
}

//===----------------------------------------------------------------------===//
// Sources, views and gathers
//===----------------------------------------------------------------------===//

LogicalResult ConstantOp::verify() {
  if (isa<FloatAttr, IntegerAttr, DenseIntOrFPElementsAttr,
          DenseResourceElementsAttr, FileAttr>(getValue()))
    return success();
  return emitOpError(
      "needs a number, dense elements, a dense resource or a file (C1)");
}

LogicalResult IotaOp::verify() {
  if (getStaticSizes().size() != 1 || getStaticSizes() != getType().getShape())
    return emitOpError("needs one size, which is the result's (C1)");
  return checkSizes(getLoc(), getStaticSizes(), getSizes());
}

LogicalResult ReshapeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  if (failed(checkSizes(loc, op.getStaticSizes(), op.getSizes())))
    return failure();
  RankedTensorType input = typeOf(op.getInput());
  RankedTensorType result = input.clone(op.getStaticSizes());
  if (input.hasStaticShape() && result.hasStaticShape() &&
      getStaticProduct(input.getShape()) != result.getNumElements())
    return emitOptionalError(loc, input, " and ", result,
                             " differ in their number of elements (C2)");
  types.push_back(result);
  return success();
}

LogicalResult BroadcastOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  if (failed(checkSizes(loc, op.getStaticSizes(), op.getSizes())))
    return failure();
  RankedTensorType input = typeOf(op.getInput());
  RankedTensorType result = input.clone(op.getStaticSizes());
  if (!broadcastsTo(input.getShape(), result.getShape()))
    return emitOptionalError(loc, input, " does not broadcast to ", result,
                             " (C2)");
  types.push_back(result);
  return success();
}

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  RankedTensorType input = typeOf(op.getInput());
  ArrayRef<int64_t> permutation = op.getPermutation();
  if (int64_t(permutation.size()) != input.getRank() ||
      !isPermutationVector(permutation))
    return emitOptionalError(loc, "[", permutation,
                             "] is no permutation of the axes of ", input,
                             " (C1)");
  types.push_back(input.clone(applyPermutation(input.getShape(), permutation)));
  return success();
}

/// Whether a slice is known to read outside an axis of size `extent`.
static bool readsOutside(int64_t offset, int64_t size, int64_t step,
                         int64_t extent) {
  if (size == 0 || ShapedType::isDynamic(size) || ShapedType::isDynamic(offset))
    return false;
  std::optional<int64_t> last = llvm::checkedMulAdd(size - 1, step, offset);
  return !last || std::min(offset, *last) < 0 ||
         (ShapedType::isStatic(extent) && std::max(offset, *last) >= extent);
}

LogicalResult SliceOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                        SmallVectorImpl<Type> &types) {
  RankedTensorType input = typeOf(op.getInput());
  ArrayRef<int64_t> offsets = op.getStaticOffsets(),
                    sizes = op.getStaticSizes(), steps = op.getSteps();
  if (failed(checkSizes(loc, sizes, op.getSizes())) ||
      failed(checkDynamicCount(loc, offsets, op.getOffsets())))
    return failure();
  if (!llvm::all_equal({input.getShape().size(), offsets.size(), sizes.size(),
                        steps.size()}) ||
      llvm::is_contained(steps, 0))
    return emitOptionalError(loc, "each axis of ", input,
                             " needs an offset, a size and a step other than 0 "
                             "(C2)");
  for (auto [axis, extent] : llvm::enumerate(input.getShape()))
    if (readsOutside(offsets[axis], sizes[axis], steps[axis], extent))
      return emitOptionalError(loc, "the slice reads outside axis ", axis,
                               " of ", input, " (C3)");
  types.push_back(input.clone(sizes));
  return success();
}

LogicalResult ConcatOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  ValueRange inputs = op.getInputs();
  if (inputs.empty())
    return emitOptionalError(loc, "there is nothing to join (C1)");
  if (failed(checkAxis(loc, inputs.front(), op.getAxis())) ||
      failed(checkElementTypes(loc, inputs, "C2")))
    return failure();

  Shape shape(typeOf(inputs.front()).getShape());
  for (Value input : inputs.drop_front()) {
    ArrayRef<int64_t> next = typeOf(input).getShape();
    bool agrees = next.size() == shape.size();
    for (int64_t axis = 0; agrees && axis < int64_t(shape.size()); ++axis) {
      if (axis != op.getAxis()) {
        agrees = mayBeEqual(shape[axis], next[axis]);
        shape[axis] = refine(shape[axis], next[axis]);
      } else if (ShapedType::isDynamicShape({shape[axis], next[axis]})) {
        shape[axis] = ShapedType::kDynamic;
      } else {
        agrees = !llvm::AddOverflow(shape[axis], next[axis], shape[axis]);
      }
    }
    if (!agrees)
      return emitOptionalError(loc, inputs.getTypes(),
                               " cannot be joined along axis ", op.getAxis(),
                               " (C2)");
  }
  types.push_back(typeOf(inputs.front()).clone(shape));
  return success();
}

LogicalResult GatherOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  if (failed(checkAxis(loc, op.getInput(), op.getAxis())))
    return failure();
  RankedTensorType input = typeOf(op.getInput());
  Shape shape(input.getShape().take_front(op.getAxis()));
  llvm::append_range(shape, typeOf(op.getIndices()).getShape());
  llvm::append_range(shape, input.getShape().drop_front(op.getAxis() + 1));
  types.push_back(input.clone(shape));
  return success();
}

LogicalResult GatherElementsOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                                 Adaptor op,
                                                 SmallVectorImpl<Type> &types) {
  if (failed(checkAxis(loc, op.getInput(), op.getAxis())))
    return failure();
  RankedTensorType input = typeOf(op.getInput());
  RankedTensorType indices = typeOf(op.getIndices());
  auto fits = [&](int64_t axis) {
    return axis == op.getAxis() || input.isDynamicDim(axis) ||
           indices.isDynamicDim(axis) ||
           indices.getDimSize(axis) <= input.getDimSize(axis);
  };
  if (indices.getRank() != input.getRank() ||
      !llvm::all_of(llvm::seq(input.getRank()), fits))
    return emitOptionalError(loc, "the indices ", indices, " do not fit ",
                             input, " (C2)");
  types.push_back(input.clone(indices.getShape()));
  return success();
}

LogicalResult GatherNdOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                           Adaptor op,
                                           SmallVectorImpl<Type> &types) {
  RankedTensorType input = typeOf(op.getInput());
  RankedTensorType indices = typeOf(op.getIndices());
  int64_t batch = op.getBatchDims();
  if (batch < 0 || batch >= std::min(input.getRank(), indices.getRank()) ||
      !llvm::equal(input.getShape().take_front(batch),
                   indices.getShape().take_front(batch), mayBeEqual))
    return emitOptionalError(loc, input, " and ", indices, " do not share ",
                             batch, " batch axes (C1)");
  int64_t depth = indices.getShape().back();
  if (depth < 1 || depth > input.getRank() - batch)
    return emitOptionalError(loc, "the last axis of ", indices,
                             " does not index ", input, " (C2)");
  Shape shape(indices.getShape().drop_back());
  llvm::append_range(shape, input.getShape().drop_front(batch + depth));
  types.push_back(input.clone(shape));
  return success();
}

LogicalResult ScatterOp::verify() {
  if (failed(checkAxis(getLoc(), getInput(), getAxis())) ||
      failed(checkElementTypes(getLoc(), {getInput(), getUpdates()}, "C2")))
    return failure();
  RankedTensorType updates = getUpdates().getType();
  Shape open(getType().getShape());
  open[getAxis()] = ShapedType::kDynamic;
  if (failed(verifyCompatibleShape(open, updates.getShape())))
    return emitOpError("has updates ")
           << updates << " that do not fit " << getType() << " (C2)";
  if (failed(verifyCompatibleShape(getIndices().getType().getShape(),
                                   updatesSlices()
                                       ? updates.getShape().slice(getAxis(), 1)
                                       : updates.getShape())))
    return emitOpError("has indices ")
           << getIndices().getType() << " that do not fit " << updates
           << " (C3)";
  if (updates.getElementType().isInteger(1) &&
      llvm::is_contained({Combiner::add, Combiner::mul}, getCombiner()))
    return emitOpError("cannot add or multiply booleans (C4)");
  return success();
}

//===----------------------------------------------------------------------===//
// Contractions, reductions and normalizations
//===----------------------------------------------------------------------===//

static LogicalResult checkContraction(MaybeLoc loc, ValueRange operands,
                                      int64_t rhsDepth) {
  if (!mayBeEqual(typeOf(operands.front()).getShape().back(), rhsDepth))
    return emitOptionalError(loc, operands.getTypes(),
                             " differ in the size that is summed over (C2)");
  return checkElementTypes(loc, operands, "C3");
}

LogicalResult DenseOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                        SmallVectorImpl<Type> &types) {
  RankedTensorType input = typeOf(op.getInput());
  RankedTensorType weights = typeOf(op.getWeights());
  if (input.getRank() < 1 || weights.getRank() != 2)
    return emitOptionalError(loc,
                             "expected an input with an axis and weights with "
                             "two, but got ",
                             input, " and ", weights, " (C1)");
  unsigned depthAxis = op.getTransposed() ? 1 : 0;
  if (failed(checkContraction(loc, op.getOperands(),
                              weights.getDimSize(depthAxis))))
    return failure();
  Shape shape(input.getShape());
  shape.back() = weights.getDimSize(1 - depthAxis);
  types.push_back(input.clone(shape));
  return success();
}

LogicalResult MatmulOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  ArrayRef<int64_t> lhs = typeOf(op.getLhs()).getShape();
  ArrayRef<int64_t> rhs = typeOf(op.getRhs()).getShape();
  if (lhs.size() < 2 || rhs.size() < 2)
    return emitOptionalError(loc, "each of ", op.getOperands().getTypes(),
                             " needs at least two axes (C1)");
  if (failed(checkContraction(loc, op.getOperands(), rhs.drop_back().back())))
    return failure();
  FailureOr<Shape> shape = broadcastShapes(lhs.drop_back(2), rhs.drop_back(2));
  if (failed(shape))
    return emitOptionalError(loc, "the batch axes of ",
                             op.getOperands().getTypes(),
                             " do not broadcast (C4)");
  shape->append({lhs.drop_back().back(), rhs.back()});
  types.push_back(typeOf(op.getLhs()).clone(*shape));
  return success();
}

LogicalResult fgraph::detail::inferReducedType(MaybeLoc loc, Value input,
                                               ArrayRef<int64_t> axes,
                                               bool keepDims,
                                               SmallVectorImpl<Type> &types) {
  if (!llvm::is_sorted(axes) || llvm::adjacent_find(axes) != axes.end())
    return emitOptionalError(loc, "the axes [", axes, "] do not increase (C1)");
  Shape shape(typeOf(input).getShape());
  for (int64_t axis : llvm::reverse(axes)) {
    if (failed(checkAxis(loc, input, axis)))
      return failure();
    if (keepDims)
      shape[axis] = 1;
    else
      shape.erase(shape.begin() + axis);
  }
  types.push_back(typeOf(input).clone(shape));
  return success();
}

LogicalResult fgraph::detail::inferPositionType(MaybeLoc loc, Value input,
                                                int64_t axis, bool keepDims,
                                                SmallVectorImpl<Type> &types) {
  if (failed(inferReducedType(loc, input, axis, keepDims, types)))
    return failure();
  if (typeOf(input).getDimSize(axis) == 0)
    return emitOptionalError(loc, "axis ", axis, " of ", input.getType(),
                             " is empty (C2)");
  types.back() = cast<RankedTensorType>(types.back())
                     .clone(IntegerType::get(input.getContext(), 64));
  return success();
}

LogicalResult TopKOp::inferReturnTypes(MLIRContext *context, MaybeLoc loc,
                                       Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  if (failed(checkAxis(loc, op.getInput(), op.getAxis())))
    return failure();
  RankedTensorType input = typeOf(op.getInput());
  Shape shape(input.getShape());
  int64_t &size = shape[op.getAxis()];
  if (op.getK() < 0 || (ShapedType::isStatic(size) && op.getK() > size))
    return emitOptionalError(loc, "cannot take ", op.getK(),
                             " elements along axis ", op.getAxis(), " of ",
                             input, " (C2)");
  size = op.getK();
  types.append(
      {input.clone(shape), input.clone(shape, IntegerType::get(context, 64))});
  return success();
}

LogicalResult CumsumOp::verify() {
  return checkAxis(getLoc(), getInput(), getAxis());
}

LogicalResult SoftmaxOp::verify() {
  return checkAxis(getLoc(), getInput(), getAxis());
}

static LogicalResult verifyNorm(Operation *op, int64_t axis) {
  Value input = op->getOperand(0);
  if (failed(checkAxis(op->getLoc(), input, axis)) ||
      failed(checkElementTypes(op->getLoc(), op->getOperands(), "C2")))
    return failure();
  for (Value operand : op->getOperands().drop_front())
    if (!broadcastsTo(typeOf(operand).getShape(), typeOf(input).getShape()))
      return emitError(op->getLoc())
             << operand.getType() << " does not broadcast to "
             << input.getType() << " (C3)";
  return success();
}

LogicalResult LayerNormOp::verify() { return verifyNorm(*this, getAxis()); }

LogicalResult RmsNormOp::verify() { return verifyNorm(*this, getAxis()); }
