// Makes groups, and takes them apart with shifts.

#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

bool ftensor::areDotTypes(Type lhs, Type rhs, Type sum) {
  if (sum.isF32())
    return lhs.isBF16() && rhs.isBF16();
  auto isNarrow = [](Type type) {
    return type.isSignlessInteger(8) || type.isUnsignedInteger(8) ||
           type.isSignlessInteger(16);
  };
  return sum.isSignlessInteger(32) && isNarrow(lhs) && isNarrow(rhs);
}

LogicalResult DotOp::verify() {
  if (!areDotTypes(getLhsElement(), getRhsElement(), getType()))
    return emitOpError("(2) cannot add products of ")
           << getLhsElement() << " and " << getRhsElement() << " to "
           << getType();
  int64_t count = Groups{getLhs(), getLhsElement()}.countElements();
  if (count < 2 || getLhs().getType() != getGroupType(getLhsElement(), count) ||
      getRhs().getType() != getGroupType(getRhsElement(), count))
    return emitOpError("(1) needs groups of equally many elements, from 2");
  return success();
}

Type ftensor::getGroupElement(Type operand) {
  return operand.isUnsignedInteger(4)
             ? IntegerType::get(operand.getContext(), 8, IntegerType::Unsigned)
             : operand;
}

Type ftensor::getGroupType(Type element, int64_t count) {
  return IntegerType::get(element.getContext(),
                          element.getIntOrFloatBitWidth() * count);
}

int64_t Groups::countElements() const {
  return getElementTypeOrSelf(bits).getIntOrFloatBitWidth() /
         element.getIntOrFloatBitWidth();
}

/// `element`, or a vector of it in the shape of `like`.
static Type inShapeOf(Value like, Type element) {
  auto vector = dyn_cast<VectorType>(like.getType());
  return vector ? vector.clone(element) : element;
}

static Value emitBitOffset(Emitter &b, Value group, Type element,
                           int64_t index) {
  return createScalarOrSplatConstant(b, b.getLoc(), group.getType(),
                                     index * element.getIntOrFloatBitWidth());
}

Value ftensor::emitGroup(Emitter &b, ValueRange values, Type element) {
  Type bits = b.getIntegerType(element.getIntOrFloatBitWidth());
  Type type = getGroupType(element, static_cast<int64_t>(values.size()));
  Value group;
  for (auto [index, wide] : llvm::enumerate(values)) {
    Value narrow = wide;
    if (isa<FloatType>(element)) {
      // A subnormal may become 0, which the instruction takes it for anyway.
      auto rounded = arith::TruncFOp::create(b, element, wide);
      rounded.setFastmath(arith::FastMathFlags::afn);
      narrow = arith::BitcastOp::create(b, bits, rounded);
    } else if (wide.getType() != bits) {
      narrow = arith::TruncIOp::create(b, bits, wide);
    }
    Value low = arith::ExtUIOp::create(b, type, narrow);
    group = group ? arith::OrIOp::create(
                        b, group,
                        arith::ShLIOp::create(
                            b, low, emitBitOffset(b, low, element, index)))
                  : low;
  }
  return group;
}

Value ftensor::emitWidening(Emitter &b, Value value, Type element) {
  if (isa<FloatType>(element))
    return arith::ExtFOp::create(b, inShapeOf(value, b.getF32Type()), value);
  Type type = inShapeOf(value, b.getI32Type());
  if (element.isUnsignedInteger())
    return arith::ExtUIOp::create(b, type, value);
  return arith::ExtSIOp::create(b, type, value);
}

static Value emitElement(Emitter &b, Groups groups, int64_t index) {
  auto [bits, element] = groups;
  Value own = arith::TruncIOp::create(
      b, inShapeOf(bits, b.getIntegerType(element.getIntOrFloatBitWidth())),
      arith::ShRUIOp::create(b, bits, emitBitOffset(b, bits, element, index)));
  if (isa<FloatType>(element))
    own = arith::BitcastOp::create(b, inShapeOf(bits, element), own);
  return emitWidening(b, own, element);
}

Value ftensor::emitDotArithmetic(Emitter &b, Groups lhs, Groups rhs,
                                 Value sums) {
  // The instructions for bf16 start with the last element too.
  for (int64_t index : llvm::reverse(llvm::seq(lhs.countElements()))) {
    Value x = emitElement(b, lhs, index);
    Value y = emitElement(b, rhs, index);
    if (isa<FloatType>(lhs.element))
      sums = arith::AddFOp::create(b, sums, arith::MulFOp::create(b, x, y));
    else
      sums = arith::AddIOp::create(b, sums, arith::MulIOp::create(b, x, y));
  }
  return sums;
}

void ftensor::expandDot(DotOp op) {
  Emitter b(op.getLoc(), op);
  op.replaceAllUsesWith(emitDotArithmetic(b, {op.getLhs(), op.getLhsElement()},
                                          {op.getRhs(), op.getRhsElement()},
                                          op.getSum()));
  op.erase();
}
