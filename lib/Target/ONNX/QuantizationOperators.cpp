// Quantization, spelled out as casts and arithmetic. The rules of the family
// `quantization` find the 8-bit products in that.

#include "Blocks.h"
#include "Windows.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static bool hasOneElement(const Tensor &tensor) {
  return llvm::all_of(tensor.shape, [](const Size &size) { return size == 1; });
}

/// A scale or zero point of which there must be one. The call checks that of a
/// dynamic size.
static Tensor asScalar(OnnxBuilder &b, const Tensor &parameter,
                       const Twine &problem) {
  if (llvm::any_of(parameter.shape, [](const Size &size) {
        return size.getConstant().value_or(1) != 1;
      }))
    return b.fail("{0}", problem.str());
  return b.reshape(parameter, {});
}

/// A scale or zero point, shaped to broadcast along `axis` of `input`.
static Tensor alongAxis(OnnxBuilder &b, const Tensor &parameter,
                        const Tensor &input, int64_t axis) {
  if (hasOneElement(parameter))
    return b.reshape(parameter, {});
  int64_t rank = input.getRank();
  if (parameter.getRank() != 1 || axis < -rank || axis >= rank)
    return asScalar(
        b, parameter,
        llvm::formatv("a scale or zero point {0} does not fit axis {1} of {2}",
                      b.getSizeTable().print(parameter.shape), axis,
                      b.getSizeTable().print(input.shape)));
  SymbolicShape shape(axis < 0 ? -axis : rank - axis, 1);
  shape.front() = parameter.getDim(0);
  b.requireBroadcastsTo(parameter.shape, input.getDim(axis));
  return b.reshape(parameter, shape);
}

/// A scale or zero point of the node's input, which may be one for each block.
static Tensor spread(Node &node, OnnxBuilder &b, const Tensor &parameter) {
  Tensor input = node.input(0);
  int64_t axis = node.intAttr("axis", 1), block = node.intAttr("block_size", 0);
  if (block == 0 || hasOneElement(parameter))
    return alongAxis(b, parameter, input, axis);
  return spreadBlocks(node, b, parameter, input, axis, block);
}

/// A scale or zero point for the rows (-2) or the columns (-1) of a stack of
/// matrices.
static Tensor alongMatrices(OnnxBuilder &b, const Tensor &parameter,
                            const Tensor &input, int64_t axis) {
  if (input.getRank() < 2)
    return asScalar(b, parameter, "a vector has one scale and one zero point");
  if (parameter.getRank() < 2 || hasOneElement(parameter))
    return alongAxis(b, parameter, input, axis);
  Comparison isAlikeAlongSum = equal(parameter.getDim(-3 - axis), 1);
  if (parameter.getRank() > input.getRank() ||
      b.getSizeTable().isCertain(!isAlikeAlongSum))
    return b.failOnSizes(
        "a scale or zero point {0} does not fit the {1} of {2}",
        b.getSizeTable().print(parameter.shape),
        axis == -1 ? "columns" : "rows", b.getSizeTable().print(input.shape));
  b.require(isAlikeAlongSum);
  return b.wrap(parameter);
}

/// `input - zero`, in i32.
static Tensor centre(OnnxBuilder &b, const Tensor &input,
                     const std::optional<Tensor> &zero) {
  Type type = b.getTypes().getI32Type();
  if (!zero)
    return b.cast(input, type);
  if (zero->getElementType() != input.getElementType())
    return b.fail("a zero point is {0}, but its tensor is {1}",
                  zero->getElementType(), input.getElementType());
  Tensor wide = b.cast(input, type);
  return b.binary<SubOp>(wide, b.cast(*zero, type));
}

/// `saturate(round(steps) + zero)`, in the type of `zero`.
static Tensor roundToGrid(OnnxBuilder &b, const Tensor &steps,
                          const Tensor &zero) {
  Type type = zero.getElementType();
  if (!type.isInteger(4) && !type.isInteger(8) && !type.isInteger(16))
    return b.fail("quantizing to {0} is not supported", type);
  double count = std::exp2(type.getIntOrFloatBitWidth());
  double lowest = type.isUnsignedInteger() ? 0 : -count / 2;
  Tensor rounded = b.create<RoundOp>(steps);
  Tensor shifted =
      b.binary<AddOp>(rounded, b.cast(zero, steps.getElementType()));
  return b.cast(
      b.binary<MinOp>(b.binary<MaxOp>(shifted, lowest), lowest + count - 1),
      type);
}

