// The meaning of each scalar fgraph op. None of them may trap or give poison,
// whatever the operands: a vector's unused lanes run them too.

#include "Scalars.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;
using FloatPredicate = arith::CmpFPredicate;
using IntPredicate = arith::CmpIPredicate;

static bool isNarrowFloat(Type type) { return type.isF16() || type.isBF16(); }

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

Value fuse::emitConstant(Emitter &b, double value, Type type) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, static_cast<int64_t>(value)));
}

static Value like(Emitter &b, Value x, double value) {
  return emitConstant(b, value, x.getType());
}

/// The low half of `byte`, extended as the 4-bit `element` is.
static Value extendLowHalf(Emitter &b, Value byte, Type element) {
  if (element.isUnsignedInteger())
    return arith::AndIOp::create(b, byte, like(b, byte, 15));
  Value half = like(b, byte, 4);
  return arith::ShRSIOp::create(b, arith::ShLIOp::create(b, byte, half), half);
}

Value fuse::toRegister(Emitter &b, Value stored, Type element) {
  if (isNarrowFloat(element))
    return arith::ExtFOp::create(b, b.getF32Type(), stored);
  if (element.isInteger(1))
    return arith::CmpIOp::create(b, IntPredicate::ne, stored,
                                 like(b, stored, 0));
  return element.isInteger(4) ? extendLowHalf(b, stored, element) : stored;
}

Value fuse::toStorage(Emitter &b, Value value, Type element) {
  if (isNarrowFloat(element))
    return arith::TruncFOp::create(b, element, value);
  if (element.isInteger(1))
    return arith::ExtUIOp::create(b, b.getI8Type(), value);
  if (element.isInteger(4))
    return arith::AndIOp::create(b, value, like(b, value, 15));
  return value;
}

/// Creates whichever of three ops suits `element`.
template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
static Value emitFor(Emitter &b, Type element, Value lhs, Value rhs) {
  if (isa<FloatType>(element))
    return FloatOp::create(b, lhs, rhs);
  if (isUnsigned(element))
    return UnsignedOp::create(b, lhs, rhs);
  return SignedOp::create(b, lhs, rhs);
}

Value fuse::emitAdd(Emitter &b, Value lhs, Value rhs) {
  return emitFor<arith::AddFOp, arith::AddIOp>(b, lhs.getType(), lhs, rhs);
}

static Value emitSub(Emitter &b, Value lhs, Value rhs) {
  return emitFor<arith::SubFOp, arith::SubIOp>(b, lhs.getType(), lhs, rhs);
}

Value fuse::emitMul(Emitter &b, Value lhs, Value rhs) {
  return emitFor<arith::MulFOp, arith::MulIOp>(b, lhs.getType(), lhs, rhs);
}

Value fuse::emitMultiplyAdd(Emitter &b, Value lhs, Value rhs, Value sum) {
  constexpr auto kContract = arith::FastMathFlags::contract;
  return arith::AddFOp::create(
      b, sum, arith::MulFOp::create(b, lhs, rhs, kContract), kContract);
}

Value fuse::emitMax(Emitter &b, Value lhs, Value rhs, Type element) {
  return emitFor<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(b, element,
                                                                    lhs, rhs);
}

Value fuse::emitMin(Emitter &b, Value lhs, Value rhs, Type element) {
  return emitFor<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(b, element,
                                                                    lhs, rhs);
}

Value fuse::emitExtreme(Emitter &b, Value lhs, Value rhs, Type element,
                        bool isMax) {
  if (!isa<FloatType>(element))
    return (isMax ? emitMax : emitMin)(b, lhs, rhs, element);
  constexpr auto kAnyZero = arith::FastMathFlags::nsz;
  if (isMax)
    return arith::MaximumFOp::create(b, lhs, rhs, kAnyZero);
  return arith::MinimumFOp::create(b, lhs, rhs, kAnyZero);
}

