// Transcendental functions and narrow floats as plain vector arithmetic.

#include "../CPU/Architecture.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_EXPANDMATH
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

namespace {
/// Emits arithmetic on `element` in the shape of one op's operand.
class Approximation : public ImplicitLocOpBuilder {
public:
  Approximation(Operation *op, PatternRewriter &rewriter, FloatType element)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), element(element),
        original(op->getResult(0).getType()) {}

  Value constant(double value) {
    return createScalarOrSplatConstant(*this, getLoc(), shape(element),
                                       getFloatAttr(element, value).getValue());
  }
  Value add(Value a, Value b) { return arith::AddFOp::create(*this, a, b); }
  Value abs(Value x) { return math::AbsFOp::create(*this, x); }
  Value is(Value x, arith::CmpFPredicate predicate, double value) {
    return arith::CmpFOp::create(*this, predicate, x, constant(value));
  }
  Value select(Value condition, Value a, Value b) {
    return arith::SelectOp::create(*this, condition, a, b);
  }
  Value mul(Value a, Value b) { return arith::MulFOp::create(*this, a, b); }
  Value fma(Value a, Value b, Value c) {
    return math::FmaOp::create(*this, a, b, c);
  }

  /// Both keep NaN, and are one instruction on x86.
  Value atMost(Value x, float limit) {
    return clamp(x, arith::CmpFPredicate::OGT, limit);
  }
  Value atLeast(Value x, float limit) {
    return clamp(x, arith::CmpFPredicate::OLT, limit);
  }

  /// The coefficients start with the constant one.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value sum = constant(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = fma(sum, x, constant(coefficient));
    return sum;
  }

  Value integer(int64_t value) {
    return createScalarOrSplatConstant(*this, getLoc(), getBitsType(), value);
  }
  Value toBits(Value x) {
    return arith::BitcastOp::create(*this, getBitsType(), x);
  }
  Value fromBits(Value bits) {
    return arith::BitcastOp::create(*this, shape(element), bits);
  }
  /// The power of two whose biased exponent is in the low `bits`.
  Value toPower(Value bits) {
    int64_t count = element.getFPMantissaWidth() - 1;
    return fromBits(arith::ShLIOp::create(*this, bits, integer(count)));
  }

  Value widen(Value x) {
    return arith::ExtFOp::create(*this, shape(element), x);
  }
  Value narrow(Value x) { return arith::TruncFOp::create(*this, original, x); }

  /// `usual`, but in the lanes that are `rare`. Only if there are any does it
  /// run `emitSlowly`.
  Value unless(Value rare, Value usual, function_ref<Value()> emitSlowly) {
    Value any = rare;
    if (auto lanes = dyn_cast<VectorType>(rare.getType()))
      any = vector::ReductionOp::create(
          *this, vector::CombiningKind::OR,
          createOrFold<vector::ShapeCastOp>(
              VectorType::get(lanes.getNumElements(), getI1Type()), rare));
    auto branch = scf::IfOp::create(*this, usual.getType(), any,
                                    /*withElseRegion=*/true);
    InsertionGuard guard(*this);
    setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(*this, select(rare, emitSlowly(), usual));
    setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(*this, usual);
    return branch.getResult(0);
  }

private:
  Type shape(Type scalar) const {
    auto shaped = dyn_cast<ShapedType>(original);
    return shaped ? shaped.clone(scalar) : scalar;
  }
  Type getBitsType() { return shape(getIntegerType(element.getWidth())); }

  Value clamp(Value x, arith::CmpFPredicate beyond, float limit) {
    return select(is(x, beyond, limit), constant(limit), x);
  }

  FloatType element;
  Type original;
};
} // namespace

static bool isF32(Operation *op) {
  return getElementTypeOrSelf(op->getResult(0)).isF32();
}

// Softmax and GELU spend their time in the next two, which take half the
// instructions of upstream's. The coefficients are minimax fits of the relative
// error.

