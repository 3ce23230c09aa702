// Decides what to assume of sizes, and evaluates shape arithmetic.

#include "OnnxBuilder.h"

#include "Limits.h"
#include "ModelFile.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Enough for two pads on every axis.
constexpr int64_t kMaxListedElements = 64;

OnnxBuilder::OnnxBuilder(Block &block, ArrayRef<Choice> route, bool isVariant)
    : GraphBuilder(block, UnknownLoc::get(block.getParent()->getContext())),
      checks(sizes, route), arithmetic(checks), buildsVariant(isVariant) {}

void OnnxBuilder::setLocation(Location location, const Twine &blame) {
  loc = location;
  checks.setSubject(builder.getUnknownLoc(), blame);
}

void OnnxBuilder::blame(const Twine &subject, const Twine &cause) {
  const std::optional<std::string> &error = getError();
  if (!error || !report.empty())
    return;
  StringRef text = *error;
  if (!cause.str().empty())
    text.consume_back("; fix the inputs' shapes");
  report = (subject + ": " + text + cause).str();
}

std::string OnnxBuilder::takeError() {
  std::string text =
      report.empty() ? getError().value_or("") : std::exchange(report, {});
  clearError();
  checks.clearConflict();
  hasSizeError = wasRejected = false;
  return text;
}

//===----------------------------------------------------------------------===//
// Creating ops
//===----------------------------------------------------------------------===//

void OnnxBuilder::admit(ArrayRef<int64_t> shape) {
  if (llvm::Error tooLarge = checkShape(shape))
    fail(std::move(tooLarge));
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

std::optional<Tensor> OnnxBuilder::replaceWithElements(Operation *op) {
  auto isListed = [&](Value operand) {
    return operand.getType().isIndex() || listed.contains(operand) ||
           (isShortList(operand) && matchPattern(operand, m_Constant()));
  };
  Value result = op->getResult(0);
  if (op->getNumResults() != 1 || !isShortList(result) ||
      !llvm::all_of(op->getOperands(), isListed))
    return std::nullopt;
  std::optional<SmallVector<Size>> elements =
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
  return fromElements(SymbolicShape(type.getShape()), *elements,
                      type.getElementType());
}

SmallVector<Tensor, 2> OnnxBuilder::insert(OperationState &state) {
  SmallVector<Tensor, 2> results(state.types.size(), getNull());
  bool isElementwise = state.name.hasTrait<ElementwiseOpTrait>();
  if (isElementwise && isVariant())
    stretchDataSizes(state.operands);
  if (isElementwise && !hasFailed()) {
    SymbolicShape shape;
    for (Value operand : state.operands)
      shape = broadcastShapes(shape, getShape(operand));
  }
  Operation *op = createOp(state);
  if (!op)
    return results;

  SmallVector<Value> values;
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  bool isStatic = llvm::all_of(op->getResultTypes(), [](Type type) {
    return llvm::cast<ShapedType>(type).hasStaticShape();
  });
  if (!isStatic || !llvm::all_of(op->getOperands(), isConstant) ||
      isa<IotaOp>(op) || failed(builder.tryFold(op, values)) ||
      values.empty()) {
    if (std::optional<Tensor> list = replaceWithElements(op))
      return {*list};
    values = op->getResults();
  }
  for (auto [result, value] : llvm::zip_equal(results, values))
    result = wrap(value);
  return results;
}

//===----------------------------------------------------------------------===//
// Requirements and assumptions
//===----------------------------------------------------------------------===//

void OnnxBuilder::require(Condition condition) {
  checks.require(condition, [&] {
    return getSizeTable().print(condition.back(), "must");
  });
}

void OnnxBuilder::require(Condition condition, const Twine &message) {
  checks.require(condition, [&] { return message.str(); });
}

Size OnnxBuilder::unify(const Size &lhs, const Size &rhs, const Twine &what) {
  Comparison same =
      equal(getSizeTable().simplify(lhs), getSizeTable().simplify(rhs));
  if (same.lhs.getConstant() && same.rhs.getConstant() && same.lhs != same.rhs)
    failOnSizes("{0} differ: {1} and {2}", what.str(),
                getSizeTable().print(same.lhs), getSizeTable().print(same.rhs));
  require(same);
  return getSizeTable().simplify(same.rhs.getConstant() ? rhs : lhs);
}

void OnnxBuilder::requireNonNegative(const Size &size, const Twine &what) {
  if (!size.isValid())
    fail("{0} overflows", what.str());
  require(atMost(0, size),
          what + " is negative: " + getSizeTable().print(size));
}

Size OnnxBuilder::broadcastSizes(const Size &lhs, const Size &rhs) {
  // Two sizes are most likely equal, unless one is a slice such as x[:, :1].
  SmallVector<Comparison, 3> ways = {equal(lhs, rhs), equal(lhs, 1),
                                     equal(rhs, 1)};
  SmallVector<Size, 3> results = {rhs.getConstant() ? rhs : lhs, rhs, lhs};
  bool isLhsOne = getSizeTable().getTypical(lhs) == 1;
  if (isLhsOne != (getSizeTable().getTypical(rhs) == 1)) {
    std::swap(ways[0], ways[isLhsOne ? 1 : 2]);
    std::swap(results[0], results[isLhsOne ? 1 : 2]);
  }
  size_t way = checks.choose(
      ways, [&] { return getSizeTable().print(equal(lhs, rhs), "must"); });
  return getSizeTable().simplify(results[way]);
}

SymbolicShape OnnxBuilder::broadcastShapes(ArrayRef<Size> lhs,
                                           ArrayRef<Size> rhs) {
  bool isLhsLonger = lhs.size() >= rhs.size();
  SymbolicShape shape(isLhsLonger ? lhs : rhs);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape),
                                      llvm::reverse(isLhsLonger ? rhs : lhs))) {
    if (size == 1)
      size = other;
    if (other == 1 || other == size)
      continue;
    if (size.getConstant() && other.getConstant())
      failOnSizes("the shapes {0} and {1} do not broadcast",
                  getSizeTable().print(lhs), getSizeTable().print(rhs));
    size = broadcastSizes(size, other);
  }
  return shape;
}

