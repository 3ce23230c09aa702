// The builder's ops that shape arithmetic is written in. Each creates its op,
// which checks the operands, and then tries to work out the result's elements.

#include "GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Enough for two pads on every axis.
constexpr int64_t kMaxKnownElements = 64;

static bool canKnowElements(ShapedType type) {
  Type element = type.getElementType();
  return type.hasStaticShape() && type.getNumElements() <= kMaxKnownElements &&
         (element.isSignlessInteger(64) || element.isSignlessInteger(32) ||
          element.isInteger(1));
}

static ShapedType getType(const Tensor &tensor) {
  return cast<ShapedType>(tensor.value.getType());
}

/// The element at `coordinates` of a shape that `tensor` broadcasts to.
static Size getElement(const Tensor &tensor, ArrayRef<int64_t> coordinates) {
  int64_t position = 0;
  for (auto [size, coordinate] : llvm::zip_equal(
           getType(tensor).getShape(), coordinates.take_back(tensor.getRank())))
    position = position * size + (size == 1 ? 0 : coordinate);
  return tensor.elements ? (*tensor.elements)[position] : Size::invalid();
}

Tensor GraphBuilder::wrap(Value value, ArrayRef<Size> shape) {
  auto type = llvm::cast<ShapedType>(value.getType());
  Tensor tensor{value, Sizes(shape)};
  bool knowsMore = false;
  for (auto [size, known] : llvm::zip_equal(tensor.shape, type.getShape())) {
    if (ShapedType::isStatic(known))
      size = known;
    else if (!size.isValid())
      return fail("a size overflows");
    else
      knowsMore |= size.getConstant().has_value();
  }
  if (knowsMore) {
    auto [constants, values] = decomposeMixedValues(materialize(tensor.shape));
    return create<ReshapeOp>(tensor.shape, value, values, constants);
  }
  if (!canKnowElements(type))
    return tensor;
  DenseIntElementsAttr elements;
  if (matchPattern(value, m_Constant(&elements)))
    tensor.elements = llvm::map_to_vector(elements, [](const APInt &bits) {
      return Size(bits.getBitWidth() == 1 ? bits.isOne() : bits.getSExtValue());
    });
  else if (type.getNumElements() == 0)
    tensor.elements.emplace();
  return tensor;
}

Tensor GraphBuilder::fromElements(ArrayRef<Size> shape, ArrayRef<Size> elements,
                                  Type type) {
  if (!llvm::all_of(elements, std::mem_fn(&Size::isValid)))
    fail("a size overflows");
  if (hasFailed())
    return placeholder;
  SmallVector<OpFoldResult> extents = materialize(shape);
  auto tensorType =
      RankedTensorType::get(decomposeMixedValues(extents).first, type);
  SmallVector<APInt> constants;
  for (const Size &element : elements)
    if (std::optional<int64_t> known = element.getConstant())
      constants.emplace_back(type.getIntOrFloatBitWidth(), *known,
                             /*isSigned=*/true, /*implicitTrunc=*/true);
  if (constants.size() == elements.size())
    return constant(DenseElementsAttr::get(tensorType, constants));

  SmallVector<Value> parts;
  for (const Size &element : elements) {
    if (type.isInteger(32)) {
      requireNonNegative(INT32_MAX - element, "the room left in an int32");
      requireNonNegative(element - INT32_MIN, "the room left in an int32");
    }
    Value part = FromSizeOp::create(
        builder, loc, RankedTensorType::get({}, builder.getI64Type()),
        sizes.materializeValue(element));
    if (elements.size() > 1)
      part = ReshapeOp::create(builder, loc, part, materialize(Size(1)));
    parts.push_back(part);
  }
  Value value = parts.size() == 1 ? parts.front()
                                  : ConcatOp::create(builder, loc, parts, 0);
  value = builder.createOrFold<ReshapeOp>(loc, value, extents);
  value = builder.createOrFold<CastOp>(loc, value, type);
  return {value, Sizes(shape), Sizes(elements)};
}

Tensor GraphBuilder::evaluate(const Tensor &result, ArrayRef<Tensor> operands,
                              ElementFn getElement) {
  ShapedType type = getType(result);
  if (hasFailed() || result.elements || !canKnowElements(type) ||
      !llvm::all_of(operands, std::mem_fn(&Tensor::elements)))
    return result;
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  Sizes elements;
  for (int64_t position : llvm::seq(type.getNumElements())) {
    elements.push_back(getElement(delinearize(position, strides)));
    if (!elements.back().isValid())
      return result;
  }
  return fromElements(result.shape, elements, type.getElementType());
}

