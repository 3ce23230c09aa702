// Creates checked ops and constants, and decides what to assume of sizes.

#include "GraphBuilder.h"

#include "Limits.h"
#include "ModelFile.h"

#include "Fuse/Dialect/Graph/IR/Sizes.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Enough for two pads on every axis.
constexpr int64_t kMaxListedElements = 64;

std::optional<double> Tensor::getFloatSplat() const {
  SplatElementsAttr splat;
  if (!isFloat() || !matchPattern(value, m_Constant(&splat)))
    return std::nullopt;
  return splat.getSplatValue<APFloat>().convertToDouble();
}

GraphBuilder::GraphBuilder(Block &block, ArrayRef<Choice> route)
    : builder(OpBuilder::atBlockEnd(&block)), loc(builder.getUnknownLoc()),
      placeholder{ConstantOp::create(builder, loc,
                                     builder.getZeroAttr(RankedTensorType::get(
                                         {}, builder.getF32Type()))),
                  {}},
      sizes(OpBuilder(placeholder.value.getDefiningOp()), loc),
      checks(sizes, route), arithmetic(checks) {}

void GraphBuilder::setLocation(Location location, const Twine &blame) {
  loc = location;
  checks.setSubject(builder.getUnknownLoc(), blame);
}

//===----------------------------------------------------------------------===//
// Creating ops
//===----------------------------------------------------------------------===//

Tensor GraphBuilder::wrap(Value value) {
  Tensor tensor{value, sizes.getShape(value)};
  SmallVector<int64_t> shape;
  for (const Size &size : tensor.shape) {
    if (!size.isValid() || size == ShapedType::kDynamic)
      return fail("a size overflows");
    shape.push_back(size.getConstant().value_or(ShapedType::kDynamic));
  }
  if (llvm::Error tooLarge = checkShape(shape))
    return fail(std::move(tooLarge));
  if (ArrayRef(shape) != llvm::cast<ShapedType>(value.getType()).getShape()) {
    tensor.value =
        ReshapeOp::create(builder, loc, value, materialize(tensor.shape));
    sizes.setShape(tensor.value, tensor.shape);
  }
  return tensor;
}

/// Shapes and indices, which models mostly compute from the inputs' shapes.
static bool isShortList(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  Type element = type ? type.getElementType() : nullptr;
  return type && type.hasStaticShape() &&
         !hasTooManyElements(type.getShape()) &&
         type.getNumElements() <= kMaxListedElements &&
         (element.isSignlessInteger(64) || element.isSignlessInteger(32) ||
          element.isInteger(1));
}

std::optional<Tensor> GraphBuilder::replaceWithElements(Operation *op) {
  auto isListed = [&](Value operand) {
    return operand.getType().isIndex() || listed.contains(operand) ||
           (isShortList(operand) && matchPattern(operand, m_Constant()));
  };
  Value result = op->getResult(0);
  if (op->getNumResults() != 1 || !isShortList(result) ||
      !llvm::all_of(op->getOperands(), isListed))
    return std::nullopt;
  std::optional<Sizes> elements =
      arithmetic.evaluate(result, /*mayAssume=*/false);
  // A kernel wraps around where a size would overflow and fail the call.
  auto mayOverflow = [](const Size &element) {
    return element.getDegree() > 0 &&
           llvm::any_of(element.getTerms(), [](const Size::Term &term) {
             return !llvm::isInt<32>(term.coefficient);
           });
  };
  if (!elements || llvm::any_of(*elements, mayOverflow))
    return std::nullopt;
  auto type = llvm::cast<ShapedType>(result.getType());
  return fromElements(Sizes(type.getShape()), *elements, type.getElementType());
}

SmallVector<Tensor, 2> GraphBuilder::finish(OperationState &state) {
  SmallVector<Tensor, 2> results(state.types.size(), placeholder);
  for (Value &operand : state.operands)
    if (!hasFailed() && isa<TensorType>(operand.getType()))
      operand = wrap(operand).value;
  if (hasFailed())
    return results;
  // The op's own verifier has the last word on types and attributes.
  ScopedDiagnosticHandler handler(builder.getContext(), [&](Diagnostic &note) {
    failOnSizes("{0}", note.str());
  });
  FailureOr<Operation *> op = createChecked(builder, state);
  if (failed(op))
    return results;
  inferShape(*op, sizes, [&](Condition condition) { require(condition); });
  if (llvm::Error tooLarge = checkShape(
          llvm::cast<ShapedType>((*op)->getResultTypes().front()).getShape()))
    fail(std::move(tooLarge));
  if (hasFailed())
    return results;

  SmallVector<Value> values;
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  bool isStatic = llvm::all_of((*op)->getResultTypes(), [](Type type) {
    return llvm::cast<ShapedType>(type).hasStaticShape();
  });
  if (!isStatic || !llvm::all_of((*op)->getOperands(), isConstant) ||
      isa<IotaOp>(*op) || failed(builder.tryFold(*op, values)) ||
      values.empty()) {
    if (std::optional<Tensor> list = replaceWithElements(*op))
      return {*list};
    values = (*op)->getResults();
  }
  for (auto [result, value] : llvm::zip_equal(results, values))
    result = wrap(value);
  return results;
}

SmallVector<OpFoldResult> GraphBuilder::materialize(ArrayRef<Size> shape) {
  return llvm::map_to_vector(shape, [&](const Size &given) -> OpFoldResult {
    Size size = getSizes().simplify(given);
    // This constant would be taken for the marker of a dynamic size.
    if (!size.isValid() || size == ShapedType::kDynamic)
      fail("a size overflows");
    if (hasFailed() || size.getConstant())
      return builder.getIndexAttr(hasFailed() ? 0 : size.getOffset());
    return sizes.materialize(size);
  });
}