void OnnxBuilder::requireBroadcastsTo(ArrayRef<Size> from, ArrayRef<Size> to) {
  auto getMessage = [&] {
    return getSizeTable().print(from) + " does not broadcast to " +
           getSizeTable().print(to);
  };
  if (from.size() > to.size())
    fail("{0}", getMessage());
  for (auto [size, wanted] :
       llvm::zip(llvm::reverse(from), llvm::reverse(to))) {
    SmallVector<Comparison, 2> ways = {equal(size, wanted), equal(size, 1)};
    if (getSizeTable().getTypical(size) == 1 &&
        getSizeTable().getTypical(wanted) != 1)
      std::swap(ways[0], ways[1]);
    checks.choose(ways, getMessage);
  }
}

//===----------------------------------------------------------------------===//
// Tensors of sizes
//===----------------------------------------------------------------------===//

Tensor OnnxBuilder::fromElements(ArrayRef<Size> shape, ArrayRef<Size> given,
                                 Type type) {
  SmallVector<Size> elements = llvm::map_to_vector(
      given, [&](const Size &size) { return getSizeTable().simplify(size); });
  if (!llvm::all_of(elements, std::mem_fn(&Size::isValid)))
    fail("a size overflows");
  if (hasFailed())
    return getNull();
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
  return {value, SymbolicShape(shape), type};
}

std::optional<SmallVector<Size>>
OnnxBuilder::getElements(const Tensor &tensor) {
  if (hasFailed())
    return std::nullopt;
  // A slice of a shape may have a length that depends on it.
  for (const Size &size : tensor.shape)
    if (!checks.settle(size))
      return std::nullopt;
  Value settled = wrap(tensor);
  return settled ? arithmetic.evaluate(settled, /*mayAssume=*/true)
                 : std::nullopt;
}

Tensor OnnxBuilder::drawEntropy() {
  if (hasFailed())
    return getNull();
  Value bits = EntropyOp::create(builder, loc);
  return wrap(tensor::FromElementsOp::create(
      builder, loc, RankedTensorType::get({}, bits.getType()), bits));
}

