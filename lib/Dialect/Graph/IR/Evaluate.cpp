// Evaluates elementwise ops on constants: scalars, splats and small tensors.

#include "GraphDetail.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;
using llvm::APSInt;

/// Anything larger is left for the time when weights are prepared.
static constexpr int64_t kMaxFoldedElements = 1024;

static double toDouble(Attribute element) {
  return cast<FloatAttr>(element).getValueAsDouble();
}

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

static APSInt toInteger(Attribute element) {
  auto integer = cast<IntegerAttr>(element);
  return APSInt(integer.getValue(), isUnsigned(integer.getType()));
}

static std::optional<double> evaluateFloat(Operation *op, ArrayRef<double> in) {
  double x = in.front(), y = in.back();
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case([&](AddOp) { return x + y; })
      .Case([&](SubOp) { return x - y; })
      .Case([&](MulOp) { return x * y; })
      .Case([&](DivOp) { return x / y; })
      .Case([&](RemOp) { return std::fmod(x, y); })
      .Case([&](PowOp) { return std::pow(x, y); })
      .Case([&](MaxOp) { return std::isnan(x) || x > y ? x : y; })
      .Case([&](MinOp) { return std::isnan(x) || x < y ? x : y; })
      .Case([&](FmaOp) { return std::fma(in[0], in[1], in[2]); })
      .Case([&](NegOp) { return -x; })
      .Case([&](AbsOp) { return std::abs(x); })
      .Case([&](SignOp) { return std::abs(x) > 0 ? std::copysign(1.0, x) : x; })
      .Case([&](ReluOp) { return x < 0 ? 0.0 : x; })
      .Case([&](SquareOp) { return x * x; })
      .Case([&](SqrtOp) { return std::sqrt(x); })
      .Case([&](RsqrtOp) { return 1 / std::sqrt(x); })
      .Case([&](ReciprocalOp) { return 1 / x; })
      .Case([&](ExpOp) { return std::exp(x); })
      .Case([&](LogOp) { return std::log(x); })
      .Case([&](Expm1Op) { return std::expm1(x); })
      .Case([&](Log1pOp) { return std::log1p(x); })
      .Case([&](ErfOp) { return std::erf(x); })
      .Case([&](TanhOp) { return std::tanh(x); })
      .Case([&](SinOp) { return std::sin(x); })
      .Case([&](CosOp) { return std::cos(x); })
      .Case([&](AtanOp) { return std::atan(x); })
      .Case([&](FloorOp) { return std::floor(x); })
      .Case([&](CeilOp) { return std::ceil(x); })
      .Case([&](RoundOp) { return std::nearbyint(x); })
      .Case([&](RoundToTypeOp) { return x; })
      .Default(std::nullopt);
}

static std::optional<APInt> evaluateInteger(Operation *op, const APSInt &x,
                                            const APSInt &y) {
  if (isa<DivOp, RemOp>(op) && y.isZero())
    return std::nullopt;
  auto count = static_cast<unsigned>(y.getLimitedValue(x.getBitWidth()));
  return TypeSwitch<Operation *, std::optional<APInt>>(op)
      .Case([&](AddOp) { return x + y; })
      .Case([&](SubOp) { return x - y; })
      .Case<MulOp, SquareOp>([&](auto) { return x * y; })
      .Case([&](DivOp) { return x / y; })
      .Case([&](RemOp) { return x % y; })
      .Case([&](MaxOp) { return std::max(x, y); })
      .Case([&](MinOp) { return std::min(x, y); })
      .Case([&](AndOp) { return x & y; })
      .Case([&](OrOp) { return x | y; })
      .Case([&](XorOp) { return x ^ y; })
      .Case([&](ShiftLeftOp) { return x << count; })
      .Case([&](ShiftRightOp) { return x >> count; })
      .Case([&](NotOp) { return ~x; })
      .Case([&](NegOp) { return -x; })
      .Case([&](AbsOp) { return x.isNegative() ? -x : x; })
      .Default(std::nullopt);
}

template <typename T>
static bool compare(Predicate predicate, const T &x, const T &y) {
  switch (predicate) {
  case Predicate::eq:
    return x == y;
  case Predicate::ne:
    return x != y;
  case Predicate::lt:
    return x < y;
  case Predicate::le:
    return x <= y;
  case Predicate::gt:
    return x > y;
  case Predicate::ge:
    return x >= y;
  }
  llvm_unreachable("unknown predicate");
}

