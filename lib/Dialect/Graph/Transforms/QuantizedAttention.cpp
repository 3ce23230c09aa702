// An attention kernel multiplies floats. f32 holds every integer up to 2^24, so
// a product of bytes whose partial sums stay below that is exact in it too.
// These rules prove so for the products around a softmax, and move them to f32.

#include "QuantizedAttention.h"
#include "Algebra.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;

constexpr double kMaxExactInteger = 0x1p24;
/// A search visits no more ops than a kernel could take, and so is no cause of
/// quadratic time.
constexpr size_t kMaxOpsSearched = 64;

/// The value of an f32 or i32 constant whose elements are all the same.
static std::optional<double> getNumber(Value value) {
  Type type = getElementTypeOrSelf(value);
  APInt integer;
  if (type.isSignlessInteger(32) &&
      matchPattern(value, m_ConstantInt(&integer)))
    return integer.getSExtValue();
  return type.isF32() ? getScalar(value) : std::nullopt;
}

static bool isWhole(double number) { return number == std::trunc(number); }

namespace {
struct Interval {
  double low, high;
};

/// What is known of a function of probabilities: no element is below `least`,
/// and those of one row exceed it by at most `mass` in all.
struct RowBound {
  double least, mass;
  bool isWhole;
};
} // namespace

static Interval getByteRange(Type type) {
  return type.isUnsignedInteger() ? Interval{0, UINT8_MAX}
                                  : Interval{INT8_MIN, INT8_MAX};
}

/// Of widened bytes, or of one number.
static std::optional<Interval> getRange(Value value) {
  if (std::optional<double> number = getNumber(value))
    return Interval{*number, *number};
  auto widening = value.getDefiningOp<CastOp>();
  if (!widening || !getElementTypeOrSelf(widening.getInput()).isInteger(8))
    return std::nullopt;
  return getByteRange(getElementTypeOrSelf(widening.getInput()));
}

/// The largest magnitude of bytes less any zero point, and else infinity.
static double getMagnitude(Value factor) {
  auto centred = factor.getDefiningOp<SubOp>();
  std::optional<Interval> bytes = getRange(centred ? centred.getLhs() : factor);
  std::optional<Interval> zero =
      centred ? getRange(centred.getRhs()) : Interval{0, 0};
  if (!bytes || !zero)
    return INFINITY;
  return std::max(bytes->high - zero->low, zero->high - bytes->low);
}

/// Follows `bound` through `op`, whose other operand, if any, is a constant.
static std::optional<RowBound> transfer(Operation *op, RowBound bound) {
  auto [least, mass, whole] = bound;
  if (isa<CastOp>(op)) {
    Type from = getElementTypeOrSelf(op->getOperand(0));
    Type to = getElementTypeOrSelf(op->getResult(0));
    // A cast to bytes saturates, which only lowers the large elements.
    bool keeps = to.isInteger(8)
                     ? from.isF32() && whole && least >= getByteRange(to).low &&
                           least <= getByteRange(to).high
                     : to.isF32() || (to.isSignlessInteger(32) && whole);
    return keeps ? std::optional(bound) : std::nullopt;
  }
  // What is below 1/2 becomes 0, and the rest at most doubles.
  if (isa<RoundOp>(op) && least == 0)
    return RowBound{0, 2 * mass, true};

  std::optional<double> number =
      op->getNumOperands() == 2 ? getNumber(op->getOperand(1)) : std::nullopt;
  if (!number)
    return std::nullopt;
  if (isa<MulOp, DivOp>(op) && least == 0 && *number > 0)
    return RowBound{0, isa<MulOp>(op) ? mass * *number : mass / *number, false};
  if (!whole || !isWhole(*number) || std::abs(*number) > UINT8_MAX)
    return std::nullopt;
  if (isa<AddOp, SubOp>(op))
    return RowBound{isa<AddOp>(op) ? least + *number : least - *number, mass,
                    true};
  if ((isa<MaxOp>(op) && *number <= least) ||
      (isa<MinOp>(op) && *number >= least))
    return bound;
  return std::nullopt;
}

