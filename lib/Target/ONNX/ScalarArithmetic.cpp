// Gives each op the meaning that its kernel has, on sizes or on scalar floats.

#include "ScalarArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using fgraph::Predicate;

/// The type that floats of `type` are computed in.
static Type widen(Type type) {
  return type.isF64() ? type : Float32Type::get(type.getContext());
}

/// Floats of `type` hold every whole number up to this.
static int64_t getWholeLimit(Type type) {
  return int64_t{1} << cast<FloatType>(type).getFPMantissaWidth();
}

/// The range of `type`, as far as sizes reach.
static std::pair<int64_t, int64_t> getRange(IntegerType type) {
  unsigned width = type.getWidth();
  if (type.isUnsigned() || width == 1)
    return {0, llvm::maxUIntN(std::min(width, 63U))};
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

bool ScalarArithmetic::holds(Condition condition) {
  if (!llvm::all_of(condition, std::mem_fn(&Comparison::isValid)))
    return false;
  // No variant could serve other data, but a kernel can compute the value.
  return checks.isCertain(condition) ||
         (mayAssume && !checks.dependsOnData(condition) &&
          checks.assume(condition));
}

std::optional<int64_t> ScalarArithmetic::settle(const Size &size) {
  return mayAssume && !checks.dependsOnData(size)
             ? checks.settle(size)
             : table.simplify(size).getConstant();
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

Value ScalarArithmetic::getReal(double value, Type type) {
  return sizes.getEmitter().create<arith::ConstantOp>(
      FloatAttr::get(widen(type), value));
}

Value ScalarArithmetic::toReal(const Scalar &x, Type type) {
  if (x.real)
    return x.real;
  Value word = sizes.compute<arith::IndexCastOp>(
      IntegerType::get(type.getContext(), 64), sizes.materialize(x.whole));
  return sizes.compute<arith::SIToFPOp>(widen(type), word);
}

Size ScalarArithmetic::toSize(Value integer) {
  return sizes.getSize(sizes.compute<arith::IndexCastOp>(
      IndexType::get(integer.getContext()), integer));
}

Scalar ScalarArithmetic::round(Value real, Type type) {
  if (real.getType().getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth())
    real = sizes.compute<arith::TruncFOp>(type, real);
  if (real.getType() != widen(type))
    real = sizes.compute<arith::ExtFOp>(widen(type), real);
  return {Size::invalid(), real};
}

Scalar ScalarArithmetic::read(Attribute element) {
  if (auto real = dyn_cast<FloatAttr>(element)) {
    double value = real.getValueAsDouble();
    if (value == std::trunc(value) && !real.getValue().isNegZero() &&
        std::abs(value) <= static_cast<double>(getWholeLimit(real.getType())))
      return {static_cast<int64_t>(value)};
    return {Size::invalid(), getReal(value, real.getType())};
  }
  auto integer = llvm::cast<IntegerAttr>(element);
  Type type = integer.getType();
  llvm::APSInt value(integer.getValue(),
                     type.isUnsignedInteger() || type.isInteger(1));
  return value.isRepresentableByInt64() ? Scalar{value.getExtValue()}
                                        : Scalar();
}

Size ScalarArithmetic::wrap(const Size &number, IntegerType type) {
  auto [lowest, highest] = getRange(type);
  if (type.getWidth() == 64)
    return lowest < 0 || holds(atMost(0, number)) ? number : Size::invalid();
  bool mayGuard = type.getWidth() >= 32 || !checks.dependsOnData(number);
  if (type.getWidth() == 1 ||
      (mayGuard && checks.assume(atMost(lowest, number)) &&
       checks.assume(atMost(number, highest))))
    return number;
  int64_t period = highest - lowest + 1;
  Size rest = number - lowest - table.divide(number - lowest, period) * period;
  return rest + table.indicate(atMost(rest, -1)) * period + lowest;
}

Scalar ScalarArithmetic::convert(const Size &number, Type type) {
  if (!number.isValid())
    return {};
  if (auto integer = dyn_cast<IntegerType>(type))
    return {wrap(number, integer)};
  int64_t limit = getWholeLimit(type);
  if (holds(atMost(-limit, number)) && holds(atMost(number, limit)))
    return {number};
  return round(toReal({number}, type), type);
}

/// Saturates, and NaN is 0. The ends of i64 come out a little short, which no
/// size can tell.
Size ScalarArithmetic::truncate(Value real, IntegerType type) {
  constexpr double kLargest = 0x1p62;
  Type f64 = Float64Type::get(type.getContext());
  auto [lowest, highest] = getRange(type);
  Value x = round(real, f64).real;
  Value isNaN = sizes.compute<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, x);
  x = sizes.compute<arith::SelectOp>(isNaN, getReal(0, f64), x);
  x = sizes.compute<arith::MaximumFOp>(
      x, getReal(std::max(static_cast<double>(lowest), -kLargest), f64));
  x = sizes.compute<arith::MinimumFOp>(
      x, getReal(std::min(static_cast<double>(highest), kLargest), f64));
  return toSize(sizes.compute<arith::FPToSIOp>(
      IntegerType::get(type.getContext(), 64), x));
}

Scalar ScalarArithmetic::cast(const Scalar &x, Type from, Type to) {
  if (to.isInteger(1))
    return compare(Predicate::ne, x, {0}, from);
  auto integer = dyn_cast<IntegerType>(to);
  if (x.real)
    return integer ? Scalar{truncate(x.real, integer)} : round(x.real, to);
  if (!integer || !isa<FloatType>(from))
    return convert(x.whole, to);
  auto [lowest, highest] = getRange(integer);
  if ((lowest == INT64_MIN || holds(atMost(lowest, x.whole))) &&
      (highest == INT64_MAX || holds(atMost(x.whole, highest))))
    return x;
  return {table.min(table.max(x.whole, lowest), highest)};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

template <typename RealOp>
Scalar ScalarArithmetic::compute(ArrayRef<Scalar> operands, Type type,
                                 const Size &whole) {
  // A higher power may overflow as a size, where a float only rounds.
  constexpr size_t kMaxWholeDegree = 2;
  if (!isa<FloatType>(type) ||
      (whole.isValid() && whole.getDegree() <= kMaxWholeDegree))
    return convert(whole, type);
  if (!llvm::all_of(operands, [](const Scalar &x) { return bool(x); }))
    return {};
  SmallVector<Value> reals = llvm::map_to_vector(
      operands, [&](const Scalar &x) { return toReal(x, type); });
  return round(sizes.compute<RealOp>(TypeRange(widen(type)), ValueRange(reals)),
               type);
}

Scalar ScalarArithmetic::add(const Scalar &x, const Scalar &y, Type type) {
  return compute<arith::AddFOp>({x, y}, type, x.whole + y.whole);
}

Scalar ScalarArithmetic::multiply(const Scalar &x, const Scalar &y, Type type) {
  return compute<arith::MulFOp>({x, y}, type, x.whole * y.whole);
}

Scalar ScalarArithmetic::min(const Scalar &x, const Scalar &y, Type type) {
  return compute<arith::MinimumFOp>({x, y}, type, table.min(x.whole, y.whole));
}

Scalar ScalarArithmetic::max(const Scalar &x, const Scalar &y, Type type) {
  return compute<arith::MaximumFOp>({x, y}, type, table.max(x.whole, y.whole));
}

/// Invalid if `y` is 0.
Size ScalarArithmetic::divideIntegers(const Size &x, const Size &y) {
  if (table.isAtMost(y, -1))
    return table.divide(x, y * -1) * -1;
  // A division by 0 is invalid in ONNX, so it may as well cancel.
  if (x.divideExactly(y) || holds(atMost(1, y)))
    return table.divide(x, y);
  return holds(atMost(y, -1)) ? table.divide(x, y * -1) * -1 : Size::invalid();
}

Scalar ScalarArithmetic::divide(const Scalar &x, const Scalar &y, Type type) {
  if (isa<FloatType>(type))
    return compute<arith::DivFOp>(
        {x, y}, type,
        y.whole.getConstant()
            ? x.whole.divideExactly(y.whole).value_or(Size::invalid())
            : Size::invalid());
  Size quotient = divideIntegers(x.whole, y.whole);
  return convert(
      !quotient.isValid() && checks.isCertain(equal(y.whole, 0)) ? 0 : quotient,
      type);
}

Scalar ScalarArithmetic::power(const Scalar &x, const Scalar &y, Type type) {
  constexpr int64_t kMaxFactors = 8;
  int64_t count = y.whole.getConstant().value_or(-1);
  if (count >= 0 && count <= kMaxFactors && x.whole.isValid())
    return compute<math::PowFOp>({x, y}, type,
                                 product(SymbolicShape(count, x.whole)));
  if (isa<FloatType>(type))
    return compute<math::PowFOp>({x, y}, type);
  // An f64 is exact for every size that a tensor can have.
  Type f64 = Float64Type::get(type.getContext());
  Value real = compute<math::PowFOp>({x, y}, f64).real;
  return real ? convert(truncate(real, IntegerType::get(type.getContext(), 64)),
                        type)
              : Scalar();
}

Scalar ScalarArithmetic::compare(Predicate predicate, const Scalar &x,
                                 const Scalar &y, Type type) {
  using Real = arith::CmpFPredicate;
  auto answer = [&](const Comparison &comparison, Real real) -> Scalar {
    if (!x || !y || (!x.real && !y.real && !comparison.isValid()))
      return {};
    if (comparison.isValid())
      return {table.indicate(comparison)};
    Value lhs = toReal(x, type), rhs = toReal(y, type);
    return {toSize(sizes.compute<arith::ExtUIOp>(
        IntegerType::get(type.getContext(), 64),
        sizes.compute<arith::CmpFOp>(real, lhs, rhs)))};
  };
  switch (predicate) {
  case Predicate::eq:
    return answer(equal(x.whole, y.whole), Real::OEQ);
  case Predicate::ne:
    return answer(notEqual(x.whole, y.whole), Real::UNE);
  case Predicate::le:
    return answer(atMost(x.whole, y.whole), Real::OLE);
  case Predicate::ge:
    return answer(atMost(y.whole, x.whole), Real::OGE);
  case Predicate::lt:
    return answer(!atMost(y.whole, x.whole), Real::OLT);
  case Predicate::gt:
    return answer(!atMost(x.whole, y.whole), Real::OGT);
  }
  llvm_unreachable("every predicate is handled");
}

Scalar ScalarArithmetic::select(const Scalar &flag, const Scalar &x,
                                const Scalar &y, Type type) {
  if (!flag || !x || !y)
    return {};
  if (!x.real && !y.real)
    return {flag.whole * x.whole + (1 - flag.whole) * y.whole};
  Value isSet = sizes.compute<arith::CmpIOp>(arith::CmpIPredicate::ne,
                                             sizes.materialize(flag.whole),
                                             sizes.materialize(0));
  Value onTrue = toReal(x, type), onFalse = toReal(y, type);
  return round(sizes.compute<arith::SelectOp>(isSet, onTrue, onFalse), type);
}

Scalar ScalarArithmetic::apply(Operation *op, ArrayRef<Scalar> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  Type from = getElementTypeOrSelf(op->getOperands().back());
  const Scalar &x = operands.front(), &y = operands.back();
  const Size &a = x.whole, &b = y.whole;
  // On other integers, these ops work bit by bit.
  auto logical = [&](const Size &result) {
    return type.isInteger(1) ? Scalar{result} : Scalar();
  };
  auto isPositive = [&](const Scalar &lhs, const Scalar &rhs) {
    return compare(Predicate::gt, lhs, rhs, type).whole;
  };
  using namespace fgraph;
  return TypeSwitch<Operation *, Scalar>(op)
      .Case([&](AddOp) { return add(x, y, type); })
      .Case([&](SubOp) { return compute<arith::SubFOp>({x, y}, type, a - b); })
      .Case<MulOp, SquareOp>([&](auto) { return multiply(x, y, type); })
      .Case([&](DivOp) { return divide(x, y, type); })
      .Case([&](ReciprocalOp) { return divide({1}, x, type); })
      .Case([&](RemOp) {
        if (!isa<FloatType>(type) && checks.isCertain(equal(b, 0)))
          return Scalar{0};
        bool isWhole =
            a.isValid() && (!isa<FloatType>(type) || b.getConstant());
        return compute<arith::RemFOp>({x, y}, type,
                                      isWhole ? a - divideIntegers(a, b) * b
                                              : Size::invalid());
      })
      .Case([&](PowOp) { return mayAssume ? power(x, y, type) : Scalar(); })
      .Case([&](NegOp) { return compute<arith::NegFOp>(x, type, 0 - a); })
      .Case([&](AbsOp) {
        return compute<math::AbsFOp>(x, type, table.max(a, 0 - a));
      })
      .Case([&](SignOp) {
        return convert(isPositive(x, {0}) - isPositive({0}, x), type);
      })
      .Case([&](MinOp) { return min(x, y, type); })
      .Case([&](MaxOp) { return max(x, y, type); })
      .Case([&](ReluOp) { return max(x, {0}, type); })
      .Case([&](FloorOp) { return compute<math::FloorOp>(x, type, a); })
      .Case([&](CeilOp) { return compute<math::CeilOp>(x, type, a); })
      .Case([&](RoundOp) { return compute<math::RoundEvenOp>(x, type, a); })
      .Case([&](SqrtOp) { return compute<math::SqrtOp>(x, type); })
      .Case([&](ExpOp) { return compute<math::ExpOp>(x, type); })
      .Case([&](LogOp) { return compute<math::LogOp>(x, type); })
      .Case([&](SinOp) { return compute<math::SinOp>(x, type); })
      .Case([&](CosOp) { return compute<math::CosOp>(x, type); })
      .Case([&](NotOp) { return logical(1 - a); })
      .Case([&](AndOp) { return logical(a * b); })
      .Case([&](OrOp) { return logical(table.max(a, b)); })
      .Case([&](XorOp) { return logical(table.indicate(notEqual(a, b))); })
      .Case([&](SelectOp) { return select(x, operands[1], y, type); })
      .Case([&](CompareOp comparison) {
        return compare(comparison.getPredicate(), x, y, from);
      })
      .Case([&](CastOp) { return cast(x, from, type); })
      .Default(Scalar());
}

} // namespace mlir::fuse::onnx_import