static Attribute evaluateCast(Attribute element, Type type) {
  auto real = dyn_cast<FloatAttr>(element);
  if (type.isInteger(1))
    return BoolAttr::get(type.getContext(), real
                                                ? !real.getValue().isZero()
                                                : !toInteger(element).isZero());
  if (auto floatType = dyn_cast<FloatType>(type)) {
    if (real)
      return FloatAttr::get(type, real.getValueAsDouble());
    APSInt integer = toInteger(element);
    APFloat result(floatType.getFloatSemantics());
    result.convertFromAPInt(integer, integer.isSigned(),
                            APFloat::rmNearestTiesToEven);
    return FloatAttr::get(type, result);
  }
  unsigned width = type.getIntOrFloatBitWidth();
  if (!real)
    return IntegerAttr::get(type, toInteger(element).extOrTrunc(width));
  APSInt result(width, isUnsigned(type));
  bool isExact = false;
  if (real.getValue().convertToInteger(result, APFloat::rmTowardZero,
                                       &isExact) == APFloat::opInvalidOp)
    return {};
  return IntegerAttr::get(type, result);
}

/// One element of the result, or null if it is not known.
static Attribute evaluate(Operation *op, ArrayRef<Attribute> in) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  MLIRContext *context = op->getContext();
  bool isFloat = isa<FloatAttr>(in.front());
  if (isa<CastOp>(op))
    return evaluateCast(in[0], type);
  if (isa<SelectOp>(op))
    return toInteger(in[0]).isZero() ? in[2] : in[1];
  if (isa<IsNanOp>(op))
    return BoolAttr::get(context, std::isnan(toDouble(in[0])));
  if (isa<IsInfOp>(op))
    return BoolAttr::get(context, std::isinf(toDouble(in[0])));
  if (auto comparison = dyn_cast<CompareOp>(op)) {
    Predicate predicate = comparison.getPredicate();
    return BoolAttr::get(
        context, isFloat
                     ? compare(predicate, toDouble(in[0]), toDouble(in[1]))
                     : compare(predicate, toInteger(in[0]), toInteger(in[1])));
  }
  if (isFloat) {
    std::optional<double> result =
        evaluateFloat(op, llvm::map_to_vector(in, toDouble));
    return result ? FloatAttr::get(type, *result) : Attribute();
  }
  std::optional<APInt> result =
      evaluateInteger(op, toInteger(in.front()), toInteger(in.back()));
  return result ? IntegerAttr::get(type, *result) : Attribute();
}

Attribute fgraph::detail::tabulate(
    RankedTensorType type,
    function_ref<Attribute(ArrayRef<int64_t>)> getElement) {
  if (!type.hasStaticShape() || type.getNumElements() > kMaxFoldedElements)
    return {};
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Attribute> elements;
  for (int64_t position : llvm::seq(type.getNumElements())) {
    elements.push_back(getElement(delinearize(position, strides)));
    if (!elements.back())
      return {};
  }
  return DenseElementsAttr::get(type, elements);
}

Attribute fgraph::detail::getBroadcastElement(DenseElementsAttr values,
                                              ArrayRef<int64_t> index) {
  ArrayRef<int64_t> shape = values.getType().getShape();
  int64_t position = 0;
  for (auto [size, i] : llvm::zip_equal(shape, index.take_back(shape.size())))
    position = position * size + (size == 1 ? 0 : i);
  return values.getValues<Attribute>()[position];
}

OpFoldResult fgraph::detail::evaluateElementwise(Operation *op,
                                                 ArrayRef<Attribute> operands) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type) {
    if (!llvm::all_of(operands,
                      llvm::IsaAndPresentPred<FloatAttr, IntegerAttr>))
      return {};
    return evaluate(op, operands);
  }

  if (!llvm::all_of(operands, llvm::IsaAndPresentPred<DenseElementsAttr>))
    return {};
  auto evaluateAt = [&](ArrayRef<int64_t> index) {
    return evaluate(op, llvm::map_to_vector(operands, [&](Attribute operand) {
                      return getBroadcastElement(
                          cast<DenseElementsAttr>(operand), index);
                    }));
  };
  if (type.getNumElements() == 0 ||
      !llvm::all_of(operands, llvm::IsaPred<SplatElementsAttr>))
    return tabulate(type, evaluateAt);
  Attribute element = evaluateAt(SmallVector<int64_t>(type.getRank(), 0));
  return element ? DenseElementsAttr::get(type, element) : Attribute();
}
