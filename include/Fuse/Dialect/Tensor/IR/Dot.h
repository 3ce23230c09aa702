// Groups of narrow numbers in one integer, as `ftensor.dot` and the dot product
// instructions take them.

#ifndef FUSE_DIALECT_TENSOR_IR_DOT_H
#define FUSE_DIALECT_TENSOR_IR_DOT_H

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"

namespace mlir::ftensor {

/// Whether a dot product may add these elements into `sum`.
bool areDotTypes(Type lhs, Type rhs, Type sum);

/// How a group holds a micro-kernel's `operand`: `ui4` takes a whole byte.
Type getGroupElement(Type operand);
Type getGroupType(Type element, int64_t count);
/// Makes a group of `values`, each narrowed to `element` if it is wider.
Value emitGroup(ImplicitLocOpBuilder &b, ValueRange values, Type element);
/// Converts scalars or vectors of `element` to the type of a dot's sums.
Value emitWidening(ImplicitLocOpBuilder &b, Value value, Type element);

/// Scalars or vectors of groups, with the type of their elements.
struct Groups {
  int64_t countElements() const;

  Value bits;
  Type element;
};

/// What `ftensor.dot` means, in plain arithmetic on scalars or on vectors of
/// one shape.
Value emitDotArithmetic(ImplicitLocOpBuilder &b, Groups lhs, Groups rhs,
                        Value sums);

/// Replaces the op by that arithmetic.
void expandDot(DotOp op);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_DOT_H