//===----------------------------------------------------------------------===//
// Requirements and assumptions
//===----------------------------------------------------------------------===//

void GraphBuilder::require(Condition condition, const Twine &message) {
  checks.require(condition, [&] {
    return message.isTriviallyEmpty()
               ? getSizes().print(condition.back(), "must")
               : message.str();
  });
}

Size GraphBuilder::unify(const Size &lhs, const Size &rhs, const Twine &what) {
  Comparison same = equal(getSizes().simplify(lhs), getSizes().simplify(rhs));
  if (same.lhs.getConstant() && same.rhs.getConstant() && same.lhs != same.rhs)
    failOnSizes("{0} differ: {1} and {2}", what.str(),
                getSizes().print(same.lhs), getSizes().print(same.rhs));
  require(same);
  return getSizes().simplify(same.rhs.getConstant() ? rhs : lhs);
}

void GraphBuilder::requireNonNegative(const Size &size, const Twine &what) {
  if (!size.isValid())
    fail("{0} overflows", what.str());
  require(atMost(0, size), what + " is negative: " + getSizes().print(size));
}

Size GraphBuilder::broadcastSizes(const Size &lhs, const Size &rhs) {
  // Two sizes are most likely equal, unless one is a slice such as x[:, :1].
  SmallVector<Comparison, 3> ways = {equal(lhs, rhs), equal(lhs, 1),
                                     equal(rhs, 1)};
  SmallVector<Size, 3> results = {rhs.getConstant() ? rhs : lhs, rhs, lhs};
  bool isLhsOne = getSizes().getTypical(lhs) == 1;
  if (isLhsOne != (getSizes().getTypical(rhs) == 1)) {
    std::swap(ways[0], ways[isLhsOne ? 1 : 2]);
    std::swap(results[0], results[isLhsOne ? 1 : 2]);
  }
  size_t way = checks.choose(
      ways, [&] { return getSizes().print(equal(lhs, rhs), "must"); });
  return getSizes().simplify(results[way]);
}

Sizes GraphBuilder::broadcastShapes(ArrayRef<Size> lhs, ArrayRef<Size> rhs) {
  bool isLhsLonger = lhs.size() >= rhs.size();
  Sizes shape(isLhsLonger ? lhs : rhs);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape),
                                      llvm::reverse(isLhsLonger ? rhs : lhs))) {
    if (size == 1)
      size = other;
    if (other == 1 || other == size)
      continue;
    if (size.getConstant() && other.getConstant())
      failOnSizes("the shapes {0} and {1} do not broadcast",
                  getSizes().print(lhs), getSizes().print(rhs));
    size = broadcastSizes(size, other);
  }
  return shape;
}

void GraphBuilder::requireBroadcastsTo(ArrayRef<Size> from, ArrayRef<Size> to) {
  auto getMessage = [&] {
    return getSizes().print(from) + " does not broadcast to " +
           getSizes().print(to);
  };
  if (from.size() > to.size())
    fail("{0}", getMessage());
  for (auto [size, wanted] :
       llvm::zip(llvm::reverse(from), llvm::reverse(to))) {
    SmallVector<Comparison, 2> ways = {equal(size, wanted), equal(size, 1)};
    if (getSizes().getTypical(size) == 1 && getSizes().getTypical(wanted) != 1)
      std::swap(ways[0], ways[1]);
    checks.choose(ways, getMessage);
  }
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Tensor GraphBuilder::constant(TypedAttr value) {
  return wrap(fgraph::ConstantOp::create(builder, loc, value));
}

Tensor GraphBuilder::scalar(double value, Type type) {
  Attribute element;
  if (isa<FloatType>(type))
    element = FloatAttr::get(type, value);
  else if (std::abs(value) < 0x1p63)
    element = IntegerAttr::get(
        type, APInt(type.getIntOrFloatBitWidth(), static_cast<int64_t>(value),
                    /*isSigned=*/true, /*implicitTrunc=*/true));
  else
    return fail("{0} cannot hold {1}", type, value);
  return constant(
      DenseElementsAttr::get(RankedTensorType::get({}, type), element));
}

Tensor GraphBuilder::fromElements(ArrayRef<Size> shape, ArrayRef<Size> given,
                                  Type type) {
  Sizes elements = llvm::map_to_vector(
      given, [&](const Size &size) { return getSizes().simplify(size); });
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
    Value part = FromSizeOp::create(
        builder, loc, RankedTensorType::get({}, builder.getI64Type()),
        sizes.materialize(element));
    if (elements.size() > 1)
      part = ReshapeOp::create(builder, loc, part, materialize(Size(1)));
    parts.push_back(part);
  }
  Value value = parts.size() == 1 ? parts.front()
                                  : ConcatOp::create(builder, loc, parts, 0);
  value = builder.createOrFold<ReshapeOp>(loc, value, extents);
  value = builder.createOrFold<CastOp>(loc, value, type);
  listed.insert(value);
  arithmetic.remember(value, elements);
  return {value, Sizes(shape)};
}

std::optional<Sizes> GraphBuilder::getElements(const Tensor &tensor) {
  if (hasFailed())
    return std::nullopt;
  // A slice of a shape may have a length that depends on it.
  for (const Size &size : tensor.shape)
    if (!checks.settle(size))
      return std::nullopt;
  return arithmetic.evaluate(wrap(tensor.value).value, /*mayAssume=*/true);
}

} // namespace mlir::fuse::onnx_import
