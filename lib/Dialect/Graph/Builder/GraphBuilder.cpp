// Creates checked ops, constants and views.

#include "Fuse/Dialect/Graph/Builder/GraphBuilder.h"

#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <thread>

using namespace mlir;
using namespace mlir::fgraph;
using fuse::SymbolicShape;

std::optional<double> Tensor::getFloatSplat() const {
  SplatElementsAttr splat;
  if (!value || !isFloat() || !matchPattern(value, m_Constant(&splat)))
    return std::nullopt;
  return splat.getSplatValue<APFloat>().convertToDouble();
}

/// Moves `builder` to the end of `block`, and returns one that stays before it.
/// An unused constant keeps the two apart.
static OpBuilder splitBlockEnd(OpBuilder &builder, Block &block, Location loc) {
  builder.setInsertionPointToEnd(&block);
  auto type = RankedTensorType::get({}, builder.getF32Type());
  return OpBuilder(ConstantOp::create(builder, loc, builder.getZeroAttr(type)));
}

GraphBuilder::GraphBuilder(Block &block, Location loc)
    : builder(loc.getContext()), loc(loc),
      sizes(splitBlockEnd(builder, block, loc), loc) {}

GraphBuilder::~GraphBuilder() = default;

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

/// One constant would be taken for the marker of a dynamic size.
static bool overflows(const fuse::Size &size) {
  return !size.isValid() || size == ShapedType::kDynamic;
}

SymbolicShape GraphBuilder::getShape(Value tensor) {
  return sizes.getShape(tensor);
}

bool GraphBuilder::hasShape(Value tensor, ArrayRef<Size> shape) {
  return llvm::equal(getShape(tensor), shape,
                     [&](const Size &own, const Size &other) {
                       return own == getSizeTable().simplify(other);
                     });
}

void GraphBuilder::admit(ArrayRef<int64_t> shape) {
  for (int64_t size : llvm::make_filter_range(shape, ShapedType::isStatic))
    if (size < 0)
      fail("the size {0} is negative", size);
}

Tensor GraphBuilder::wrap(Value value) {
  if (!value)
    return getNull();
  auto type = llvm::cast<ShapedType>(value.getType());
  Tensor tensor{value, getShape(value), type.getElementType()};
  if (llvm::any_of(tensor.shape, overflows))
    return fail("a size overflows");
  auto shape = llvm::map_to_vector(tensor.shape, [](const Size &size) {
    return size.getConstant().value_or(ShapedType::kDynamic);
  });
  admit(shape);
  if (hasFailed())
    return getNull();
  if (ArrayRef(shape) != type.getShape()) {
    tensor.value =
        ReshapeOp::create(builder, loc, value, materialize(tensor.shape));
    sizes.setShape(tensor.value, tensor.shape);
  }
  return tensor;
}

SmallVector<OpFoldResult> GraphBuilder::materialize(ArrayRef<Size> shape) {
  return llvm::map_to_vector(shape, [&](const Size &given) -> OpFoldResult {
    Size size = getSizeTable().simplify(given);
    if (overflows(size))
      fail("a size overflows");
    if (hasFailed() || size.getConstant())
      return builder.getIndexAttr(hasFailed() ? 0 : size.getOffset());
    return sizes.materialize(size);
  });
}

//===----------------------------------------------------------------------===//
// Creating ops
//===----------------------------------------------------------------------===//

void GraphBuilder::reject(const Diagnostic &complaint) {
  fail("{0}", complaint.str());
}

Operation *GraphBuilder::createOp(OperationState &state) {
  for (Value &operand : state.operands)
    if (!hasFailed() && isa<TensorType>(operand.getType()))
      operand = wrap(operand);
  if (hasFailed())
    return nullptr;
  // Handlers belong to the context, which other threads may be using.
  ScopedDiagnosticHandler handler(
      builder.getContext(),
      [this, owner = std::this_thread::get_id()](Diagnostic &complaint) {
        if (std::this_thread::get_id() != owner)
          return failure();
        reject(complaint);
        return success();
      });
  FailureOr<Operation *> op = createChecked(builder, state);
  if (failed(op)) {
    fail("a '{0}' is invalid", state.name);
    return nullptr;
  }
  inferShape(*op, sizes, [&](fuse::Condition needed) { require(needed); });
  admit(llvm::cast<ShapedType>((*op)->getResultTypes().front()).getShape());
  return hasFailed() ? nullptr : *op;
}

SmallVector<Tensor, 2> GraphBuilder::insert(OperationState &state) {
  SmallVector<Tensor, 2> results(state.types.size(), getNull());
  if (Operation *op = createOp(state))
    for (auto [result, value] : llvm::zip_equal(results, op->getResults()))
      result = wrap(value);
  return results;
}

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

