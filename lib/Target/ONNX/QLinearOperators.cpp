// The operators that ONNX Runtime's quantizer and optimizer write on bytes.
// Each is an exact product that is then scaled, or a standard operator between
// a dequantization and a quantization.

#include "Node.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static std::optional<Tensor> readZero(Node &node, size_t index) {
  return node.optionalInput(index) ? std::optional(node.scalarInput(index))
                                   : std::nullopt;
}

/// Input `index`, whose scale and zero point follow it.
static Tensor dequantize(Node &node, size_t index) {
  return node.expand("DequantizeLinear",
                     {node.input(index), node.scalarInput(index + 1),
                      readZero(node, index + 2)})[0];
}

/// With the scale at input `index` and the zero point after it, which is of the
/// type of input 0 if it is left out.
static Results quantize(Node &node, OnnxBuilder &b, const Tensor &reals,
                        size_t index) {
  std::optional<Tensor> zero = readZero(node, index + 1);
  return node.expand(
      "QuantizeLinear",
      {reals, node.scalarInput(index),
       zero ? *zero : b.scalar(0, node.input(0).getElementType())});
}

/// Rounds what is in steps of the output's scale already.
static Results roundSteps(Node &node, OnnxBuilder &b, const Tensor &steps,
                          size_t zeroIndex) {
  return node.expand("QuantizeLinear",
                     {steps, b.like(steps, 1), node.scalarInput(zeroIndex)});
}

//===----------------------------------------------------------------------===//
// Operators on reals
//===----------------------------------------------------------------------===//

static Results importQuantizeLinear(Node &node, OnnxBuilder &) {
  return node.expand("QuantizeLinear",
                     {node.input(0), node.input(1), node.optionalInput(2)},
                     node.takeAttrs({"axis"}));
}

static Results importDequantizeLinear(Node &node, OnnxBuilder &) {
  return node.expand("DequantizeLinear",
                     {node.input(0), node.input(1), node.optionalInput(2)},
                     node.takeAttrs({"axis"}));
}

template <typename OpTy>
static Results binary(Node &node, OnnxBuilder &b) {
  Tensor lhs = dequantize(node, 0);
  return quantize(node, b, b.binary<OpTy>(lhs, dequantize(node, 3)), 6);
}

static Results importSigmoid(Node &node, OnnxBuilder &b) {
  return quantize(node, b, b.create<SigmoidOp>(dequantize(node, 0)), 3);
}

static Results importLeakyRelu(Node &node, OnnxBuilder &b) {
  Results reals = node.expand("LeakyRelu", {dequantize(node, 0)},
                              node.takeAttrs({"alpha"}));
  return quantize(node, b, reals[0], 3);
}

static Results importWhere(Node &node, OnnxBuilder &b) {
  Tensor onTrue = dequantize(node, 1), onFalse = dequantize(node, 4);
  node.input(8); // It has the output's type.
  return quantize(node, b, b.select(node.input(0), onTrue, onFalse), 7);
}

static Results importConcat(Node &node, OnnxBuilder &b) {
  size_t count = node.allInputs().size();
  if (count < 5 || count % 3 != 2)
    return b.fail("each part needs a tensor, a scale and a zero point");
  SmallVector<std::optional<Tensor>> parts;
  for (size_t index = 2; index < count; index += 3)
    parts.push_back(dequantize(node, index));
  return quantize(node, b,
                  node.expand("Concat", parts, node.takeAttrs({"axis"}))[0], 0);
}