static Size compareSizes(SizeTable &sizes, Predicate predicate, const Size &lhs,
                         const Size &rhs) {
  switch (predicate) {
  case Predicate::lt:
    return sizes.lessThan(lhs, rhs);
  case Predicate::gt:
    return sizes.lessThan(rhs, lhs);
  case Predicate::le:
    return 1 - sizes.lessThan(rhs, lhs);
  case Predicate::ge:
    return 1 - sizes.lessThan(lhs, rhs);
  case Predicate::ne:
    return sizes.lessThan(lhs, rhs) + sizes.lessThan(rhs, lhs);
  case Predicate::eq:
    return 1 - sizes.lessThan(lhs, rhs) - sizes.lessThan(rhs, lhs);
  }
  llvm_unreachable("every predicate is handled");
}

/// What an elementwise op makes of `x`. Booleans are 0 and 1.
static Size apply(SizeTable &sizes, Operation *op, ArrayRef<Size> x) {
  bool isBool = getElementTypeOrSelf(op->getResult(0)).isInteger(1);
  auto ifBool = [&](const Size &size) {
    return isBool ? size : Size::invalid();
  };
  // A divisor that may be 0 is left to the kernel, which can report it.
  auto divide = [&] {
    bool isSafe = x[1].getConstant() || sizes.isAtMost(1, x[1]) ||
                  x[0].divideExactly(x[1]);
    return isSafe ? sizes.divide(x[0], x[1]) : Size::invalid();
  };
  return llvm::TypeSwitch<Operation *, Size>(op)
      .Case([&](AddOp) { return x[0] + x[1]; })
      .Case([&](SubOp) { return x[0] - x[1]; })
      .Case([&](MulOp) { return x[0] * x[1]; })
      .Case([&](DivOp) { return divide(); })
      .Case([&](RemOp) { return x[0] - divide() * x[1]; })
      .Case([&](NegOp) { return 0 - x[0]; })
      .Case([&](AbsOp) { return sizes.max(x[0], 0 - x[0]); })
      .Case([&](MinOp) { return sizes.min(x[0], x[1]); })
      .Case([&](MaxOp) { return sizes.max(x[0], x[1]); })
      .Case([&](NotOp) { return ifBool(1 - x[0]); })
      .Case([&](AndOp) { return ifBool(x[0] * x[1]); })
      .Case([&](OrOp) { return ifBool(sizes.max(x[0], x[1])); })
      .Case([&](XorOp) {
        return ifBool(compareSizes(sizes, Predicate::ne, x[0], x[1]));
      })
      .Case([&](SelectOp) { return x[0] * x[1] + (1 - x[0]) * x[2]; })
      .Case([&](CompareOp compare) {
        return compareSizes(sizes, compare.getPredicate(), x[0], x[1]);
      })
      .Case([&](CastOp) {
        return isBool ? compareSizes(sizes, Predicate::ne, x[0], 0) : x[0];
      })
      .Default(Size::invalid());
}

Tensor GraphBuilder::elementwise(OperationState &state,
                                 ArrayRef<Tensor> operands) {
  Sizes shape;
  for (const Tensor &operand : operands) {
    shape = broadcastShapes(shape, operand.shape);
    state.addOperands(operand.value);
  }
  if (state.types.empty())
    state.addTypes(operands.back().value.getType());
  Tensor result = finish(state, shape).front();
  return evaluate(result, operands, [&](ArrayRef<int64_t> at) {
    return apply(sizes, result.value.getDefiningOp(),
                 llvm::map_to_vector(operands, [&](const Tensor &operand) {
                   return getElement(operand, at);
                 }));
  });
}

Tensor GraphBuilder::cast(const Tensor &input, Type type) {
  if (input.getElementType() == type)
    return input;
  OperationState state(loc, CastOp::getOperationName());
  state.addTypes(getType(input).clone(type));
  Tensor result = elementwise(state, input);
  if (isa<Float32Type, Float64Type>(type) && input.elements &&
      input.elements->size() == 1)
    result.castFrom = input.elements->front();
  return result;
}

Tensor GraphBuilder::iota(const Size &count, Type type) {
  OperationState state(loc, IotaOp::getOperationName());
  IotaOp::build(builder, state, materialize(count).front(), type);
  return evaluate(finish(state, count).front(), {},
                  [](ArrayRef<int64_t> at) { return at[0]; });
}