/// `budget` counts the ops that may still be visited.
static std::optional<RowBound> boundRows(Value value, size_t &budget) {
  Operation *op = value.getDefiningOp();
  if (!op || budget == 0)
    return std::nullopt;
  --budget;
  auto type = cast<ShapedType>(value.getType());
  if (auto softmax = dyn_cast<SoftmaxOp>(op)) {
    if (softmax.getAxis() != type.getRank() - 1 ||
        !type.getElementType().isF32())
      return std::nullopt;
    return RowBound{0, 1, false};
  }
  auto boundOperand = [&](Value operand) -> std::optional<RowBound> {
    if (std::optional<double> number = getNumber(operand))
      return RowBound{*number, 0, isWhole(*number)};
    // A broadcast would repeat the mass.
    if (cast<ShapedType>(operand.getType()).getShape() != type.getShape())
      return std::nullopt;
    return boundRows(operand, budget);
  };
  if (auto select = dyn_cast<SelectOp>(op)) {
    std::optional<RowBound> one = boundOperand(select.getOnTrue());
    std::optional<RowBound> other = boundOperand(select.getOnFalse());
    if (!one || !other || one->least != other->least)
      return std::nullopt;
    return RowBound{one->least, one->mass + other->mass,
                    one->isWhole && other->isWhole};
  }
  if (!op->hasTrait<ElementwiseOpTrait>())
    return std::nullopt;
  std::optional<RowBound> bound = boundOperand(op->getOperand(0));
  return bound ? transfer(op, *bound) : std::nullopt;
}

/// The cast to f32 that alone reads `product`, if that is of i32.
static CastOp getSoleCastToFloat(MatmulOp product) {
  if (!getElementTypeOrSelf(product.getType()).isSignlessInteger(32) ||
      !product->hasOneUse())
    return nullptr;
  auto cast = dyn_cast<CastOp>(*product->user_begin());
  return cast && getElementTypeOrSelf(cast.getType()).isF32() ? cast : nullptr;
}

static Value multiplyInFloat(PatternRewriter &rewriter, MatmulOp product) {
  rewriter.setInsertionPoint(product);
  ImplicitLocOpBuilder b(product.getLoc(), rewriter);
  Value lhs = CastOp::create(b, product.getLhs(), b.getF32Type());
  Value rhs = CastOp::create(b, product.getRhs(), b.getF32Type());
  return MatmulOp::create(b, lhs, rhs);
}

/// The nearest such op that `value` follows from, element by element.
template <typename OpTy>
static OpTy findSource(Value value) {
  SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < std::min(seen.size(), kMaxOpsSearched); ++i) {
    Operation *op = seen[i].getDefiningOp();
    if (auto found = dyn_cast_if_present<OpTy>(op))
      return found;
    if (isa_and_present<ReshapeOp>(op))
      seen.insert(op->getOperand(0));
    else if (op && op->hasTrait<ElementwiseOpTrait>())
      for (Value operand : op->getOperands())
        if (!matchPattern(operand, m_Constant()))
          seen.insert(operand);
  }
  return nullptr;
}

namespace {
/// cast(matmul(w, v)) = matmul(cast(w), cast(v)), where w are probabilities in
/// steps of a constant. A row of those has a bounded sum, however long it is.
struct WeighValuesInFloat : OpRewritePattern<MatmulOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(MatmulOp product,
                                PatternRewriter &rewriter) const override {
    CastOp reals = getSoleCastToFloat(product);
    size_t budget = kMaxOpsSearched;
    std::optional<RowBound> weights =
        reals ? boundRows(product.getLhs(), budget) : std::nullopt;
    // The half is room for the rounding of the softmax and of its scales.
    if (!weights || weights->least != 0 ||
        !(weights->mass * getMagnitude(product.getRhs()) <=
          kMaxExactInteger / 2))
      return failure();
    rewriter.replaceOp(reals, multiplyInFloat(rewriter, product));
    return success();
  }
};

/// cast(matmul(q, k)) = round(matmul(cast(q), cast(k))), for shallow heads
/// whose probabilities are a factor of floats. The rounding changes no sum, but
/// keeps a later scale from moving to the queries, which would make them
/// inexact.
struct ScoreInFloat : OpRewritePattern<MatmulOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(MatmulOp weighing,
                                PatternRewriter &rewriter) const override {
    if (!getElementTypeOrSelf(weighing.getType()).isF32())
      return failure();
    auto softmax = findSource<SoftmaxOp>(weighing.getLhs());
    auto product = softmax ? findSource<MatmulOp>(softmax.getInput()) : nullptr;
    CastOp reals = product ? getSoleCastToFloat(product) : nullptr;
    if (!reals)
      return failure();
    int64_t depth = product.getLhs().getType().getShape().back();
    if (ShapedType::isDynamic(depth) ||
        !(static_cast<double>(depth) * getMagnitude(product.getLhs()) *
              getMagnitude(product.getRhs()) <=
          kMaxExactInteger))
      return failure();
    Value sums = multiplyInFloat(rewriter, product);
    rewriter.replaceOp(reals, RoundOp::create(rewriter, reals.getLoc(), sums));
    return success();
  }
};
} // namespace

void fgraph::populateQuantizedAttention(RewritePatternSet &patterns) {
  patterns.add<WeighValuesInFloat, ScoreInFloat>(patterns.getContext());
}
