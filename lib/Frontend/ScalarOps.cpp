// The ops of arith and math as elementwise graph ops. Their integers have no
// sign, while the graph's signless integers count as signed.

#include "Converters.h"
#include "Formulas.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fgraph;

static bool isIntegerArithmetic(Operation *op) {
  using namespace arith;
  return isa<AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp,
             FloorDivSIOp, CeilDivSIOp, CeilDivUIOp, ShLIOp, ShRSIOp, ShRUIOp,
             math::AbsIOp, math::IPowIOp>(op);
}

namespace {
class ScalarConverter {
public:
  ScalarConverter(Draft &graph, Operation *op, ArrayRef<Value> operands)
      : graph(graph), op(op), operands(operands), x(operands.front()),
        y(operands.back()), element(getElementTypeOrSelf(op->getResult(0))) {
    if (element.isIndex())
      element = IntegerType::get(op->getContext(), 64);
  }

  Value convert() {
    if (!element.isInteger(1) || !isIntegerArithmetic(op))
      return convertOp();
    // The graph's booleans are no numbers. Signed or not, an op on `i1` gives
    // the last bit of what it gives on `i8`.
    ScalarConverter wide = *this;
    wide.x = asSigned(x);
    wide.y = asSigned(y);
    wide.element = IntegerType::get(op->getContext(), 8);
    return resize(wide.convertOp());
  }

private:
  Value convertOp() {
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::AddFOp, arith::AddIOp>(binary<AddOp>())
        .Case<arith::SubFOp, arith::SubIOp>(binary<SubOp>())
        .Case<arith::MulFOp, arith::MulIOp>(binary<MulOp>())
        .Case<arith::DivFOp, arith::DivSIOp>(binary<DivOp>())
        .Case<arith::RemFOp, arith::RemSIOp>(binary<RemOp>())
        .Case<math::PowFOp, math::IPowIOp>(binary<PowOp>())
        .Case<arith::AndIOp>(binary<AndOp>())
        .Case<arith::OrIOp>(binary<OrOp>())
        .Case<arith::XOrIOp>(binary<XorOp>())
        .Case<arith::ShLIOp>(binary<ShiftLeftOp>())
        .Case<arith::ShRSIOp>(binary<ShiftRightOp>())
        .Case<arith::MaximumFOp>(binary<MaxOp>())
        .Case<arith::MinimumFOp>(binary<MinOp>())
        .Case<arith::DivUIOp>(withoutSign<DivOp>())
        .Case<arith::RemUIOp>(withoutSign<RemOp>())
        .Case<arith::ShRUIOp>(withoutSign<ShiftRightOp>())
        .Case<arith::MaxUIOp>(withoutSign<MaxOp>())
        .Case<arith::MinUIOp>(withoutSign<MinOp>())
        .Case<arith::NegFOp>(unary<NegOp>())
        .Case<math::AbsFOp, math::AbsIOp>(unary<AbsOp>())
        .Case<math::ExpOp>(unary<ExpOp>())
        .Case<math::LogOp>(unary<LogOp>())
        .Case<math::ExpM1Op>(unary<Expm1Op>())
        .Case<math::Log1pOp>(unary<Log1pOp>())
        .Case<math::SqrtOp>(unary<SqrtOp>())
        .Case<math::RsqrtOp>(unary<RsqrtOp>())
        .Case<math::ErfOp>(unary<ErfOp>())
        .Case<math::TanhOp>(unary<TanhOp>())
        .Case<math::SinOp>(unary<SinOp>())
        .Case<math::CosOp>(unary<CosOp>())
        .Case<math::AtanOp>(unary<AtanOp>())
        .Case<math::FloorOp>(unary<FloorOp>())
        .Case<math::CeilOp>(unary<CeilOp>())
        .Case<math::RoundEvenOp>(unary<RoundOp>())
        .Case<math::IsNaNOp>(unary<IsNanOp>())
        .Case<math::IsInfOp>(unary<IsInfOp>())
        .Default([&](Operation *) { return convertCompound(); });
  }

  using Handler = std::function<Value(Operation *)>;

  template <typename OpTy>
  Handler unary() {
    return [this](Operation *) { return graph.create<OpTy>(x); };
  }

  template <typename OpTy>
  Handler binary() {
    return [this](Operation *) { return graph.create<OpTy>(x, y); };
  }

  template <typename OpTy>
  Handler withoutSign() {
    return [this](Operation *) {
      Value lhs = asUnsigned(graph, x), rhs = asUnsigned(graph, y);
      return graph.cast(graph.create<OpTy>(lhs, rhs), element);
    };
  }

