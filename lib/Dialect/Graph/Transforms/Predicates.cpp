// The conditions of the rules, and their names in PDL.

#include "Predicates.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;

static auto formatNumber(double number) { return llvm::format("%g", number); }

bool fgraph::isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

bool fgraph::isScalar(Value value, double expected) {
  return getScalar(value) == expected;
}

static bool isNonNegativeWithin(Value value, unsigned depth) {
  if (std::optional<double> scalar = getScalar(value))
    return !std::signbit(*scalar);
  Operation *op = stripCasts(value).getDefiningOp();
  if (!op || depth == 0 || !isFloat(value))
    return false;
  return isa<SquareOp, AbsOp, ExpOp>(op) ||
         (isa<AddOp, MulOp, MeanOp, SumOp, SqrtOp, ReciprocalOp>(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return isNonNegativeWithin(operand, depth - 1);
          }));
}

bool fgraph::isNonNegative(Value value) {
  return isNonNegativeWithin(value, /*depth=*/6);
}

bool fgraph::isMeanSquare(Value value) {
  if (auto add = getSourceOp<AddOp>(value); add && getScalar(add.getRhs()))
    value = add.getLhs();
  auto mean = getSourceOp<MeanOp>(value);
  return mean && getSourceOp<SquareOp>(mean.getInput());
}

bool fgraph::hasExactInverse(Value value) {
  APFloat scalar(0.0);
  return matchPattern(value, m_ConstantFloat(&scalar)) &&
         scalar.getExactInverse(nullptr);
}

bool fgraph::isTermCount(Value value, Value sum, bool inverse) {
  auto op = cast<SumOp>(sum.getDefiningOp());
  double count = 1;
  for (int64_t axis : op.getAxes()) {
    if (op.getInput().getType().isDynamicDim(axis))
      return false;
    count *= static_cast<double>(op.getInput().getType().getDimSize(axis));
  }
  if (!isFloat(value) || count == 0)
    return false;
  if (!inverse)
    return isScalar(value, count);
  auto rounded = FloatAttr::get(getElementTypeOrSelf(value), 1 / count);
  return rounded.getValue().isNormal() &&
         isScalar(value, rounded.getValueAsDouble());
}

bool fgraph::isNormParameter(Value parameter, Value norm, int64_t axis) {
  ArrayRef<int64_t> shape = shapeOf(parameter);
  size_t normalized = std::min<size_t>(rankOf(norm) - axis, shape.size());
  return llvm::all_of(shape.drop_back(normalized),
                      [](int64_t size) { return size == 1; });
}

ArrayRef<int64_t> fgraph::getReducedAxes(Operation *op) {
  return TypeSwitch<Operation *, ArrayRef<int64_t>>(op)
      .Case<SumOp, MeanOp, ReduceMaxOp, ReduceMinOp>(
          [](auto reduction) { return reduction.getAxes(); })
      .Default(ArrayRef<int64_t>());
}

static std::string describeReduction(Operation *op) {
  ArrayRef<int64_t> axes = getReducedAxes(op);
  return llvm::formatv("the {0} is over {1} {2}", nameOf(op),
                       axes.size() == 1 ? "axis" : "axes",
                       llvm::interleaved(axes));
}

Verdict fgraph::checkLinesUp(Operation *reduction) {
  ArrayRef<int64_t> axes = getReducedAxes(reduction);
  if (axes.empty())
    return object(reduction, "the {0} reduces no axis", nameOf(reduction));
  // Broadcasting puts leading axes back by itself.
  if (rankOf(reduction->getResult(0)) == rankOf(reduction->getOperand(0)) ||
      axes.back() + 1 == int64_t(axes.size()))
    return std::nullopt;
  return object(reduction,
                "{0} with keepdims 0, so it broadcasts along other axes",
                describeReduction(reduction));
}

Verdict fgraph::checkTrailingAxes(Operation *reduction) {
  if (Verdict verdict = checkLinesUp(reduction))
    return verdict;
  ArrayRef<int64_t> axes = getReducedAxes(reduction);
  int64_t rank = rankOf(reduction->getOperand(0));
  if (axes.front() == rank - int64_t(axes.size()))
    return std::nullopt;
  return object(reduction, "{0} of {1}, not over the last {2}",
                describeReduction(reduction), rank,
                axes.size() == 1 ? "axis" : "axes");
}

