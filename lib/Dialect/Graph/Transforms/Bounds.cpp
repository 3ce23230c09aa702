// Interval arithmetic, which also reaches constants that are too large to fold.

#include "Bounds.h"
#include "Algebra.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;

/// Enough for a batch norm's scale. The work can double with each level.
static constexpr unsigned kMaxDepth = 10;

namespace {
struct Interval {
  double low, high;
};
/// Empty if an element may be infinite or NaN.
using Bounds = std::optional<Interval>;
} // namespace

static Bounds readBounds(ConstantOp constant) {
  if (std::optional<double> scalar = getScalar(constant))
    return Interval{*scalar, *scalar};
  // Whoever loads the weights reports a file that cannot be read.
  ScopedDiagnosticHandler silence(constant.getContext(), [](Diagnostic &) {});
  auto data = ConstantData::load(constant.getValue(), constant.getLoc());
  if (failed(data))
    return std::nullopt;
  auto type = cast<FloatType>(getElementTypeOrSelf(constant.getType()));
  unsigned step = type.getWidth() / 8;
  Interval range{INFINITY, -INFINITY};
  for (ArrayRef<char> rest = data->bytes(); !rest.empty();
       rest = rest.drop_front(step)) {
    APInt bits(type.getWidth(), 0);
    llvm::LoadIntFromMemory(
        bits, reinterpret_cast<const uint8_t *>(rest.data()), step);
    double element = APFloat(type.getFloatSemantics(), bits).convertToDouble();
    if (std::isnan(element))
      return std::nullopt;
    range = {std::min(range.low, element), std::max(range.high, element)};
  }
  return range;
}

/// Of a function that is monotonic in each of its arguments.
static Interval atCorners(Interval x, Interval y,
                          function_ref<double(double, double)> function) {
  auto [low, high] =
      std::minmax({function(x.low, y.low), function(x.low, y.high),
                   function(x.high, y.low), function(x.high, y.high)});
  return {low, high};
}

static Bounds divide(Interval x, Interval y) {
  if (y.low <= 0 && y.high >= 0)
    return std::nullopt;
  return atCorners(x, y, std::divides<>());
}

static Bounds takeRoot(Interval x) {
  if (x.low < 0)
    return std::nullopt;
  return Interval{std::sqrt(x.low), std::sqrt(x.high)};
}

/// Rounding is monotonic, so it takes the ends of an interval to the new ends.
static Bounds roundTo(Type type, Bounds exact) {
  if (!exact)
    return std::nullopt;
  Interval rounded{FloatAttr::get(type, exact->low).getValueAsDouble(),
                   FloatAttr::get(type, exact->high).getValueAsDouble()};
  if (!std::isfinite(rounded.low) || !std::isfinite(rounded.high))
    return std::nullopt;
  return rounded;
}

static Bounds getBounds(Value value, unsigned depth) {
  Operation *op = value.getDefiningOp();
  Type type = getElementTypeOrSelf(value);
  if (!op || !isa<FloatType>(type) || depth > kMaxDepth)
    return std::nullopt;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return roundTo(type, readBounds(constant));
  if (isa<BroadcastOp, CastOp, ReshapeOp, SliceOp, TransposeOp>(op))
    return roundTo(type, getBounds(op->getOperand(0), depth + 1));
  if (!op->hasTrait<ElementwiseOpTrait>())
    return std::nullopt;

  SmallVector<Interval, 3> in;
  for (Value operand : op->getOperands()) {
    Bounds bounds = getBounds(operand, depth + 1);
    if (!bounds)
      return std::nullopt;
    in.push_back(*bounds);
  }
  Interval x = in.front(), y = in.back(), one{1, 1};
  return roundTo(
      type,
      TypeSwitch<Operation *, Bounds>(op)
          .Case([&](AddOp) { return atCorners(x, y, std::plus<>()); })
          .Case([&](SubOp) { return atCorners(x, y, std::minus<>()); })
          .Case([&](MulOp) { return atCorners(x, y, std::multiplies<>()); })
          .Case([&](DivOp) { return divide(x, y); })
          .Case([&](NegOp) { return Interval{-x.high, -x.low}; })
          .Case([&](ReciprocalOp) { return divide(one, x); })
          .Case([&](SqrtOp) { return takeRoot(x); })
          .Case([&](RsqrtOp) {
            Bounds root = takeRoot(x);
            return root ? divide(one, *root) : std::nullopt;
          })
          .Default(std::nullopt));
}

bool fgraph::isKnownFinite(Value value) {
  return getBounds(value, /*depth=*/0).has_value();
}

bool fgraph::hasFiniteInverse(Value value) {
  Bounds bounds = getBounds(value, /*depth=*/0);
  return bounds &&
         roundTo(getElementTypeOrSelf(value), divide({1, 1}, *bounds));
}