//===----------------------------------------------------------------------===//
// Elements that are narrower than a byte
//===----------------------------------------------------------------------===//

Tensor OnnxBuilder::fromData(const onnx::TensorProto &proto, TypedAttr data) {
  Tensor stored = constant(data);
  Type element =
      llvm::cantFail(convertElementType(proto.data_type(), data.getContext()));
  if (hasFailed() || !element.isInteger(4))
    return stored;
  SymbolicShape shape(proto.dims().begin(), proto.dims().end());
  Tensor elements =
      reshape(cast(unpackFields(stored, 4, product(shape)), element), shape);
  pairs[elements.value] = stored.value;
  return elements;
}

Tensor OnnxBuilder::unpackFields(const Tensor &bytes, int64_t bits,
                                 const Size &count) {
  if (hasFailed())
    return getNull();
  SmallVector<uint8_t> places;
  for (int64_t shift = 0; shift < 8; shift += bits)
    places.push_back(1 << shift);
  auto perByte = static_cast<int64_t>(places.size());
  Type byte = bytes.getElementType();
  Tensor divisors = constant(DenseElementsAttr::get(
      RankedTensorType::get(perByte, byte), ArrayRef(places)));
  Tensor shifted =
      binary<DivOp>(reshape(bytes, {product(bytes.shape), 1}), divisors);
  Tensor fields = binary<AndOp>(shifted, integer((1 << bits) - 1, byte));
  SymbolicShape shape = bytes.shape;
  shape.back() = shape.back() * perByte;
  return slice(reshape(fields, shape), bytes.getRank() - 1, {0, count});
}

//===----------------------------------------------------------------------===//
// Ops that compare sizes
//===----------------------------------------------------------------------===//

Tensor OnnxBuilder::broadcast(Value input, ArrayRef<Size> shape) {
  if (hasFailed() || hasShape(input, shape))
    return wrap(input);
  requireBroadcastsTo(getShape(input), shape);
  return GraphBuilder::broadcast(input, shape);
}

Tensor OnnxBuilder::concat(ArrayRef<Tensor> inputs, int64_t axis) {
  if (hasFailed() || inputs.size() == 1)
    return inputs.front();
  const Tensor &first = inputs.front();
  for (const Tensor &input : inputs.drop_front()) {
    if (input.getRank() != first.getRank())
      return fail("the ranks {0} and {1} differ", first.getRank(),
                  input.getRank());
    for (int64_t other : llvm::seq(input.getRank()))
      if (other != axis)
        unify(first.shape[other], input.shape[other],
              "the sizes of axis " + Twine(other));
  }
  return create<ConcatOp>(
      ValueRange(llvm::map_to_vector(inputs, std::mem_fn(&Tensor::value))),
      axis);
}

Tensor OnnxBuilder::dense(const Tensor &input, const Tensor &weights,
                          bool transposed) {
  unify(input.getDim(-1), weights.getDim(transposed ? 1 : 0),
        "the sizes to sum over");
  return create<DenseOp>(input.value, weights.value, transposed);
}

Tensor OnnxBuilder::matmul(const Tensor &lhs, const Tensor &rhs) {
  if (lhs.getRank() == 0 || rhs.getRank() == 0)
    return fail("an operand of a matrix product is a scalar");
  if (rhs.getRank() == 2)
    return dense(lhs, rhs, /*transposed=*/false);
  // A vector is a column on the right and a row on the left.
  if (rhs.getRank() == 1)
    return reshape(matmul(lhs, reshape(rhs, {rhs.getDim(0), 1})),
                   ArrayRef(lhs.shape).drop_back());
  if (lhs.getRank() == 1) {
    SymbolicShape shape = rhs.shape;
    shape.erase(shape.end() - 2);
    return reshape(matmul(reshape(lhs, {1, lhs.getDim(0)}), rhs), shape);
  }
  unify(lhs.getDim(-1), rhs.getDim(-2), "the sizes to sum over");
  broadcastShapes(ArrayRef(lhs.shape).drop_back(2),
                  ArrayRef(rhs.shape).drop_back(2));
  return create<MatmulOp>(lhs.value, rhs.value);
}

} // namespace mlir::fuse::onnx_import
