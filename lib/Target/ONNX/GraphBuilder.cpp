// Creates checked ops, constants and contractions, and compares shapes.

#include "GraphBuilder.h"

#include "ModelFile.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

std::optional<double> Tensor::getFloatSplat() const {
  SplatElementsAttr splat;
  if (!isFloat() || !matchPattern(value, m_Constant(&splat)))
    return std::nullopt;
  return splat.getSplatValue<APFloat>().convertToDouble();
}

GraphBuilder::GraphBuilder(Block &block)
    : builder(block.getParentOp()->getContext()), sizeBuilder(builder),
      sizes(sizeBuilder), loc(builder.getUnknownLoc()) {
  builder.setInsertionPointToEnd(&block);
  placeholder = scalar(0, builder.getF32Type());
  sizeBuilder.setInsertionPoint(placeholder.value.getDefiningOp());
}

SmallVector<Tensor, 2> GraphBuilder::finish(OperationState &state,
                                            ArrayRef<Size> shape) {
  SmallVector<Tensor, 2> results(state.types.size(), placeholder);
  if (llvm::Error tooLarge =
          checkShape(llvm::map_to_vector(shape, [](const Size &size) {
            return size.getConstant().value_or(ShapedType::kDynamic);
          })))
    fail(std::move(tooLarge));
  if (hasFailed())
    return results;
  // The op's own verifier has the last word on types and attributes.
  ScopedDiagnosticHandler handler(
      builder.getContext(), [&](Diagnostic &note) { fail("{0}", note.str()); });
  FailureOr<Operation *> op = createChecked(builder, state);
  if (failed(op))
    return results;

  SmallVector<Value> values;
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  if (!llvm::all_of((*op)->getOperands(), isConstant) ||
      isa<ConstantOp, IotaOp>(*op) || failed(builder.tryFold(*op, values)) ||
      values.empty())
    values = (*op)->getResults();
  for (auto [result, value] : llvm::zip_equal(results, values))
    result = wrap(value, shape);
  return results;
}

SmallVector<OpFoldResult> GraphBuilder::materialize(ArrayRef<Size> shape) {
  return llvm::map_to_vector(shape, [&](const Size &size) {
    // This constant would be taken for the marker of a dynamic size.
    if (!size.isValid() || size == ShapedType::kDynamic)
      fail("a size overflows");
    return sizes.materialize(hasFailed() ? 0 : size);
  });
}

std::string GraphBuilder::describeNode() const {
  auto name = dyn_cast<NameLoc>(loc);
  return name ? "node '" + name.getName().str() + "': " : "";
}

Size GraphBuilder::unify(const Size &lhs, const Size &rhs, const Twine &what) {
  if (lhs == rhs)
    return lhs;
  if (lhs.getConstant() && rhs.getConstant())
    fail("{0} differ: {1} and {2}", what.str(), sizes.print(lhs),
         sizes.print(rhs));
  if (hasFailed() || lhs.getConstant() || rhs.getConstant())
    return rhs.getConstant() ? rhs : lhs;
  sizes.assumeEqual(lhs, rhs, describeNode());
  return sizes.simplify(lhs);
}

void GraphBuilder::requireEqual(const Size &lhs, const Size &rhs,
                                const Twine &what) {
  if (!lhs.isValid() || !rhs.isValid())
    fail("a size overflows");
  unify(lhs, rhs, what);
  if (hasFailed())
    return;
  std::string message = (describeNode() + what + " differ").str();
  sizes.assertAtMost(lhs, rhs, message);
  sizes.assertAtMost(rhs, lhs, message);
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
      fail("the shapes {0} and {1} do not broadcast", sizes.print(lhs),
           sizes.print(rhs));
    size = unify(size, other, "the operands' sizes");
  }
  return shape;
}

void GraphBuilder::requireNonNegative(const Size &size, const Twine &what) {
  if (!size.isValid())
    fail("{0} overflows", what.str());
  else if (sizes.isAtMost(size, -1))
    fail("{0} is negative: {1}", what.str(), sizes.print(size));
  else if (!size.getConstant())
    sizes.assertAtMost(
        0, size, describeNode() + what + " is negative: " + sizes.print(size));
}

Tensor GraphBuilder::constant(TypedAttr value) {
  return wrap(fgraph::ConstantOp::create(builder, loc, value),
              Sizes(llvm::cast<ShapedType>(value.getType()).getShape()));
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

Tensor GraphBuilder::widen(const Tensor &input) {
  if (!isa<Float16Type, BFloat16Type>(input.getElementType()))
    return input;
  return cast(input, builder.getF32Type());
}

Tensor GraphBuilder::dense(const Tensor &input, const Tensor &weights,
                           bool transposed) {
  unify(input.getDim(-1), weights.getDim(transposed ? 1 : 0),
        "the sizes to sum over");
  Sizes shape = input.shape;
  if (!shape.empty())
    shape.back() = weights.getDim(transposed ? 0 : 1);
  return create<DenseOp>(shape, input.value, weights.value, transposed);
}

Tensor GraphBuilder::matmul(const Tensor &lhs, const Tensor &rhs) {
  if (lhs.getRank() == 0 || rhs.getRank() == 0)
    return fail("an operand of a matrix product is a scalar");
  if (rhs.getRank() == 2)
    return dense(lhs, rhs, /*transposed=*/false);
  // A vector is a column on the right and a row on the left.
  if (rhs.getRank() == 1)
    return reshape(matmul(lhs, reshape(rhs, {rhs.getDim(0), 1})),
                   ArrayRef(lhs.shape).drop_back());
  if (lhs.getRank() == 1) {
    Sizes shape = rhs.shape;
    shape.erase(shape.end() - 2);
    return reshape(matmul(reshape(lhs, {1, lhs.getDim(0)}), rhs), shape);
  }
  unify(lhs.getDim(-1), rhs.getDim(-2), "the sizes to sum over");
  Sizes shape = broadcastShapes(ArrayRef(lhs.shape).drop_back(2),
                                ArrayRef(rhs.shape).drop_back(2));
  shape.append({lhs.getDim(-2), rhs.getDim(-1)});
  return create<MatmulOp>(shape, lhs.value, rhs.value);
}

Sizes GraphBuilder::reduceShape(ArrayRef<Size> shape, ArrayRef<int64_t> axes,
                                bool keepDims) {
  Sizes reduced;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      reduced.push_back(size);
    else if (keepDims)
      reduced.push_back(1);
  }
  return reduced;
}

} // namespace mlir::fuse::onnx_import