Value fuse::emitExtremeIdentity(Emitter &b, Type element, bool isMax) {
  using Kind = arith::AtomicRMWKind;
  Kind kind = isMax ? Kind::maxs : Kind::mins;
  if (isa<FloatType>(element))
    kind = isMax ? Kind::maximumf : Kind::minimumf;
  else if (isUnsigned(element))
    kind = isMax ? Kind::maxu : Kind::minu;
  return arith::getIdentityValue(kind, getRegisterType(element), b, b.getLoc());
}

static Value emitCompare(Emitter &b, fgraph::Predicate predicate, Value lhs,
                         Value rhs, Type element) {
  auto emit = [&](FloatPredicate real, IntPredicate withSign,
                  IntPredicate withoutSign) -> Value {
    if (isa<FloatType>(element))
      return arith::CmpFOp::create(b, real, lhs, rhs);
    return arith::CmpIOp::create(
        b, isUnsigned(element) ? withoutSign : withSign, lhs, rhs);
  };
  switch (predicate) {
  case fgraph::Predicate::eq:
    return emit(FloatPredicate::OEQ, IntPredicate::eq, IntPredicate::eq);
  case fgraph::Predicate::ne:
    return emit(FloatPredicate::UNE, IntPredicate::ne, IntPredicate::ne);
  case fgraph::Predicate::lt:
    return emit(FloatPredicate::OLT, IntPredicate::slt, IntPredicate::ult);
  case fgraph::Predicate::le:
    return emit(FloatPredicate::OLE, IntPredicate::sle, IntPredicate::ule);
  case fgraph::Predicate::gt:
    return emit(FloatPredicate::OGT, IntPredicate::sgt, IntPredicate::ugt);
  case fgraph::Predicate::ge:
    return emit(FloatPredicate::OGE, IntPredicate::sge, IntPredicate::uge);
  }
  llvm_unreachable("unknown predicate");
}

Value fuse::emitLess(Emitter &b, Value lhs, Value rhs, Type element) {
  return emitCompare(b, fgraph::Predicate::lt, lhs, rhs, element);
}

static Value equals(Emitter &b, Value x, double value) {
  return emitCompare(b, fgraph::Predicate::eq, x, like(b, x, value),
                     x.getType());
}

static Value select(Emitter &b, Value condition, Value onTrue, Value onFalse) {
  return arith::SelectOp::create(b, condition, onTrue, onFalse);
}

static Value emitNeg(Emitter &b, Value x) {
  if (isa<FloatType>(x.getType()))
    return arith::NegFOp::create(b, x);
  return emitSub(b, like(b, x, 0), x);
}

/// `divisor`, or 1 where an integer division by it could trap.
static Value makeSafeDivisor(Emitter &b, Value divisor, Type element) {
  if (isa<FloatType>(element))
    return divisor;
  Value unsafe = equals(b, divisor, 0);
  if (!isUnsigned(element))
    unsafe = arith::OrIOp::create(b, unsafe, equals(b, divisor, -1));
  return select(b, unsafe, like(b, divisor, 1), divisor);
}

Value fuse::emitDiv(Emitter &b, Value lhs, Value rhs, Type element) {
  Value quotient = emitFor<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(
      b, element, lhs, makeSafeDivisor(b, rhs, element));
  if (isa<FloatType>(element))
    return quotient;
  if (!isUnsigned(element))
    quotient = select(b, equals(b, rhs, -1), emitNeg(b, lhs), quotient);
  return select(b, equals(b, rhs, 0), like(b, lhs, 0), quotient);
}

Value fuse::emitIntegerPower(Emitter &b, Value base, Value exponent,
                             Type element) {
  Value one = like(b, base, 1), result = one, square = base, rest = exponent;
  for (unsigned bit = 0; bit < element.getIntOrFloatBitWidth(); ++bit) {
    Value isSet = equals(b, arith::AndIOp::create(b, rest, one), 1);
    result = select(b, isSet, emitMul(b, result, square), result);
    square = emitMul(b, square, square);
    rest = arith::ShRUIOp::create(b, rest, one);
  }
  // A negative power of all but 1 and -1 truncates to zero.
  Value zero = like(b, base, 0);
  Value isUnit =
      arith::OrIOp::create(b, equals(b, base, 1), equals(b, base, -1));
  return select(b, emitLess(b, exponent, zero, element),
                select(b, isUnit, result, zero), result);
}