static Results importSoftmax(Node &node, OnnxBuilder &b) {
  Tensor input = dequantize(node, 0), lines = input;
  int64_t axis = node.axisOf(input, -1);
  if (node.intAttr("opset") < 13 && !b.hasFailed()) {
    SmallVector<size_t> counts(axis, 1);
    counts.push_back(input.getRank() - axis);
    lines = b.mergeAxes(input, counts);
  }
  Tensor probabilities =
      b.reshape(b.create<SoftmaxOp>(lines, axis), input.shape);
  // ONNX Runtime gives a probability of 1 a whole number of steps.
  Tensor scale = node.scalarInput(3);
  Tensor steps = b.create<FloorOp>(b.binary<DivOp>(b.like(scale, 1), scale));
  return roundSteps(node, b, b.binary<MulOp>(probabilities, steps), 4);
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

/// Applies `compute`, which wants the channels first, to an image that has them
/// last if `areLast`. fgraph-arrange-convolutions cancels the transposes.
static Tensor withChannelsFirst(OnnxBuilder &b, const Tensor &image,
                                bool areLast,
                                function_ref<Tensor(const Tensor &)> compute) {
  if (!areLast)
    return compute(image);
  if (image.getRank() < 3)
    return b.fail("the input {0} has no spatial axis",
                  b.getSizeTable().print(image.shape));
  auto forth = llvm::to_vector(llvm::seq(image.getRank())), back = forth;
  std::rotate(forth.begin() + 1, forth.end() - 1, forth.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  return b.transpose(compute(b.transpose(image, forth)), back);
}

static Results average(Node &node, OnnxBuilder &b, StringRef name,
                       ArrayRef<StringRef> attributes) {
  Tensor means = withChannelsFirst(
      b, dequantize(node, 0), node.flag("channels_last"),
      [&](const Tensor &image) {
        return node.expand(name, {image}, node.takeAttrs(attributes))[0];
      });
  return quantize(node, b, means, 3);
}

static Results importAveragePool(Node &node, OnnxBuilder &b) {
  return average(node, b, "AveragePool",
                 {"auto_pad", "ceil_mode", "count_include_pad", "kernel_shape",
                  "pads", "strides"});
}

static Results importGlobalAveragePool(Node &node, OnnxBuilder &b) {
  return average(node, b, "GlobalAveragePool", {});
}

static Results importNhwcMaxPool(Node &node, OnnxBuilder &b) {
  auto attributes = node.takeAttrs({"auto_pad", "ceil_mode", "dilations",
                                    "kernel_shape", "pads", "strides"});
  return withChannelsFirst(
      b, node.input(0), /*areLast=*/true, [&](const Tensor &image) {
        return node.expand("MaxPool", {image}, attributes)[0];
      });
}

static Tensor convolveBytes(Node &node, OnnxBuilder &b, const Tensor &image) {
  Tensor sums = node.expand(
      "ConvInteger", {image, node.input(3), node.input(2), node.input(5)},
      node.takeAttrs({"auto_pad", "dilations", "group", "kernel_shape", "pads",
                      "strides"}))[0];
  auto alongChannels = [&](const Tensor &parameter) {
    if (b.hasFailed() || parameter.getRank() == 0)
      return parameter;
    b.requireBroadcastsTo(parameter.shape, sums.getDim(1));
    SymbolicShape shape(sums.getRank() - 1, 1);
    shape.front() = parameter.getDim(0);
    return b.reshape(parameter, shape);
  };
  if (std::optional<Tensor> bias = node.optionalInput(8))
    sums = b.binary<AddOp>(sums, alongChannels(*bias));
  Tensor scale = b.binary<MulOp>(node.scalarInput(1), node.input(4));
  Tensor ratio = alongChannels(b.binary<DivOp>(scale, node.scalarInput(6)));
  Tensor steps =
      b.binary<MulOp>(b.cast(sums, b.getTypes().getF32Type()), ratio);
  return roundSteps(node, b, steps, 7)[0];
}

static Results importConv(Node &node, OnnxBuilder &b) {
  return convolveBytes(node, b, node.input(0));
}

static Results importConvOfAnyLayout(Node &node, OnnxBuilder &b) {
  return withChannelsFirst(
      b, node.input(0), node.flag("channels_last"),
      [&](const Tensor &image) { return convolveBytes(node, b, image); });
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// `parameter`, which must broadcast to `sums`. One number may have an axis.
static Tensor fitTo(OnnxBuilder &b, const Tensor &parameter,
                    const Tensor &sums) {
  if (parameter.shape == SymbolicShape{1})
    return b.reshape(parameter, {});
  b.requireBroadcastsTo(parameter.shape, sums.shape);
  return b.wrap(parameter);
}

static Tensor scaleSums(OnnxBuilder &b, const Tensor &sums,
                        const Tensor &scale) {
  Tensor fitted = fitTo(b, scale, sums);
  return b.binary<MulOp>(b.cast(sums, b.getTypes().getF32Type()), fitted);
}

static Results importMatMulIntegerToFloat(Node &node, OnnxBuilder &b) {
  Tensor lhsScale = b.widen(node.input(2));
  Tensor scale = b.binary<MulOp>(lhsScale, b.widen(node.input(3)));
  Tensor sums = node.expand("MatMulInteger",
                            {node.input(0), node.input(1),
                             node.optionalInput(4), node.optionalInput(5)})[0];
  Tensor reals = scaleSums(b, sums, scale);
  if (std::optional<Tensor> bias = node.optionalInput(6))
    reals = b.binary<AddOp>(reals, fitTo(b, b.widen(*bias), reals));
  return b.cast(reals, node.input(2).getElementType());
}

static Results importDynamicQuantizeMatMul(Node &node, OnnxBuilder &) {
  Results lhs = node.expand("DynamicQuantizeLinear", {node.input(0)}, {},
                            /*numResults=*/3);
  return node.expand("com.microsoft.MatMulIntegerToFloat",
                     {lhs[0], node.input(1), lhs[1], node.input(2), lhs[2],
                      node.optionalInput(3), node.optionalInput(4)});
}

static Results importQGemm(Node &node, OnnxBuilder &b) {
  auto readMatrix = [&](size_t index, StringRef flag) {
    Tensor matrix = node.input(index);
    if (matrix.getRank() != 2)
      return b.fail("a factor has rank {0}, not 2", matrix.getRank());
    return node.flag(flag) ? b.transpose(matrix, {1, 0}) : matrix;
  };
  Tensor scale =
      b.binary<MulOp>(node.scalarInput(1), node.floatAttr("alpha", 1));
  scale = b.binary<MulOp>(scale, node.input(4));
  Tensor sums = node.expand("MatMulInteger",
                            {readMatrix(0, "transA"), readMatrix(3, "transB"),
                             readZero(node, 2), node.optionalInput(5)})[0];
  if (std::optional<Tensor> addend = node.optionalInput(6))
    sums = b.binary<AddOp>(sums, fitTo(b, *addend, sums));
  if (!node.optionalInput(7) && !node.optionalInput(8))
    return scaleSums(b, sums, scale);
  Tensor ratio = b.binary<DivOp>(scale, node.scalarInput(7));
  return roundSteps(node, b, scaleSums(b, sums, ratio), 8);
}

ArrayRef<Operator> getQLinearOperators() {
  static constexpr Operator operators[] = {
      {"QLinearConv", 10, importConv},
      {"com.microsoft.DequantizeLinear", 1, importDequantizeLinear},
      {"com.microsoft.DynamicQuantizeMatMul", 1, importDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", 1, importMatMulIntegerToFloat},
      {"com.microsoft.NhwcMaxPool", 1, importNhwcMaxPool},
      {"com.microsoft.QGemm", 1, importQGemm},
      {"com.microsoft.QLinearAdd", 1, binary<AddOp>},
      {"com.microsoft.QLinearAveragePool", 1, importAveragePool},
      {"com.microsoft.QLinearConcat", 1, importConcat},
      {"com.microsoft.QLinearConv", 1, importConvOfAnyLayout},
      {"com.microsoft.QLinearGlobalAveragePool", 1, importGlobalAveragePool},
      {"com.microsoft.QLinearLeakyRelu", 1, importLeakyRelu},
      {"com.microsoft.QLinearMul", 1, binary<MulOp>},
      {"com.microsoft.QLinearSigmoid", 1, importSigmoid},
      {"com.microsoft.QLinearSoftmax", 1, importSoftmax},
      {"com.microsoft.QLinearWhere", 1, importWhere},
      {"com.microsoft.QuantizeLinear", 1, importQuantizeLinear},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