Verdict fgraph::checkOneAxis(Operation *reduction) {
  if (getReducedAxes(reduction).size() == 1)
    return checkLinesUp(reduction);
  return object(reduction, "{0}, not over one axis",
                describeReduction(reduction));
}

Verdict fgraph::checkSameAxes(Operation *first, Operation *second) {
  ArrayRef<int64_t> axes = getReducedAxes(first);
  if (!axes.empty() && axes == getReducedAxes(second))
    return std::nullopt;
  return object(second, "{0}, but {1}", describeReduction(second),
                describeReduction(first));
}

Verdict fgraph::checkSquare(Operation *power) {
  if (isa<SquareOp>(power))
    return std::nullopt;
  std::optional<double> exponent = getScalar(power->getOperand(1));
  if (!exponent)
    return object(power, "the exponent is not one constant");
  if (*exponent == 2 &&
      power->getResult(0).getType() == power->getOperand(0).getType())
    return object(power, "the square is a pow, which fgraph-normalize has not "
                         "respelled");
  if (*exponent == 2)
    return object(power, "the exponent is a {0}, which widens the result",
                  power->getOperand(1).getType());
  return object(power, "the exponent is {0}, not 2", formatNumber(*exponent));
}

Verdict fgraph::checkEpsilon(AddOp add) {
  if (!getScalar(add.getRhs()))
    return object(add, "epsilon is not one constant");
  if (add.getType() != add.getLhs().getType())
    return object(add, "epsilon is a {0}, which widens the result",
                  add.getRhs().getType());
  return std::nullopt;
}

Verdict fgraph::checkGeluArgument(Operation *call, Value x) {
  std::optional<Polynomial> argument = Polynomial::of(call->getOperand(0), x);
  if (!argument)
    return object(call,
                  "the argument of {0} is no short polynomial in the value "
                  "that it gates",
                  nameOf(call));

  double slope = llvm::numbers::sqrt2 * llvm::numbers::inv_sqrtpi;
  Polynomial expected =
      isa<ErfOp>(call)
          ? Polynomial(llvm::numbers::inv_sqrt2, {1, 0})
          : Polynomial(slope, {1, 0}) + Polynomial(slope * 0.044715, {3, 0});
  Polynomial error = *argument + Polynomial(-1) * expected;
  for (auto [powers, difference] : error.getTerms()) {
    double wanted = expected.getCoefficient(powers);
    if (std::abs(difference) < error.tolerance * wanted)
      continue;
    return object(
        call, "in the argument of {0}, x^{1} has the factor {2}, not {3}",
        nameOf(call), powers.first,
        formatNumber(argument->getCoefficient(powers)), formatNumber(wanted));
  }
  return std::nullopt;
}

