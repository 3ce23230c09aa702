// The builder's ops that broadcast as NumPy does, or take symbolic sizes.

#include "GraphBuilder.h"

#include "ModelFile.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

Tensor GraphBuilder::elementwise(OperationState &state,
                                 ArrayRef<Tensor> operands) {
  Sizes shape;
  for (const Tensor &operand : operands) {
    shape = broadcastShapes(shape, operand.shape);
    state.addOperands(operand.value);
  }
  state.addTypes(Type());
  return finish(state).front();
}

Tensor GraphBuilder::cast(const Tensor &input, Type type) {
  if (input.getElementType() == type)
    return input;
  OperationState state(loc, CastOp::getOperationName());
  CastOp::build(builder, state, wrap(input.value).value, type);
  return finish(state).front();
}

Tensor GraphBuilder::widen(const Tensor &input) {
  if (!isa<Float16Type, BFloat16Type>(input.getElementType()))
    return input;
  return cast(input, builder.getF32Type());
}

Tensor GraphBuilder::iota(const Size &count, Type type) {
  OperationState state(loc, IotaOp::getOperationName());
  IotaOp::build(builder, state, materialize(count).front(), type);
  return finish(state).front();
}

Tensor GraphBuilder::reshape(const Tensor &input, ArrayRef<Size> shape) {
  if (input.shape == shape)
    return input;
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  return create<ReshapeOp>(input.value, values, constants);
}

Tensor GraphBuilder::broadcast(const Tensor &input, ArrayRef<Size> shape) {
  if (input.shape == shape)
    return input;
  requireBroadcastsTo(input.shape, shape);
  auto [constants, values] = decomposeMixedValues(materialize(shape));
  if (llvm::Error tooLarge = checkShape(constants))
    return fail(std::move(tooLarge));
  return create<BroadcastOp>(input.value, values, constants);
}

Tensor GraphBuilder::slice(const Tensor &input, ArrayRef<Span> spans) {
  Sizes starts, shape;
  SmallVector<int64_t> steps;
  for (const Span &span : spans) {
    starts.push_back(getSizes().isAtMost(span.count, 0) ? 0 : span.start);
    shape.push_back(span.count);
    steps.push_back(getSizes().isAtMost(span.count, 1) ? 1 : span.step);
  }
  auto [knownStarts, startValues] = decomposeMixedValues(materialize(starts));
  auto [knownSizes, sizeValues] = decomposeMixedValues(materialize(shape));
  return create<SliceOp>(input.value, startValues, sizeValues, knownStarts,
                         knownSizes, steps);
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

Tensor GraphBuilder::dense(const Tensor &input, const Tensor &weights,
                           bool transposed) {
  unify(input.getDim(-1), weights.getDim(transposed ? 1 : 0),
        "the sizes to sum over");
  return create<DenseOp>(input.value, weights.value, transposed);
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
  broadcastShapes(ArrayRef(lhs.shape).drop_back(2),
                  ArrayRef(rhs.shape).drop_back(2));
  return create<MatmulOp>(lhs.value, rhs.value);
}

} // namespace mlir::fuse::onnx_import