/// `arith` gives poison for a count that is not below the width.
static Value emitShift(Emitter &b, Value x, Value count, Type element,
                       bool isLeft) {
  Value last = like(b, x, element.getIntOrFloatBitWidth() - 1);
  Value fits = arith::CmpIOp::create(b, IntPredicate::ule, count, last);
  count = select(b, fits, count, last);
  if (!isLeft && !isUnsigned(element))
    return arith::ShRSIOp::create(b, x, count);
  Value shifted = isLeft ? Value(arith::ShLIOp::create(b, x, count))
                         : Value(arith::ShRUIOp::create(b, x, count));
  return select(b, fits, shifted, like(b, x, 0));
}

/// Truncates towards zero. What does not fit saturates, and NaN is 0.
static Value emitFloatToInteger(Emitter &b, Value x, Type to) {
  Type type = getRegisterType(to);
  unsigned width = to.getIntOrFloatBitWidth();
  bool hasSign = !isUnsigned(to);
  APInt min = hasSign ? APInt::getSignedMinValue(width) : APInt::getZero(width);
  auto limit = [&](const APInt &value) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
  };
  double end = std::ldexp(1.0, static_cast<int>(width) - hasSign);
  Value tooLarge =
      arith::CmpFOp::create(b, FloatPredicate::OGE, x, like(b, x, end));
  Value tooSmall = emitLess(b, x, like(b, x, hasSign ? -end : 0), x.getType());
  Value isNan = arith::CmpFOp::create(b, FloatPredicate::UNO, x, x);
  Value exact = hasSign ? Value(arith::FPToSIOp::create(b, type, x))
                        : Value(arith::FPToUIOp::create(b, type, x));
  Value bounded = select(b, tooLarge, limit(min - 1),
                         select(b, tooSmall, limit(min), exact));
  return select(b, isNan, emitConstant(b, 0, type), bounded);
}

static Value emitRoundToType(Emitter &b, Value value, Type element) {
  return toRegister(b, toStorage(b, value, element), element);
}

/// An f64 as the f32 next to it whose last bit is set, unless one equals it.
/// That rounds to a narrower type as the f64 itself does.
static Value emitRoundToOdd(Emitter &b, Value x) {
  Type bitsType = b.getI32Type();
  Value nearest = arith::TruncFOp::create(b, b.getF32Type(), x);
  Value back = arith::ExtFOp::create(b, x.getType(), nearest);
  Value grew = emitLess(b, math::AbsFOp::create(b, x),
                        math::AbsFOp::create(b, back), x.getType());
  Value isInexact = arith::CmpFOp::create(b, FloatPredicate::ONE, x, back);
  Value truncated = emitSub(b, arith::BitcastOp::create(b, bitsType, nearest),
                            arith::ExtUIOp::create(b, bitsType, grew));
  return arith::BitcastOp::create(
      b, b.getF32Type(),
      arith::OrIOp::create(b, truncated,
                           arith::ExtUIOp::create(b, bitsType, isInexact)));
}

Value fuse::emitCast(Emitter &b, Value value, Type from, Type to) {
  if (from == to)
    return value;
  if (to.isInteger(1))
    return emitCompare(b, fgraph::Predicate::ne, value, like(b, value, 0),
                       from);
  if (to.isInteger(4)) {
    Value byte = emitCast(b, value, from, b.getI8Type());
    Value wrapped = extendLowHalf(b, byte, to);
    if (!isa<FloatType>(from))
      return wrapped;
    // ONNX leaves a float that does not fit undefined, and ml_dtypes gives 0.
    Value fits = arith::CmpIOp::create(b, IntPredicate::eq, byte, wrapped);
    return select(b, fits, byte, like(b, byte, 0));
  }
  if (isa<FloatType>(from) && isa<IntegerType>(to))
    return emitFloatToInteger(b, value, to);
  value = from.isF64() && isNarrowFloat(to)
              ? emitRoundToOdd(b, value)
              : convertScalarToDtype(b, b.getLoc(), value, getRegisterType(to),
                                     isUnsigned(from));
  return isNarrowFloat(to) ? emitRoundToType(b, value, to) : value;
}

