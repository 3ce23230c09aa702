// Scalar fgraph ops as arith and math. In registers an integer is signless, a
// boolean is i1, 4 bits are extended to i8, and f16 and bf16 are f32.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_SCALARS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_SCALARS_H

#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fuse {

using ftensor::getRegisterType;

/// Converts an `element` from how it is stored to how it is computed with.
Value toRegister(ImplicitLocOpBuilder &b, Value stored, Type element);
Value toStorage(ImplicitLocOpBuilder &b, Value value, Type element);

Value emitConstant(ImplicitLocOpBuilder &b, double value, Type registerType);

/// `fgraph.cast`, between the register forms of two types.
Value emitCast(ImplicitLocOpBuilder &b, Value value, Type from, Type to);
Value emitFromIndex(ImplicitLocOpBuilder &b, Value index, Type element);

Value emitAdd(ImplicitLocOpBuilder &b, Value lhs, Value rhs);
Value emitMul(ImplicitLocOpBuilder &b, Value lhs, Value rhs);
/// Of floats, rounded once if the target can.
Value emitMultiplyAdd(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Value sum);
Value emitDiv(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Type element);
Value emitIntegerPower(ImplicitLocOpBuilder &b, Value base, Value exponent,
                       Type element);
Value emitMax(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Type element);
Value emitMin(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Type element);
/// For a term of a sum that is at least 1, where a subnormal result is as good
/// as 0.
Value emitExpOfTerm(ImplicitLocOpBuilder &b, Value x);
Value emitLess(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Type element);

/// One step of a maximum or minimum over many elements. It keeps NaN, but gives
/// either of two zeros, which takes half the instructions.
Value emitExtreme(ImplicitLocOpBuilder &b, Value lhs, Value rhs, Type element,
                  bool isMax);
/// What that starts from.
Value emitExtremeIdentity(ImplicitLocOpBuilder &b, Type element, bool isMax);

/// Emits what `wanted`, values of a kernel's region, need. `getArgument` is
/// asked for each argument of the region that they use.
SmallVector<Value> emitScalars(ImplicitLocOpBuilder &b, ValueRange wanted,
                               function_ref<Value(unsigned)> getArgument);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_SCALARS_H