Tensor GraphBuilder::constant(TypedAttr value) {
  if (isa<FloatAttr, IntegerAttr>(value))
    value = DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                   ArrayRef<Attribute>(value));
  OperationState state(loc, ConstantOp::getOperationName());
  ConstantOp::build(builder, state, value.getType(), value);
  return GraphBuilder::insert(state).front();
}

Tensor GraphBuilder::scalar(double value, Type element) {
  if (isa<FloatType>(element))
    return constant(FloatAttr::get(element, value));
  if (std::abs(value) < 0x1p63)
    return integer(static_cast<int64_t>(value), element);
  return fail("{0} cannot hold {1}", element, value);
}

Tensor GraphBuilder::integer(int64_t value, Type element) {
  return constant(IntegerAttr::get(
      element, APInt(64, value).trunc(element.getIntOrFloatBitWidth())));
}

Tensor GraphBuilder::like(Value other, double value) {
  return hasFailed() ? getNull() : scalar(value, getElementTypeOrSelf(other));
}

Tensor GraphBuilder::fromSize(const Size &size) {
  if (!size.isValid())
    return fail("a size overflows");
  OperationState state(loc, FromSizeOp::getOperationName());
  FromSizeOp::build(builder, state,
                    RankedTensorType::get({}, builder.getI64Type()),
                    sizes.materialize(size));
  return insert(state).front();
}

Tensor GraphBuilder::iota(const Size &count, Type element) {
  OperationState state(loc, IotaOp::getOperationName());
  IotaOp::build(builder, state, materialize(count).front(), element);
  return insert(state).front();
}

//===----------------------------------------------------------------------===//
// Casts and views
//===----------------------------------------------------------------------===//

Tensor GraphBuilder::cast(Value input, Type element) {
  Tensor source = wrap(input);
  if (hasFailed() || source.getElementType() == element)
    return source;
  OperationState state(loc, CastOp::getOperationName());
  CastOp::build(builder, state, source, element);
  return insert(state).front();
}

Tensor GraphBuilder::widen(Value input) {
  Tensor source = wrap(input);
  return isa<Float16Type, BFloat16Type>(source.getElementType())
             ? cast(source, builder.getF32Type())
             : source;
}

Tensor GraphBuilder::reshape(Value input, ArrayRef<Size> shape) {
  if (hasFailed() || hasShape(input, shape))
    return wrap(input);
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  return create<ReshapeOp>(input, values, constants);
}

Tensor GraphBuilder::broadcast(Value input, ArrayRef<Size> shape) {
  if (hasFailed() || hasShape(input, shape))
    return wrap(input);
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  admit(constants);
  return create<BroadcastOp>(input, values, constants);
}

Tensor GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  if (hasFailed() || (isIdentityPermutation(permutation) &&
                      permutation.size() == getShape(input).size()))
    return wrap(input);
  return create<TransposeOp>(input, permutation);
}

Tensor GraphBuilder::slice(Value input, ArrayRef<SliceRange> ranges) {
  SymbolicShape starts, shape;
  SmallVector<int64_t> steps;
  for (const auto &[start, count, step] : ranges) {
    starts.push_back(getSizeTable().isAtMost(count, 0) ? 0 : start);
    shape.push_back(count);
    steps.push_back(getSizeTable().isAtMost(count, 1) ? 1 : step);
  }
  if (hasFailed() ||
      (llvm::all_of(starts, [](const Size &start) { return start == 0; }) &&
       llvm::all_of(steps, [](int64_t step) { return step == 1; }) &&
       hasShape(input, shape)))
    return wrap(input);
  auto [knownStarts, startValues] = decomposeMixedValues(materialize(starts));
  auto [knownSizes, sizeValues] = decomposeMixedValues(materialize(shape));
  return create<SliceOp>(input, startValues, sizeValues, knownStarts,
                         knownSizes, steps);
}

Tensor GraphBuilder::slice(Value input, int64_t axis, const SliceRange &range) {
  if (hasFailed())
    return getNull();
  SmallVector<SliceRange> ranges;
  for (const Size &size : getShape(input))
    ranges.push_back({0, size});
  ranges[axis] = range;
  return slice(input, ranges);
}

Tensor GraphBuilder::mergeAxes(Value input, ArrayRef<size_t> counts) {
  if (hasFailed())
    return getNull();
  SymbolicShape shape = getShape(input), merged;
  ArrayRef<Size> rest = shape;
  for (size_t count : counts) {
    merged.push_back(fuse::product(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  return reshape(input, merged);
}