  Value convertCompound() {
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](arith::SelectOp) { return select(x, operands[1], y); })
        .Case(
            [&](math::FmaOp) { return graph.create<FmaOp>(x, operands[1], y); })
        .Case([&](arith::CmpFOp cmp) { return compare(cmp.getPredicate()); })
        .Case([&](arith::CmpIOp cmp) { return compare(cmp.getPredicate()); })
        .Case<arith::MaxNumFOp, arith::MinNumFOp, arith::MaxSIOp,
              arith::MinSIOp>([&](Operation *) {
          Extremum extremum{isa<arith::MaxNumFOp, arith::MaxSIOp>(op), true};
          return resize(extremum.of(graph, asSigned(x), asSigned(y)));
        })
        .Case<arith::ExtFOp, arith::TruncFOp>(
            [&](Operation *) { return convertFloat(); })
        .Case<arith::ExtSIOp, arith::TruncIOp, arith::SIToFPOp,
              arith::IndexCastOp>(
            [&](Operation *) { return resize(asSigned(x)); })
        .Case<arith::ExtUIOp, arith::UIToFPOp, arith::IndexCastUIOp>(
            [&](Operation *) { return resize(asUnsigned(graph, x)); })
        .Case<arith::FPToSIOp, arith::FPToUIOp>([&](Operation *) {
          auto whole = IntegerType::get(
              op->getContext(), std::max(element.getIntOrFloatBitWidth(), 8U),
              isa<arith::FPToUIOp>(op) ? IntegerType::Unsigned
                                       : IntegerType::Signless);
          return resize(graph.cast(x, whole));
        })
        .Case([&](arith::FloorDivSIOp) { return divideTowards(Predicate::lt); })
        .Case([&](arith::CeilDivSIOp) { return divideTowards(Predicate::ge); })
        .Case([&](arith::CeilDivUIOp) { return divideUpWithoutSign(); })
        .Case([&](math::FPowIOp) {
          return graph.create<PowOp>(x, graph.cast(asSigned(y), element));
        })
        .Case([&](math::Exp2Op) {
          return graph.create<PowOp>(graph.like(x, 2), x);
        })
        .Case([&](math::Log2Op) { return scaleLog(llvm::numbers::log2e); })
        .Case([&](math::Log10Op) { return scaleLog(llvm::numbers::log10e); })
        .Case([&](math::ClampFOp) {
          return graph.create<MaxOp>(graph.create<MinOp>(x, y), operands[1]);
        })
        .Case([&](math::IsFiniteOp) { return isFinite(); })
        .Case([&](math::IsNormalOp) { return isNormal(); })
        .Case([&](math::TanOp) { return tangent(); })
        .Case([&](math::TruncOp) { return truncate(); })
        .Case([&](math::RoundOp) { return roundHalfAway(); })
        .Default([&](Operation *) { return graph.lack(op); });
  }

  Value select(Value condition, Value onTrue, Value onFalse) {
    return graph.select(condition, onTrue, onFalse);
  }

  Value holds(Value lhs, Predicate predicate, Value rhs) {
    return graph.compare(predicate, lhs, rhs);
  }

  /// With a sign, `true` is -1.
  Value asSigned(Value value) {
    if (!value || !getElementTypeOrSelf(value).isInteger(1))
      return value;
    return graph.create<NegOp>(
        graph.cast(value, IntegerType::get(op->getContext(), 8)));
  }

  /// Converts to the result's type. As a boolean, an integer is its last bit.
  Value resize(Value value) {
    if (element.isInteger(1))
      value = graph.create<AndOp>(value, graph.like(value, 1));
    return graph.cast(value, element);
  }

  Value convertFloat() {
    auto narrowing = dyn_cast<arith::TruncFOp>(op);
    auto nearest = arith::RoundingMode::to_nearest_even;
    if (narrowing && narrowing.getRoundingmode().value_or(nearest) != nearest)
      return graph.fail("it does not round to the nearest number");
    return graph.cast(x, element);
  }

  Value compare(arith::CmpFPredicate predicate) {
    using Is = arith::CmpFPredicate;
    auto negate = [&](Is other) { return graph.create<NotOp>(compare(other)); };
    switch (predicate) {
    case Is::OEQ:
      return holds(x, Predicate::eq, y);
    case Is::UNE:
      return holds(x, Predicate::ne, y);
    case Is::OLT:
      return holds(x, Predicate::lt, y);
    case Is::OLE:
      return holds(x, Predicate::le, y);
    case Is::OGT:
      return holds(x, Predicate::gt, y);
    case Is::OGE:
      return holds(x, Predicate::ge, y);
    case Is::ONE:
      return graph.create<OrOp>(compare(Is::OLT), compare(Is::OGT));
    case Is::UNO:
      return graph.create<OrOp>(graph.create<IsNanOp>(x),
                                graph.create<IsNanOp>(y));
    case Is::AlwaysFalse:
      return graph.create<AndOp>(compare(Is::OLT), compare(Is::OGT));
    case Is::UEQ:
      return negate(Is::ONE);
    case Is::ULT:
      return negate(Is::OGE);
    case Is::ULE:
      return negate(Is::OGT);
    case Is::UGT:
      return negate(Is::OLE);
    case Is::UGE:
      return negate(Is::OLT);
    case Is::ORD:
      return negate(Is::UNO);
    case Is::AlwaysTrue:
      return negate(Is::AlwaysFalse);
    }
    llvm_unreachable("unknown predicate");
  }

  Value compare(arith::CmpIPredicate predicate) {
    using Is = arith::CmpIPredicate;
    auto order = [&](Is withSign, Predicate relation) {
      return predicate == withSign
                 ? holds(asSigned(x), relation, asSigned(y))
                 : holds(asUnsigned(graph, x), relation, asUnsigned(graph, y));
    };
    switch (predicate) {
    case Is::eq:
      return holds(x, Predicate::eq, y);
    case Is::ne:
      return holds(x, Predicate::ne, y);
    case Is::slt:
    case Is::ult:
      return order(Is::slt, Predicate::lt);
    case Is::sle:
    case Is::ule:
      return order(Is::sle, Predicate::le);
    case Is::sgt:
    case Is::ugt:
      return order(Is::sgt, Predicate::gt);
    case Is::sge:
    case Is::uge:
      return order(Is::sge, Predicate::ge);
    }
    llvm_unreachable("unknown predicate");
  }

  /// Rounds an inexact quotient away from zero if it has the sign `side`.
  Value divideTowards(Predicate side) {
    Value zero = graph.like(x, 0), quotient = graph.create<DivOp>(x, y);
    Value isInexact = holds(graph.create<RemOp>(x, y), Predicate::ne, zero);
    Value isOnSide = holds(graph.create<XorOp>(x, y), side, zero);
    Value step = graph.like(x, side == Predicate::lt ? -1 : 1);
    return select(graph.create<AndOp>(isInexact, isOnSide),
                  graph.create<AddOp>(quotient, step), quotient);
  }

  Value divideUpWithoutSign() {
    Value lhs = asUnsigned(graph, x), rhs = asUnsigned(graph, y);
    Value isInexact =
        graph.compare(Predicate::ne, graph.create<RemOp>(lhs, rhs), 0.0);
    Value quotient = graph.cast(graph.create<DivOp>(lhs, rhs), element);
    return graph.create<AddOp>(quotient, graph.cast(isInexact, element));
  }

  Value widen() { return graph.cast(x, Float64Type::get(op->getContext())); }

  /// In f64, so that the logarithm of an exact power rounds to a whole number.
  Value scaleLog(double factor) {
    Value log = graph.create<LogOp>(widen());
    return graph.cast(graph.create<MulOp>(log, graph.like(log, factor)),
                      element);
  }

  Value tangent() {
    Value wide = widen(), sine = graph.create<SinOp>(wide);
    return graph.cast(graph.create<DivOp>(sine, graph.create<CosOp>(wide)),
                      element);
  }

  Value isFinite() {
    return graph.compare(Predicate::lt, graph.create<AbsOp>(x), INFINITY);
  }

  Value isNormal() {
    APFloat smallest = APFloat::getSmallestNormalized(
        cast<FloatType>(getElementTypeOrSelf(x)).getFloatSemantics());
    Value isLarge = graph.compare(Predicate::ge, graph.create<AbsOp>(x),
                                  smallest.convertToDouble());
    return graph.create<AndOp>(isLarge, isFinite());
  }

  Value truncate() {
    Value isNegative = holds(x, Predicate::lt, graph.like(x, 0));
    Value up = graph.create<CeilOp>(x), down = graph.create<FloorOp>(x);
    return select(isNegative, up, down);
  }

  Value roundHalfAway() {
    Value whole = truncate();
    Value rest = graph.create<AbsOp>(graph.create<SubOp>(x, whole));
    Value next = graph.create<AddOp>(whole, graph.create<SignOp>(x));
    return select(holds(rest, Predicate::ge, graph.like(x, 0.5)), next, whole);
  }

  Draft &graph;
  Operation *op;
  ArrayRef<Value> operands;
  /// The first and the last operand.
  Value x, y;
  Type element;
};
} // namespace

Value fuse::convertScalarOp(Draft &graph, Operation *op,
                            ArrayRef<Value> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (constant.getType().isIndex())
      return graph.integer(cast<IntegerAttr>(constant.getValue()).getInt(),
                           IntegerType::get(op->getContext(), 64));
    return graph.accepts(constant.getType())
               ? graph.constant(constant.getValue())
               : Value();
  }
  if (graph.hasFailed())
    return {};
  if (operands.empty() || op->getNumResults() != 1)
    return graph.lack(op);
  Type type = op->getResultTypes().front();
  if (!type.isIndex() && !graph.accepts(type))
    return {};
  return ScalarConverter(graph, op, operands).convert();
}
