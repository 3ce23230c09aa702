// What the ops' generated code and their hand-written parts share.

#ifndef FUSE_LIB_DIALECT_GRAPH_IR_GRAPHDETAIL_H
#define FUSE_LIB_DIALECT_GRAPH_IR_GRAPHDETAIL_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"

namespace mlir::fgraph::detail {

/// Whether `operands` are as many, and of the kinds, that inference relies on.
template <typename OpTy>
LogicalResult checkOperands(std::optional<Location> location,
                            ValueRange operands) {
  size_t count = 1;
  if (OpTy::template hasTrait<OpTrait::NOperands<2>::Impl>())
    count = 2;
  else if (OpTy::template hasTrait<OpTrait::NOperands<3>::Impl>())
    count = 3;
  else if (std::is_same_v<OpTy, ConcatOp>)
    count = operands.size();
  if (operands.size() < count)
    return emitOptionalError(location, "expected ", count, " operands");
  if (!OpTy::template hasTrait<ElementwiseOpTrait>() &&
      !llvm::all_of(operands.take_front(count).getTypes(),
                    llvm::IsaPred<RankedTensorType>))
    return emitOptionalError(location, "expected ranked tensors, but got ",
                             operands.getTypes());
  return success();
}

/// Without `resultElement`, the result has the element type of `values`.
LogicalResult inferElementwiseType(std::optional<Location> location,
                                   ValueRange operands, ValueRange values,
                                   Type resultElement,
                                   SmallVectorImpl<Type> &types);
LogicalResult inferReducedType(std::optional<Location> location, Value input,
                               ArrayRef<int64_t> axes, bool keepDims,
                               SmallVectorImpl<Type> &types);
LogicalResult inferPositionType(std::optional<Location> location, Value input,
                                int64_t axis, bool keepDims,
                                SmallVectorImpl<Type> &types);

LogicalResult reifyShapes(OpBuilder &builder, Operation *op,
                          ReifiedRankedShapedTypeDims &shapes);

OpFoldResult foldReduction(Operation *op);

/// The constant of type `type` whose element at each index is `getElement`.
/// Null if one of them is, or if the constant would be too large to keep in a
/// uniqued attribute.
Attribute tabulate(RankedTensorType type,
                   function_ref<Attribute(ArrayRef<int64_t>)> getElement);

/// The element of `values` that broadcasting puts at `index`.
Attribute getBroadcastElement(DenseElementsAttr values,
                              ArrayRef<int64_t> index);

} // namespace mlir::fgraph::detail

#endif // FUSE_LIB_DIALECT_GRAPH_IR_GRAPHDETAIL_H
