// The attributes that say how a kernel becomes machine code.

#ifndef FUSE_DIALECT_TENSOR_IR_STRATEGY_H
#define FUSE_DIALECT_TENSOR_IR_STRATEGY_H

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"

#include "Fuse/Dialect/Tensor/IR/StrategyEnums.h.inc"
#include "Fuse/Dialect/Tensor/IR/StrategyInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Tensor/IR/StrategyAttributes.h.inc"

namespace mlir::ftensor {

inline constexpr llvm::StringLiteral kStrategyAttr = "ftensor.strategy";
inline constexpr llvm::StringLiteral kScheduleAttr = "ftensor.schedule";
inline constexpr llvm::StringLiteral kInnerLoopAttr = "ftensor.inner_loop";

inline StrategyAttrInterface getStrategy(Operation *op) {
  return op->getAttrOfType<StrategyAttrInterface>(kStrategyAttr);
}

inline ScheduleAttr getSchedule(Operation *op) {
  return op->getAttrOfType<ScheduleAttr>(kScheduleAttr);
}

inline InnerLoopAttr getInnerLoop(Operation *op) {
  return op->getAttrOfType<InnerLoopAttr>(kInnerLoopAttr);
}

/// The strategies among which a launch chooses, or else `strategy` itself.
SmallVector<StrategyAttrInterface> getVariants(StrategyAttrInterface strategy);

/// Checks one of the three attributes above against its op.
LogicalResult verifyPlanAttribute(Operation *op, NamedAttribute attribute);
/// The same for the strategy, if it has one, of an op that is otherwise valid.
LogicalResult verifyStrategy(Operation *op);

/// For the verifiers of attributes. `name` is the parameter's.
LogicalResult verifyRange(function_ref<InFlightDiagnostic()> emitError,
                          StringRef name, ArrayRef<int64_t> values,
                          int64_t least, int64_t most);
LogicalResult verifyPowersOfTwo(function_ref<InFlightDiagnostic()> emitError,
                                StringRef name, ArrayRef<int64_t> values,
                                int64_t most);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_STRATEGY_H