Value fuse::emitFromIndex(Emitter &b, Value index, Type element) {
  Type wide = b.getI64Type();
  return convertScalarToDtype(b, b.getLoc(),
                              arith::IndexCastOp::create(b, wide, index),
                              getRegisterType(element), false);
}

Value fuse::emitExpOfTerm(Emitter &b, Value x) {
  return math::ExpOp::create(b, x, arith::FastMathFlags::afn);
}

/// `x / (1 + exp(-gate))`
static Value emitGated(Emitter &b, Value x, Value gate) {
  Value decay = emitExpOfTerm(b, emitNeg(b, gate));
  return arith::DivFOp::create(b, x, emitAdd(b, decay, like(b, x, 1)));
}

static Value emitGelu(Emitter &b, Value x, bool useTanh) {
  if (useTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its accuracy near 0.
    double scale = 2 * std::sqrt(2 / llvm::numbers::pi);
    Value slope = math::FmaOp::create(
        b, emitMul(b, x, x), like(b, x, scale * 0.044715), like(b, x, scale));
    return emitGated(b, x, emitMul(b, x, slope));
  }
  Value erf = math::ErfOp::create(
      b, emitMul(b, x, like(b, x, llvm::numbers::inv_sqrt2)));
  Value half = like(b, x, 0.5);
  return emitMul(b, x, math::FmaOp::create(b, erf, half, half));
}

static Value emitRelu(Emitter &b, Value x, Type element) {
  // A comparison keeps NaN as `maximumf` does, in a third of the instructions.
  Value zero = like(b, x, 0);
  return select(b, emitLess(b, x, zero, element), zero, x);
}

static Value emitLiteral(Emitter &b, TypedAttr value) {
  Type type = getRegisterType(value.getType());
  if (auto real = dyn_cast<FloatAttr>(value))
    return emitConstant(b, real.getValueAsDouble(), type);
  llvm::APSInt bits(cast<IntegerAttr>(value).getValue(),
                    isUnsigned(value.getType()));
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, bits.extOrTrunc(type.getIntOrFloatBitWidth())));
}

