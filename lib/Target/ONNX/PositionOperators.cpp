// Operators that compute each element from its own position.

#include "Node.h"

#include "llvm/Support/MathExtras.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static Results importEyeLike(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  if (input.getRank() != 2)
    return b.fail("the input must have rank 2");
  Type i64 = b.getTypes().getI64Type();
  Tensor rows = b.reshape(b.iota(input.shape[0], i64), {input.shape[0], 1});
  Tensor diagonals = b.binary<SubOp>(b.iota(input.shape[1], i64), rows);
  return b.cast(
      b.compare(Predicate::eq, diagonals, b.integer(node.intAttr("k", 0), i64)),
      node.hasAttr("dtype") ? node.typeAttr("dtype") : input.getElementType());
}

static Results importOneHot(Node &node, OnnxBuilder &b) {
  Type i64 = b.getTypes().getI64Type();
  Tensor indices = b.cast(node.input(0), i64);
  Size depth = node.toSize(node.input(1), "the depth");
  Tensor values = b.reshape(node.input(2), Size(2));
  int64_t axis = node.toAxis(node.intAttr("axis", -1), indices.getRank() + 1);
  if (node.getOpset() >= 11)
    indices = b.select(b.compare(Predicate::lt, indices, 0),
                       b.binary<AddOp>(indices, b.fromSize(depth)), indices);
  if (b.hasFailed())
    return indices;
  SymbolicShape shape = indices.shape, line(indices.getRank() + 1 - axis, 1);
  shape.insert(shape.begin() + axis, 1);
  line.front() = depth;
  Tensor places = b.reshape(b.iota(depth, i64), line);
  Tensor isHot = b.compare(Predicate::eq, b.reshape(indices, shape), places);
  Tensor off = b.slice(values, 0, {0, 1});
  return b.select(isHot, b.slice(values, 0, {1, 1}), off);
}

/// The sum of `coefficients[k] * cos(k * angle)`, as the angle goes round once.
static Tensor sumCosines(Node &node, OnnxBuilder &b,
                         ArrayRef<double> coefficients) {
  Type f64 = b.getTypes().getF64Type();
  Size size = node.toSize(node.input(0), "the size");
  Size period = node.flag("periodic", true) ? size : size - 1;
  Tensor positions = b.iota(size, f64);
  Tensor turns = b.binary<DivOp>(positions, b.cast(b.fromSize(period), f64));
  Tensor sum = b.scalar(coefficients.front(), f64);
  double angle = 0;
  for (double coefficient : coefficients.drop_front()) {
    angle += 2 * llvm::numbers::pi;
    Tensor wave = b.create<CosOp>(b.binary<MulOp>(turns, angle));
    sum = b.binary<AddOp>(sum, b.binary<MulOp>(wave, coefficient));
  }
  return b.cast(sum, node.hasAttr("output_datatype")
                         ? node.typeAttr("output_datatype")
                         : b.getTypes().getF32Type());
}

static Results importBlackmanWindow(Node &node, OnnxBuilder &b) {
  return sumCosines(node, b, {0.42, -0.5, 0.08});
}

static Results importHammingWindow(Node &node, OnnxBuilder &b) {
  if (node.getOpset() < 29)
    return sumCosines(node, b, {25.0 / 46, -21.0 / 46});
  return sumCosines(
      node, b,
      {node.floatAttr("alpha", 0.54F), -node.floatAttr("beta", 0.46F)});
}

static Results importHannWindow(Node &node, OnnxBuilder &b) {
  return sumCosines(node, b, {0.5, -0.5});
}

ArrayRef<Operator> getPositionOperators() {
  static constexpr Operator operators[] = {
      {"BlackmanWindow", 17, importBlackmanWindow},
      {"EyeLike", 9, importEyeLike},
      {"HammingWindow", 17, importHammingWindow},
      {"HannWindow", 17, importHannWindow},
      {"OneHot", 9, importOneHot},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