/// exp(x) = 2^(n-1) * 2 exp(r), where x = n ln 2 + r. The exponent n - 1 gives
/// exactly 0 at the lower limit, and lets the product overflow at the upper.
/// Without `afn`, the power is two factors, so that the result underflows
/// gradually.
static LogicalResult expandExp(math::ExpOp op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF32Type());
  bool flushes =
      arith::bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn);
  Value x =
      b.atMost(b.atLeast(op.getOperand(), flushes ? -87.4F : -105.0F), 89.0F);
  // Adding this rounds to an integer, and leaves n - 1 in the low bits, with
  // the bias of each factor's exponent.
  Value magic = b.constant(0x1.8p23F + (flushes ? 126 : 253));
  Value biased = b.fma(x, b.constant(llvm::numbers::log2ef), magic);
  Value n = arith::SubFOp::create(b, biased, magic);
  // The first part of ln 2 is short enough that its product with n is exact.
  Value r = b.fma(n, b.constant(2.12194440e-4F),
                  b.fma(n, b.constant(-0.693359375F), x));
  Value twice = b.polynomial(r, {2.0F, 1.999999404F, 0.999983012F, 0.333352744F,
                                 0.083795935F, 0.01658061706F});
  Value exponent = b.toBits(biased);
  if (!flushes) {
    Value half = arith::ShRUIOp::create(b, exponent, b.integer(1));
    exponent = arith::SubIOp::create(b, exponent, half);
    twice = b.mul(twice, b.toPower(half));
  }
  rewriter.replaceOp(op, b.mul(twice, b.toPower(exponent)));
  return success();
}

/// expm1(x) = 2 (h expm1(r) + (h - 1/2)), where x = n ln 2 + r and h = 2^(n-1).
/// It takes f64 too, for which upstream would subtract 1 from `exp`.
static LogicalResult expandExpm1(math::ExpM1Op op, PatternRewriter &rewriter) {
  auto element = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  if (!element.isF32() && !element.isF64())
    return failure();
  bool isWide = element.isF64();
  Approximation b(op, rewriter, element);
  Value given = op.getOperand();
  Value x = b.atMost(b.atLeast(given, -40), isWide ? 710 : 89);
  // Adding this rounds to an integer, and leaves h's exponent in the low bits.
  Value magic = b.constant(isWide ? 0x1.8p52 + 1022 : 0x1.8p23 + 126);
  Value biased = b.fma(x, b.constant(llvm::numbers::log2e), magic);
  Value n = arith::SubFOp::create(b, biased, magic);
  Value r = b.fma(n, b.constant(2.1219444005469058e-4),
                  b.fma(n, b.constant(-0.693359375), x));

  SmallVector<double> series{0.5};
  for (int power = 3; power <= (isWide ? 13 : 7); ++power)
    series.push_back(series.back() / power);
  Value rest = b.fma(b.mul(r, r), b.polynomial(r, series), r);
  Value h = b.toPower(b.toBits(biased));
  Value half = b.fma(h, rest, b.add(h, b.constant(-0.5)));
  // Halving would round a subnormal number, and the sum lose the sign of 0.
  Value isTiny = b.is(b.abs(given), arith::CmpFPredicate::OLT, 0x1p-54);
  rewriter.replaceOp(op, b.select(isTiny, given, b.add(half, half)));
  return success();
}

/// erf(x) = x P(x^2) / Q(x^2), until it is 1 to the last bit.
static LogicalResult expandErf(math::ErfOp op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF32Type());
  Value x = op.getOperand();
  Value square = b.atMost(b.mul(x, x), 3.95F * 3.95F);
  Value p =
      b.polynomial(square, {1.12837911F, 0.1915503F, 0.052875448F,
                            0.00380816171F, 0.000284687878F, 2.02591013e-06F});
  Value q =
      b.polynomial(square, {1.0F, 0.503089726F, 0.114559621F, 0.0150550902F,
                            0.00117072614F, 3.78318291e-05F});
  Value ratio = arith::DivFOp::create(b, b.mul(x, p), q);
  rewriter.replaceOp(op, b.atMost(b.atLeast(ratio, -1), 1));
  return success();
}