Verdict fgraph::checkOnlyLargestIsFound(Value softmax) {
  auto op = cast<SoftmaxOp>(softmax.getDefiningOp());
  for (Operation *user : softmax.getUsers()) {
    auto top = dyn_cast<TopKOp>(user);
    if (top && !top.getValues().use_empty())
      return object(user, "the values of top_k are used, not only its indices");
    std::optional<int64_t> axis =
        TypeSwitch<Operation *, std::optional<int64_t>>(user)
            .Case<ArgMaxOp, ArgMinOp, TopKOp>(
                [](auto order) { return order.getAxis(); })
            .Default(std::nullopt);
    if (!axis)
      return object(op, "the probabilities are also used by {0}", nameOf(user));
    if (*axis != op.getAxis())
      return object(user, "{0} is along axis {1}, but softmax along axis {2}",
                    nameOf(user), *axis, op.getAxis());
    auto largest = dyn_cast<ArgMaxOp>(user);
    if (largest && largest.getLast())
      return object(user, "arg_max takes the last of equal probabilities");
    if (!largest && !(top && top.getK() == 1 && !top.getSmallest()))
      return object(user,
                    "{0} orders probabilities that may underflow, and so tie",
                    nameOf(user));
  }
  if (op.getType().getElementTypeBitWidth() < 32)
    return object(op, "probabilities in {0} tie where the scores do not",
                  op.getType().getElementType());
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// The functions of Constraints.pdll. Users' rules may pass them anything.
//===----------------------------------------------------------------------===//

template <typename T>
static constexpr PDLValue::Kind getKind() {
  if constexpr (std::is_same_v<T, Value>)
    return PDLValue::Kind::Value;
  else if constexpr (std::is_same_v<T, Attribute>)
    return PDLValue::Kind::Attribute;
  else
    return PDLValue::Kind::Operation;
}

template <typename Result, typename... Args, size_t... Positions>
static Result invoke(Result (*function)(Args...), ArrayRef<PDLValue> values,
                     std::index_sequence<Positions...>) {
  if (llvm::any_of(values, [](PDLValue value) { return !value; }))
    return Result();
  return function(values[Positions].cast<Args>()...);
}

template <typename Result, typename... Args>
static NativeFunction wrap(StringRef name, Result (*function)(Args...)) {
  constexpr bool isConstraint = std::is_same_v<Result, bool>;
  auto call = [function](PatternRewriter &, PDLResultList &results,
                         ArrayRef<PDLValue> values) {
    Result result =
        invoke(function, values, std::index_sequence_for<Args...>());
    if constexpr (isConstraint)
      return success(result);
    else
      results.push_back(result);
    return success();
  };
  return {name, {getKind<Args>()...}, isConstraint, call};
}

static bool isNumber(Value value, Attribute number) {
  if (auto integer = dyn_cast<IntegerAttr>(number))
    return isScalar(value, integer.getValue().signedRoundToDouble());
  auto real = dyn_cast<FloatAttr>(number);
  return real && isFloat(value) &&
         isScalar(value, FloatAttr::get(getElementTypeOrSelf(value),
                                        real.getValueAsDouble())
                             .getValueAsDouble());
}

static Attribute getFirstAxis(Operation *reduction) {
  ArrayRef<int64_t> axes = getReducedAxes(reduction);
  return axes.empty() ? Attribute()
                      : Builder(reduction).getI64IntegerAttr(axes.front());
}

static Attribute getScalarAttr(Value value) {
  std::optional<double> scalar = getScalar(value);
  return scalar ? Builder(value.getContext()).getF64FloatAttr(*scalar)
                : Attribute();
}

SmallVector<NativeFunction> fgraph::getNativeFunctions() {
  return {
      wrap(
          "HasOneUse", +[](Value value) { return value.hasOneUse(); }),
      wrap(
          "HaveSameType",
          +[](Value a, Value b) { return a.getType() == b.getType(); }),
      wrap("IsFloat", isFloat),
      wrap(
          "IsConstant",
          +[](Value value) { return matchPattern(value, m_Constant()); }),
      wrap(
          "IsScalar", +[](Value value) { return bool(getScalar(value)); }),
      wrap("IsNumber", isNumber),
      wrap("IsNonNegative", isNonNegative),
      wrap("IsCopyOf", isCopyOf),
      wrap(
          "ReducesTrailingAxes",
          +[](Operation *op) { return !checkTrailingAxes(op); }),
      wrap(
          "ReducesOneAxis", +[](Operation *op) { return !checkOneAxis(op); }),
      wrap(
          "ReduceSameAxes",
          +[](Operation *a, Operation *b) { return !checkSameAxes(a, b); }),
      wrap(
          "AddsEpsilon",
          +[](Operation *op) {
            return isa<AddOp>(op) && !checkEpsilon(cast<AddOp>(op));
          }),
      wrap("FirstAxis", getFirstAxis),
      wrap("ScalarValue", getScalarAttr),
  };
}

void fgraph::registerNativeFunctions(PDLPatternModule &module) {
  for (NativeFunction &function : getNativeFunctions()) {
    if (function.isConstraint)
      module.registerConstraintFunction(function.name, function.call);
    else
      module.registerRewriteFunction(function.name, function.call);
  }
}
