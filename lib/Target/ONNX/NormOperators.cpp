// Normalizations of channels and of vectors, as layer and RMS norms where they
// are such.

#include "Node.h"

#include <limits>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

/// Normalizes each of `groups` of so many `channels`, in `type`. The scale and
/// the bias have `perGroup` elements for each.
static Tensor normalizeGroups(Node &node, OnnxBuilder &b, const Size &groups,
                              const Size &channels, const Size &perGroup,
                              Type type) {
  Tensor input = node.input(0);
  if (input.getRank() < 2)
    return b.fail("the input must have a batch and channels");
  auto getParameter = [&](size_t index) {
    return b.reshape(b.cast(node.input(index), type), {groups, perGroup, 1});
  };
  Tensor scale = getParameter(1), bias = getParameter(2);
  Tensor grouped = b.reshape(b.cast(input, type),
                             {input.shape[0], groups, channels,
                              product(ArrayRef(input.shape).drop_front(2))});
  double epsilon = node.floatAttr("epsilon", 1e-5F);
  Tensor normed = b.create<LayerNormOp>(grouped, scale.value, bias.value, 2,
                                        APFloat(epsilon));
  return b.cast(b.reshape(normed, input.shape), input.getElementType());
}

static Results importInstanceNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Size channels = b.unify(input.getDim(1), product(node.input(1).shape),
                          "the numbers of channels and scales");
  return normalizeGroups(node, b, channels, 1, 1, input.getElementType());
}

static Results importGroupNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  int64_t groups = node.intAttr("num_groups");
  if (groups < 1)
    return b.fail("num_groups must be positive");
  Size channels = b.getSizeTable().divide(input.getDim(1), groups);
  b.require(equal(channels * groups, input.getDim(1)),
            "the channels do not divide into the groups");
  Type type = input.getElementType();
  if (node.getOpset() < 21)
    return normalizeGroups(node, b, groups, channels, 1, type);
  if (node.hasAttr("stash_type") && node.typeAttr("stash_type").isF64())
    type = b.getTypes().getF64Type();
  return normalizeGroups(node, b, groups, channels, channels, type);
}

/// x / |x| = rms_norm(x) / sqrt(n). The least normal number as epsilon makes 0
/// of a vector of zeros.
static Tensor normalizeEuclidean(OnnxBuilder &b, const Tensor &x,
                                 int64_t axis) {
  Type type = x.getElementType();
  auto order = llvm::to_vector(llvm::seq(x.getRank()));
  std::swap(order[axis], order.back());
  Tensor scale = b.create<RsqrtOp>(b.cast(b.fromSize(x.shape[axis]), type));
  double epsilon = type.isF64() ? std::numeric_limits<double>::min()
                                : std::numeric_limits<float>::min();
  return b.transpose(b.create<RmsNormOp>(b.transpose(x, order), scale.value,
                                         x.getRank() - 1, APFloat(epsilon)),
                     order);
}

static Results importLpNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), x = b.widen(input);
  int64_t axis = node.axisOf(input, -1), p = node.intAttr("p", 2);
  if ((p != 1 && p != 2) || !x.isFloat() || b.hasFailed())
    return b.fail("p must be 1 or 2, and the input floating-point");
  if (p == 2)
    return b.cast(normalizeEuclidean(b, x, axis), input.getElementType());
  Tensor norm = b.reduce<SumOp>(b.create<AbsOp>(x), axis, /*keepDims=*/true);
  norm = b.select(b.compare(Predicate::eq, norm, 0), b.like(x, 1), norm);
  return b.cast(b.binary<DivOp>(x, norm), input.getElementType());
}

/// No layer norm, since epsilon is outside of the root.
static Results importMeanVarianceNormalization(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), x = b.widen(input);
  SmallVector<int64_t> axes =
      node.toAxes(node.intsAttr("axes").value_or(SmallVector<int64_t>{0, 2, 3}),
                  input.getRank());
  if (axes.empty())
    axes = llvm::to_vector(llvm::seq(input.getRank()));
  llvm::sort(axes);
  Tensor centred = b.binary<SubOp>(x, b.reduce<MeanOp>(x, axes, true));
  Tensor deviation = b.create<SqrtOp>(
      b.reduce<MeanOp>(b.create<SquareOp>(centred), axes, true));
  Tensor divisor = b.binary<AddOp>(deviation, node.floatAttr("epsilon", 1e-9F));
  return b.cast(b.binary<DivOp>(centred, divisor), input.getElementType());
}

ArrayRef<Operator> getNormOperators() {
  static constexpr Operator operators[] = {
      {"GroupNormalization", 18, importGroupNormalization},
      {"InstanceNormalization", 6, importInstanceNormalization},
      {"LpNormalization", 1, importLpNormalization},
      {"MeanVarianceNormalization", 9, importMeanVarianceNormalization},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