/// atan(t) = pi/4 + atan((t - 1) / (t + 1)) = pi/2 + atan(-1 / t), one of which
/// has an argument below tan(pi/8). Upstream's is off by 4e-6.
static LogicalResult expandAtan(math::AtanOp op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF32Type());
  Value t = b.abs(op.getOperand()), one = b.constant(1);
  Value isLarge = b.is(t, arith::CmpFPredicate::OGT, llvm::numbers::sqrt2 + 1);
  Value isMiddle = b.is(t, arith::CmpFPredicate::OGT, llvm::numbers::sqrt2 - 1);
  auto choose = [&](Value small, Value middle, Value large) {
    return b.select(isLarge, large, b.select(isMiddle, middle, small));
  };
  Value minusOne = b.constant(-1);
  Value dividend = choose(t, b.add(t, minusOne), minusOne);
  Value r = arith::DivFOp::create(b, dividend, choose(one, b.add(t, one), t));
  SmallVector<double> series;
  for (int power = 1; power <= 17; power += 2)
    series.push_back((power % 4 == 1 ? 1.0 : -1.0) / power);
  Value sum = b.polynomial(b.mul(r, r), series);
  Value start = choose(b.constant(0), b.constant(llvm::numbers::pi / 4),
                       b.constant(llvm::numbers::pi / 2));
  rewriter.replaceOpWithNewOp<math::CopySignOp>(op, b.fma(r, sum, start),
                                                op.getOperand());
  return success();
}

// The next four work in f64, where a plain series rounds to the nearest f32 or
// its neighbour, and subnormal numbers need no case of their own.

/// sin(n pi + r) = (-1)^n sin(r), and cos((n + 1/2) pi + r) is its negative.
template <typename Op>
static LogicalResult expandSine(Op op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  constexpr bool kIsCosine = std::is_same_v<Op, math::CosOp>;
  Approximation b(op, rewriter, rewriter.getF64Type());
  Value x = b.widen(op.getOperand());
  Value turns = b.fma(x, b.constant(llvm::numbers::inv_pi),
                      b.constant(kIsCosine ? -0.5 : 0));
  // Adding this rounds to an integer, and leaves n in the low bits.
  constexpr double kMagic = 0x1.8p52;
  Value biased = b.add(turns, b.constant(kMagic));
  turns = b.add(biased, b.constant(-kMagic));
  if (kIsCosine)
    turns = b.add(turns, b.constant(0.5));
  // The product with the first part of pi is exact, unless x is huge.
  Value r = b.fma(turns, b.constant(-0x1.0b4611a626331p-33),
                  b.fma(turns, b.constant(-0x1.921fb544p1), x));
  Value isHuge = b.is(b.abs(x), arith::CmpFPredicate::OGT, 0x1p20);

  SmallVector<double> series{kIsCosine ? -1.0 : 1.0};
  for (int power = 3; power <= 13; power += 2)
    series.push_back(-series.back() / (power * (power - 1)));
  Value y = b.mul(r, b.polynomial(b.mul(r, r), series));
  y = b.fromBits(arith::XOrIOp::create(
      b, b.toBits(y),
      arith::ShLIOp::create(b, b.toBits(biased), b.integer(63))));
  rewriter.replaceOp(op, b.unless(isHuge, b.narrow(y),
                                  [&] { return b.narrow(Op::create(b, x)); }));
  return success();
}