static Tensor readScale(Node &node, OnnxBuilder &b, size_t index) {
  Tensor scale = b.widen(node.input(index));
  if (!scale.getElementType().isF32())
    return b.fail("a scale must be f32, f16 or bf16, not {0}",
                  scale.getElementType());
  return scale;
}

static Type readOutputType(Node &node, Type fallback) {
  return node.intAttr("output_dtype", 0) != 0 ? node.typeAttr("output_dtype")
                                              : fallback;
}

static Results importQuantizeLinear(Node &node, OnnxBuilder &b) {
  node.ignoreAttrs({"saturate"}); // It concerns 8-bit floats alone.
  Tensor input = node.input(0);
  std::optional<Tensor> zero = node.optionalInput(2);
  Type type = readOutputType(
      node, zero ? zero->getElementType()
                 : b.getTypes().getIntegerType(8, /*isSigned=*/false));
  if (zero && zero->getElementType() != type)
    return b.fail("the zero point is not of the output's type, {0}", type);
  Tensor scale = spread(node, b, readScale(node, b, 1));
  Type precision = node.intAttr("precision", 0) != 0
                       ? node.typeAttr("precision")
                       : node.input(1).getElementType();
  if (!isa<FloatType>(precision))
    return b.fail("the precision must be floating-point, not {0}", precision);
  auto round = [&](const Tensor &x) { return b.widen(b.cast(x, precision)); };
  Tensor dividend = round(input);
  Tensor steps = round(b.binary<DivOp>(dividend, round(scale)));
  return roundToGrid(b, steps,
                     zero ? spread(node, b, *zero) : b.scalar(0, type));
}

static Results importDequantizeLinear(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Type type = input.getElementType();
  if (!type.isInteger(4) && !type.isInteger(8) && !type.isInteger(16) &&
      !type.isSignlessInteger(32))
    return b.fail("dequantizing {0} is not supported", type);
  std::optional<Tensor> zero = node.optionalInput(2);
  Type output = readOutputType(node, node.input(1).getElementType());
  if (output == node.input(1).getElementType())
    if (std::optional<Tensor> weights = dequantizeConstant(
            b, input, node.input(1), zero, node.intAttr("axis", 1),
            node.intAttr("block_size", 0)))
      return *weights;
  if (zero)
    zero = spread(node, b, *zero);
  Tensor scale = spread(node, b, readScale(node, b, 1));
  Tensor steps = b.cast(centre(b, input, zero), scale.getElementType());
  return b.cast(b.binary<MulOp>(steps, scale), output);
}

/// Rows go first, so that threads share the work.
template <typename ReduceOp>
static Tensor reduceAll(OnnxBuilder &b, Tensor input) {
  if (input.getRank() > 1)
    input = b.reduce<ReduceOp>(input, input.getRank() - 1, /*keepDims=*/false);
  if (input.getRank() == 0)
    return input;
  return b.reduce<ReduceOp>(input, llvm::to_vector(llvm::seq(input.getRank())),
                            /*keepDims=*/false);
}

static Results importDynamicQuantizeLinear(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Type real = input.getElementType();
  if (!real.isF32())
    return b.fail("the input must be f32, not {0}", real);
  Tensor low = b.binary<MinOp>(reduceAll<ReduceMinOp>(b, input), 0);
  Tensor high = b.binary<MaxOp>(reduceAll<ReduceMaxOp>(b, input), 0);
  Tensor range = b.binary<SubOp>(high, low);
  Tensor isEmpty = b.compare(Predicate::eq, range, 0);
  Tensor step = b.binary<DivOp>(range, 255);
  Tensor scale = b.select(isEmpty, b.scalar(1, real), step);
  Tensor origin = b.binary<DivOp>(b.create<NegOp>(low), scale);
  Tensor zero = roundToGrid(
      b, origin,
      b.scalar(0, b.getTypes().getIntegerType(8, /*isSigned=*/false)));
  return {roundToGrid(b, b.binary<DivOp>(input, scale), zero), scale, zero};
}