Tensor GraphBuilder::reshape(const Tensor &input, ArrayRef<Size> shape) {
  if (input.shape == shape)
    return input;
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  Tensor result = create<ReshapeOp>(shape, input.value, values, constants);
  return evaluate(result, input, [&](ArrayRef<int64_t> at) {
    return (*input.elements)[linearize(
        at, computeStrides(getType(result).getShape()))];
  });
}

Tensor GraphBuilder::broadcast(const Tensor &input, ArrayRef<Size> shape) {
  if (input.shape == shape)
    return input;
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  return evaluate(create<BroadcastOp>(shape, input.value, values, constants),
                  input,
                  [&](ArrayRef<int64_t> at) { return getElement(input, at); });
}

Tensor GraphBuilder::transpose(const Tensor &input,
                               ArrayRef<int64_t> permutation) {
  Sizes shape;
  for (int64_t axis : permutation)
    shape.push_back(input.getDim(axis));
  Tensor result = create<TransposeOp>(shape, input.value, permutation);
  return evaluate(result, input, [&](ArrayRef<int64_t> at) {
    return getElement(
        input, applyPermutation(at, invertPermutationVector(permutation)));
  });
}

Tensor GraphBuilder::slice(const Tensor &input, ArrayRef<Span> spans) {
  Sizes starts, shape;
  SmallVector<int64_t> steps;
  for (const Span &span : spans) {
    starts.push_back(span.count == 0 ? 0 : span.start);
    shape.push_back(span.count);
    steps.push_back(sizes.isAtMost(span.count, 1) ? 1 : span.step);
  }
  auto [knownStarts, startValues] = decomposeMixedValues(materialize(starts));
  auto [knownSizes, sizeValues] = decomposeMixedValues(materialize(shape));
  Tensor result = create<SliceOp>(shape, input.value, startValues, sizeValues,
                                  knownStarts, knownSizes, steps);
  if (!startValues.empty())
    return result;
  return evaluate(result, input, [&](ArrayRef<int64_t> at) {
    SmallVector<int64_t> source = computeElementwiseMul(at, steps);
    for (auto [coordinate, start] : llvm::zip_equal(source, starts))
      coordinate += start.getConstant().value_or(0);
    return getElement(input, source);
  });
}

Tensor GraphBuilder::slice(const Tensor &input, int64_t axis,
                           const Span &span) {
  if (hasFailed() || (span.start == 0 && span.count == input.getDim(axis)))
    return input;
  SmallVector<Span> spans;
  for (const Size &size : input.shape)
    spans.push_back({0, size});
  spans[axis] = span;
  return slice(input, spans);
}

Tensor GraphBuilder::concat(ArrayRef<Tensor> inputs, int64_t axis) {
  if (hasFailed() || inputs.size() == 1)
    return inputs.front();
  Sizes shape = inputs.front().shape;
  for (const Tensor &input : inputs.drop_front()) {
    if (input.shape.size() != shape.size())
      return fail("the ranks {0} and {1} differ", shape.size(),
                  input.getRank());
    for (int64_t other : llvm::seq(input.getRank()))
      shape[other] = other == axis ? shape[other] + input.shape[other]
                                   : unify(shape[other], input.shape[other],
                                           "the sizes of axis " + Twine(other));
  }
  SmallVector<Value> values =
      llvm::map_to_vector(inputs, std::mem_fn(&Tensor::value));
  Tensor result = create<ConcatOp>(shape, values, axis);
  return evaluate(result, inputs, [&](ArrayRef<int64_t> at) {
    SmallVector<int64_t> within(at);
    const Tensor *input = inputs.begin();
    for (; within[axis] >= getType(*input).getDimSize(axis); ++input)
      within[axis] -= getType(*input).getDimSize(axis);
    return getElement(*input, within);
  });
}

Tensor GraphBuilder::gather(const Tensor &input, const Tensor &indices,
                            int64_t axis) {
  if (hasFailed())
    return placeholder;
  Sizes shape = input.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(),
               indices.shape.end());
  Tensor result = create<GatherOp>(shape, input.value, indices.value, axis);
  return evaluate(result, {input, indices}, [&](ArrayRef<int64_t> at) {
    int64_t size = getType(input).getDimSize(axis);
    std::optional<int64_t> index =
        getElement(indices, at.slice(axis, indices.getRank())).getConstant();
    if (!index || *index < -size || *index >= size)
      return Size::invalid();
    SmallVector<int64_t> source(at.take_front(axis));
    source.push_back(*index < 0 ? *index + size : *index);
    llvm::append_range(source, at.drop_front(axis + indices.getRank()));
    return getElement(input, source);
  });
}

} // namespace mlir::fuse::onnx_import