/// log(2^e m) = e ln 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor of
/// sqrt 2 from 1.
static Value emitLog(Approximation &b, Value x) {
  constexpr int64_t kMantissaBits = 52;
  auto bitsOf = [](double value) { return llvm::bit_cast<int64_t>(value); };
  int64_t lowest = bitsOf(llvm::numbers::inv_sqrt2);
  Value bits =
      arith::AddIOp::create(b, b.toBits(x), b.integer(bitsOf(1) - lowest));
  Value exponent = arith::ShRUIOp::create(b, bits, b.integer(kMantissaBits));
  Value e = b.add(
      b.fromBits(arith::OrIOp::create(b, exponent, b.integer(bitsOf(0x1p52)))),
      b.constant(-0x1p52 - 1023));
  Value mantissa = arith::AndIOp::create(
      b, bits, b.integer((int64_t{1} << kMantissaBits) - 1));
  Value m = b.fromBits(arith::AddIOp::create(b, mantissa, b.integer(lowest)));

  Value s = arith::DivFOp::create(b, b.add(m, b.constant(-1)),
                                  b.add(m, b.constant(1)));
  Value series = b.polynomial(
      b.mul(s, s), {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11});
  Value y = b.fma(e, b.constant(llvm::numbers::ln2), b.mul(s, series));
  using Is = arith::CmpFPredicate;
  y = b.select(b.is(x, Is::OLT, INFINITY), y, x);
  y = b.select(b.is(x, Is::OLT, 0), b.constant(NAN), y);
  return b.select(b.is(x, Is::OEQ, 0), b.constant(-INFINITY), y);
}

static LogicalResult expandLog(math::LogOp op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF64Type());
  rewriter.replaceOp(op, b.narrow(emitLog(b, b.widen(op.getOperand()))));
  return success();
}

static LogicalResult expandLog1p(math::Log1pOp op, PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF64Type());
  Value x = b.widen(op.getOperand());
  Value isTiny = b.is(b.abs(x), arith::CmpFPredicate::OLT, 0x1p-26);
  Value y = emitLog(b, b.add(x, b.constant(1)));
  rewriter.replaceOp(op, b.narrow(b.select(isTiny, x, y)));
  return success();
}

/// x - trunc(x / y) y, which is exact while that product fits the mantissa.
static LogicalResult expandRemainder(arith::RemFOp op,
                                     PatternRewriter &rewriter) {
  if (!isF32(op))
    return failure();
  Approximation b(op, rewriter, rewriter.getF64Type());
  Value x = b.widen(op.getLhs()), y = b.widen(op.getRhs());
  Value quotient = math::TruncOp::create(b, arith::DivFOp::create(b, x, y));
  Value rest = arith::SubFOp::create(b, x, b.mul(quotient, y));
  // An infinite divisor leaves x as it is.
  rest = b.select(b.is(quotient, arith::CmpFPredicate::OEQ, 0), x,
                  math::CopySignOp::create(b, rest, x));
  Value isHuge = b.is(b.abs(quotient), arith::CmpFPredicate::OGT, 0x1p28);
  rewriter.replaceOp(op, b.unless(isHuge, b.narrow(rest), [&] {
    return b.narrow(arith::RemFOp::create(b, x, y));
  }));
  return success();
}

/// Without the instruction, an exact `fma` would be a call for each lane.
static LogicalResult splitFma(math::FmaOp op, PatternRewriter &rewriter) {
  Value product =
      arith::MulFOp::create(rewriter, op.getLoc(), op.getA(), op.getB());
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, product, op.getC());
  return success();
}

namespace {
struct ExpandMath : fuse::impl::ExpandMathBase<ExpandMath> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    // An architecture's table is made of its attributes.
    registry.insert<ftensor::FTensorDialect>();
  }

  void runOnOperation() override {
    FailureOr<Target> target = Target::lookup(getOperation());
    if (failed(target))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    patterns.add(expandErf).add(expandExp).add(expandLog).add(expandLog1p);
    patterns.add(expandSine<math::SinOp>).add(expandSine<math::CosOp>);
    patterns.add(expandAtan).add(expandExpm1).add(expandRemainder);
    populatePolynomialApproximateTanhPattern(patterns);
    arith::populateExpandBFloat16Patterns(patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    if (!Architecture::describe(*target, &getContext()).hasFma)
      patterns.add(splitFma);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