static Value emitOp(Emitter &b, Operation *op, ArrayRef<Value> operands) {
  using namespace fgraph;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return emitLiteral(b, constant.getValue());
  Type type = op->getOperand(0).getType();
  bool isFloat = isa<FloatType>(type);
  Value x = operands.front(), y = operands.back();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](ExpOp) { return math::ExpOp::create(b, x); })
      .Case([&](LogOp) { return math::LogOp::create(b, x); })
      .Case([&](Expm1Op) { return math::ExpM1Op::create(b, x); })
      .Case([&](Log1pOp) { return math::Log1pOp::create(b, x); })
      .Case([&](SqrtOp) { return math::SqrtOp::create(b, x); })
      .Case([&](RsqrtOp) { return math::RsqrtOp::create(b, x); })
      .Case([&](ErfOp) { return math::ErfOp::create(b, x); })
      .Case([&](TanhOp) { return math::TanhOp::create(b, x); })
      .Case([&](SinOp) { return math::SinOp::create(b, x); })
      .Case([&](CosOp) { return math::CosOp::create(b, x); })
      .Case([&](AtanOp) { return math::AtanOp::create(b, x); })
      .Case([&](FloorOp) { return math::FloorOp::create(b, x); })
      .Case([&](CeilOp) { return math::CeilOp::create(b, x); })
      .Case([&](RoundOp) { return math::RoundEvenOp::create(b, x); })
      .Case([&](RoundToTypeOp) { return emitRoundToType(b, x, type); })
      .Case([&](FmaOp) { return math::FmaOp::create(b, x, operands[1], y); })
      .Case([&](ReciprocalOp) { return emitDiv(b, like(b, x, 1), x, type); })
      .Case([&](SigmoidOp) { return emitGated(b, like(b, x, 1), x); })
      .Case([&](SiluOp) { return emitGated(b, x, x); })
      .Case([&](GeluOp gelu) { return emitGelu(b, x, gelu.getTanh()); })
      .Case([&](ReluOp) { return emitRelu(b, x, type); })
      .Case([&](SoftplusOp) {
        Value decay =
            math::ExpOp::create(b, emitNeg(b, math::AbsFOp::create(b, x)));
        return emitAdd(b, emitRelu(b, x, type),
                       math::Log1pOp::create(b, decay));
      })
      .Case([&](IsNanOp) { return emitCompare(b, Predicate::ne, x, x, type); })
      .Case([&](IsInfOp) {
        return equals(b, math::AbsFOp::create(b, x), INFINITY);
      })
      .Case([&](NegOp) { return emitNeg(b, x); })
      .Case([&](SquareOp) { return emitMul(b, x, x); })
      .Case([&](AbsOp) -> Value {
        if (isFloat)
          return math::AbsFOp::create(b, x);
        return select(b, emitLess(b, x, like(b, x, 0), type), emitNeg(b, x), x);
      })
      .Case([&](SignOp) {
        Value zero = like(b, x, 0);
        return select(b, emitLess(b, zero, x, type), like(b, x, 1),
                      select(b, emitLess(b, x, zero, type), like(b, x, -1), x));
      })
      .Case([&](AddOp) { return emitAdd(b, x, y); })
      .Case([&](SubOp) { return emitSub(b, x, y); })
      .Case([&](MulOp) { return emitMul(b, x, y); })
      .Case([&](DivOp) { return emitDiv(b, x, y, type); })
      .Case([&](MaxOp) { return emitMax(b, x, y, type); })
      .Case([&](MinOp) { return emitMin(b, x, y, type); })
      .Case([&](RemOp) {
        return emitFor<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(
            b, type, x, makeSafeDivisor(b, y, type));
      })
      .Case([&](PowOp) -> Value {
        if (isFloat)
          return math::PowFOp::create(b, x, y);
        return emitIntegerPower(b, x, y, type);
      })
      .Case([&](AndOp) { return arith::AndIOp::create(b, x, y); })
      .Case([&](OrOp) { return arith::OrIOp::create(b, x, y); })
      .Case([&](XorOp) { return arith::XOrIOp::create(b, x, y); })
      .Case<ShiftLeftOp, ShiftRightOp>(
          [&](auto) { return emitShift(b, x, y, type, isa<ShiftLeftOp>(op)); })
      .Case([&](NotOp) { return arith::XOrIOp::create(b, x, like(b, x, -1)); })
      .Case([&](CompareOp compare) {
        return emitCompare(b, compare.getPredicate(), x, y, type);
      })
      .Case([&](SelectOp) { return select(b, x, operands[1], y); })
      .Case([&](CastOp cast) { return emitCast(b, x, type, cast.getType()); })
      .DefaultUnreachable("an elementwise op has no scalar lowering");
}

SmallVector<Value>
fuse::emitScalars(Emitter &b, ValueRange wanted,
                  function_ref<Value(unsigned)> getArgument) {
  if (wanted.empty())
    return {};
  SetVector<Value> slice = ftensor::getSlice(wanted);
  Block *body = Value(wanted.front()).getParentBlock();
  DenseMap<Value, Value> emitted;
  auto lookUp = [&](ValueRange values) {
    return llvm::map_to_vector<6>(values,
                                  [&](Value old) { return emitted.at(old); });
  };
  for (BlockArgument argument : body->getArguments())
    if (slice.contains(argument))
      emitted[argument] = getArgument(argument.getArgNumber());
  for (Operation &op : body->without_terminator()) {
    if (slice.contains(op.getResult(0))) {
      Value value = emitOp(b, &op, lookUp(op.getOperands()));
      emitted[op.getResult(0)] = value;
    }
  }
  return lookUp(wanted);
}