static Tensor readBytes(Node &node, OnnxBuilder &b, size_t index) {
  Tensor factor = node.input(index);
  if (!factor.getElementType().isInteger(8))
    return b.fail("a factor must have 8-bit integers, not {0}",
                  factor.getElementType());
  return factor;
}

/// The 8-bit input `index` of a product, less the zero points of its rows (-2)
/// or columns (-1).
static Tensor readFactor(Node &node, OnnxBuilder &b, size_t index,
                         size_t zeroIndex, int64_t axis) {
  Tensor factor = readBytes(node, b, index);
  std::optional<Tensor> zero = node.optionalInput(zeroIndex);
  if (zero)
    zero = alongMatrices(b, *zero, factor, axis);
  return centre(b, factor, zero);
}

static Results importMatMulInteger(Node &node, OnnxBuilder &b) {
  Tensor lhs = readFactor(node, b, 0, 2, -2);
  return b.matmul(lhs, readFactor(node, b, 1, 3, -1));
}

static Results importQLinearMatMul(Node &node, OnnxBuilder &b) {
  Tensor lhs = readFactor(node, b, 0, 2, -2);
  Tensor rhs = readFactor(node, b, 3, 5, -1);
  Tensor lhsScale = alongMatrices(b, readScale(node, b, 1), lhs, -2);
  Tensor rhsScale = alongMatrices(b, readScale(node, b, 4), rhs, -1);
  Tensor scale =
      asScalar(b, readScale(node, b, 6), "the output must have one scale");
  Tensor zero =
      asScalar(b, node.input(7), "the output must have one zero point");
  if ((rhs.getRank() < 2 && lhsScale.getRank() > 0) ||
      (lhs.getRank() < 2 && rhsScale.getRank() > 1))
    return b.fail("the scales of a product with a vector have too many axes");
  Tensor both = b.binary<MulOp>(lhsScale, rhsScale);
  Tensor ratio = b.binary<DivOp>(both, scale);
  Tensor sums = b.cast(b.matmul(lhs, rhs), ratio.getElementType());
  Tensor steps = b.binary<MulOp>(sums, ratio);
  return roundToGrid(b, steps, zero);
}

/// A convolution of floats that are wide enough for every sum to be exact.
static Results importConvInteger(Node &node, OnnxBuilder &b) {
  Tensor input = readBytes(node, b, 0), weights = readBytes(node, b, 1);
  std::optional<Tensor> inputZero = node.optionalInput(2);
  std::optional<Tensor> weightsZero = node.optionalInput(3);
  if (inputZero)
    inputZero = asScalar(b, *inputZero, "the input must have one zero point");
  if (weightsZero)
    weightsZero = alongAxis(b, *weightsZero, weights, 0);

  constexpr int64_t kMaxTermsInF32 = (1 << 24) / (255 * 255);
  Builder &types = b.getTypes();
  Size terms =
      b.getSizeTable().divide(product(weights.shape), weights.getDim(0));
  Type real = b.getSizeTable().isAtMost(terms, kMaxTermsInF32)
                  ? types.getF32Type()
                  : types.getF64Type();
  input = b.cast(centre(b, input, inputZero), real);
  weights = b.cast(centre(b, weights, weightsZero), real);
  Tensor sums = convolve(node, b, input, weights);
  // A float would saturate at 32 bits, where an integer wraps.
  if (real.isF64())
    sums = b.cast(sums, types.getI64Type());
  return b.cast(sums, types.getI32Type());
}

ArrayRef<Operator> getQuantizationOperators() {
  static constexpr Operator operators[] = {
      {"ConvInteger", 10, importConvInteger},
      {"DequantizeLinear", 10, importDequantizeLinear},
      {"DynamicQuantizeLinear", 11, importDynamicQuantizeLinear},
      {"MatMulInteger", 10, importMatMulInteger},
      {"QLinearMatMul", 10, importQLinearMatMul},
      {"QuantizeLinear", 10, importQuantizeLinear},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
