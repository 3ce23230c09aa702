// The activations and products that ONNX Runtime's optimizer fuses, taken apart
// again. The kernel rules then fuse them as they would the original nodes.

#include "Node.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static onnx::AttributeProto makeAttr(StringRef name, float value) {
  onnx::AttributeProto attribute;
  attribute.set_name(name.str());
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(value);
  return attribute;
}

static Tensor addBias(OnnxBuilder &b, const Tensor &input,
                      const std::optional<Tensor> &bias) {
  if (!bias)
    return input;
  if (bias->getRank() != 1 || input.getRank() == 0)
    return b.fail("the bias {0} is no row of the input {1}",
                  b.getSizeTable().print(bias->shape),
                  b.getSizeTable().print(input.shape));
  b.unify(bias->getDim(0), input.getDim(-1),
          "the widths of the bias and the input");
  return b.binary<AddOp>(input, *bias);
}

static Results importGelu(Node &node, OnnxBuilder &b) {
  return b.create<GeluOp>(node.input(0), /*approximate=*/false);
}

static Results importBiasGelu(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.create<GeluOp>(addBias(b, input, node.input(1)),
                          /*approximate=*/false);
}

static Results importFastGelu(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  return b.create<GeluOp>(addBias(b, input, node.optionalInput(1)),
                          /*approximate=*/true);
}

static Results importQuickGelu(Node &node, OnnxBuilder &) {
  return node.expand("Swish", {node.input(0)},
                     makeAttr("alpha", node.floatAttr("alpha", 1.702F)));
}

/// Factor `index`, which the attributes call `letter`, as a stack of matrices.
static Tensor readFactor(Node &node, OnnxBuilder &b, size_t index,
                         StringRef letter) {
  Tensor factor = node.input(index);
  int64_t rank = factor.getRank();
  auto order = llvm::to_vector(llvm::seq(rank));
  if (node.flag(("transBatch" + letter).str())) {
    if (rank < 3)
      return b.fail("transBatch{0} needs a rank of at least 3, not {1}", letter,
                    rank);
    // The rows come before the batches.
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (node.flag(("trans" + letter).str()) && rank > 1)
    std::swap(order[rank - 2], order[rank - 1]);
  return b.transpose(factor, order);
}

static Results importFusedMatMul(Node &node, OnnxBuilder &b) {
  Tensor lhs = readFactor(node, b, 0, "A");
  Tensor product = b.matmul(lhs, readFactor(node, b, 1, "B"));
  if (!product.isFloat())
    return b.fail("the factors must be floating-point, not {0}",
                  product.getElementType());
  float alpha = node.floatAttr("alpha", 1);
  if (alpha == 1)
    return product;
  return b.cast(b.binary<MulOp>(b.widen(product), alpha),
                product.getElementType());
}

/// Applies the standard operator that the attribute `activation` names.
static Results activate(Node &node, OnnxBuilder &b,
                        ArrayRef<std::optional<Tensor>> operands,
                        ArrayRef<onnx::AttributeProto> parameters) {
  static constexpr llvm::StringLiteral known[] = {
      "Clip",      "Elu",      "HardSigmoid", "HardSwish",
      "LeakyRelu", "Relu",     "Selu",        "Sigmoid",
      "Softplus",  "Softsign", "Tanh",        "ThresholdedRelu"};
  StringRef name = node.stringAttr("activation", "");
  if (!name.empty() && !llvm::is_contained(known, name))
    return b.fail("the activation '{0}' is not supported", name);
  return node.expand(name.empty() ? "Identity" : name, operands, parameters);
}

static Results importFusedGemm(Node &node, OnnxBuilder &b) {
  Tensor product =
      node.expand("Gemm", {node.input(0), node.input(1), node.optionalInput(2)},
                  node.takeAttrs({"alpha", "beta", "transA", "transB"}))[0];
  auto parameters = node.takeAttrs(
      {"activation_alpha", "activation_beta", "activation_gamma"});
  for (onnx::AttributeProto &parameter : parameters)
    parameter.set_name(StringRef(parameter.name()).split('_').second.str());
  return activate(node, b, {product}, parameters);
}

static Results importFusedConv(Node &node, OnnxBuilder &b) {
  Tensor sums =
      node.expand("Conv", {node.input(0), node.input(1), node.optionalInput(2)},
                  node.takeAttrs({"auto_pad", "dilations", "group",
                                  "kernel_shape", "pads", "strides"}))[0];
  if (std::optional<Tensor> residual = node.optionalInput(3)) {
    b.requireBroadcastsTo(residual->shape, sums.shape);
    sums = b.binary<AddOp>(sums, *residual);
  }

  StringRef name = node.stringAttr("activation", "");
  SmallVector<float> numbers = node.floatsAttr("activation_params");
  size_t count = name == "Clip" || name == "HardSigmoid" ? 2
                 : name == "LeakyRelu"                   ? 1
                                                         : 0;
  if (numbers.size() != count)
    return b.fail("the activation '{0}' takes {1} activation_params, not {2}",
                  name, count, numbers.size());
  if (name == "Clip")
    return activate(node, b,
                    {sums, b.like(sums, numbers[0]), b.like(sums, numbers[1])},
                    {});
  SmallVector<onnx::AttributeProto, 2> parameters;
  for (auto [index, number] : llvm::enumerate(numbers))
    parameters.push_back(makeAttr(index == 0 ? "alpha" : "beta", number));
  return activate(node, b, {sums}, parameters);
}

ArrayRef<Operator> getFusedOperators() {
  static constexpr Operator operators[] = {
      {"com.microsoft.BiasGelu", 1, importBiasGelu},
      {"com.microsoft.FastGelu", 1, importFastGelu},
      {"com.microsoft.FusedConv", 1, importFusedConv},
      {"com.microsoft.FusedGemm", 1, importFusedGemm},
      {"com.microsoft.FusedMatMul", 1, importFusedMatMul},
      {"com.microsoft.Gelu", 1, importGelu},
      {"com.microsoft.QuickGelu", 1, importQuickGelu},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
