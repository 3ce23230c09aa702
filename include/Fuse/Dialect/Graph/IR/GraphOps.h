// The fgraph dialect, with its attributes and ops.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHOPS_H
#define FUSE_DIALECT_GRAPH_IR_GRAPHOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Fuse/Dialect/Graph/IR/GraphDialect.h.inc"
#include "Fuse/Dialect/Graph/IR/GraphEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Graph/IR/GraphAttributes.h.inc"

namespace mlir::fgraph {

/// The shape that `lhs` and `rhs` broadcast to, if they do. A dynamic size is
/// taken to equal its partner, unless that is 1.
FailureOr<SmallVector<int64_t>> broadcastShapes(ArrayRef<int64_t> lhs,
                                                ArrayRef<int64_t> rhs);

namespace detail {
OpFoldResult evaluateElementwise(Operation *op, ArrayRef<Attribute> operands);
/// Whether `op` has an index or a size that can only be checked at run time.
bool canFail(Operation *op);
} // namespace detail

template <typename ConcreteOp>
struct SpeculatableUnlessChecked
    : OpTrait::TraitBase<ConcreteOp, SpeculatableUnlessChecked> {
  Speculation::Speculatability getSpeculatability() {
    return detail::canFail(this->getOperation()) ? Speculation::NotSpeculatable
                                                 : Speculation::Speculatable;
  }
};

/// An op whose shape rule `inferShape` knows.
template <typename ConcreteOp>
struct ShapeRuleOpTrait : OpTrait::TraitBase<ConcreteOp, ShapeRuleOpTrait> {};

/// An op with one result, each element of which depends only on the matching
/// elements of the broadcast operands. The same op on scalars computes one.
template <typename ConcreteOp>
struct ElementwiseOpTrait : OpTrait::TraitBase<ConcreteOp, ElementwiseOpTrait> {
  static OpFoldResult foldTrait(Operation *op, ArrayRef<Attribute> operands) {
    return detail::evaluateElementwise(op, operands);
  }
};

} // namespace mlir::fgraph

#define GET_OP_CLASSES
#include "Fuse/Dialect/Graph/IR/GraphOps.h.inc"

namespace mlir::fgraph {

/// Infers the result types of `state` where its op can, then creates and
/// verifies the op. Builders abort on operands that do not fit together; this
/// emits an error and creates nothing, so it suits input from outside.
FailureOr<Operation *> createChecked(OpBuilder &builder, OperationState &state);

/// The same, from the arguments that follow the result types in `OpTy::build`.
template <typename OpTy, typename... Args>
FailureOr<OpTy> createChecked(OpBuilder &builder, Location loc,
                              Args &&...args) {
  static_assert(OpTy::template hasTrait<InferTypeOpInterface::Trait>());
  SmallVector<Type> placeholders(std::is_same_v<OpTy, TopKOp> ? 2 : 1);
  OperationState state(loc, OpTy::getOperationName());
  OpTy::build(builder, state, TypeRange(placeholders),
              std::forward<Args>(args)...);
  FailureOr<Operation *> op = createChecked(builder, state);
  if (failed(op))
    return failure();
  return cast<OpTy>(*op);
}

} // namespace mlir::fgraph

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHOPS_H
