// Transcendental functions and narrow floats as plain vector arithmetic.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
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
/// Emits f32 arithmetic in the shape of one op's operand.
class Approximation : public ImplicitLocOpBuilder {
public:
  Approximation(Operation *op, PatternRewriter &rewriter)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter),
        type(op->getResult(0).getType()) {}

  Value constant(float value) {
    return createScalarOrSplatConstant(*this, getLoc(), type, APFloat(value));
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
  Value polynomial(Value x, ArrayRef<float> coefficients) {
    Value sum = constant(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      sum = fma(sum, x, constant(coefficient));
    return sum;
  }

  /// Shifts the bits of `x` up into the exponent.
  Value shiftToExponent(Value x) {
    Type bits = getI32Type();
    if (auto shaped = dyn_cast<ShapedType>(type))
      bits = shaped.clone(bits);
    Value shift = createScalarOrSplatConstant(*this, getLoc(), bits, 23);
    return arith::BitcastOp::create(
        *this, type,
        arith::ShLIOp::create(*this, arith::BitcastOp::create(*this, bits, x),
                              shift));
  }

private:
  Value clamp(Value x, arith::CmpFPredicate beyond, float limit) {
    Value bound = constant(limit);
    return arith::SelectOp::create(
        *this, arith::CmpFOp::create(*this, beyond, x, bound), bound, x);
  }

  Type type;
};
} // namespace

// Softmax and GELU spend their time in the next two, which take half the
// instructions of upstream's. The coefficients are minimax fits of the relative
// error.

/// exp(x) = 2^(n-1) * 2 exp(r), where x = n ln 2 + r. The exponent n - 1 gives
/// exactly 0 at the lower limit, and lets the product overflow at the upper.
/// Without `afn`, a small result is scaled down last, so that it underflows
/// gradually.
static LogicalResult expandExp(math::ExpOp op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  Approximation b(op, rewriter);
  bool flushes =
      arith::bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn);
  Value x =
      b.atMost(b.atLeast(op.getOperand(), flushes ? -87.4F : -131.7F), 89.0F);
  // Adding this rounds to an integer, and leaves n + 126 in the low bits.
  Value magic = b.constant(0x1.8p23F + 126);
  Value scale = b.constant(1);
  if (!flushes) {
    Value isSmall =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, b.constant(-64));
    magic =
        arith::SelectOp::create(b, isSmall, b.constant(0x1.8p23F + 190), magic);
    scale = arith::SelectOp::create(b, isSmall, b.constant(0x1p-64F), scale);
  }
  Value biased = b.fma(x, b.constant(llvm::numbers::log2ef), magic);
  Value n = arith::SubFOp::create(b, biased, magic);
  // The first part of ln 2 is short enough that its product with n is exact.
  Value r = b.fma(n, b.constant(2.12194440e-4F),
                  b.fma(n, b.constant(-0.693359375F), x));
  Value twice = b.polynomial(r, {2.0F, 1.999999404F, 0.999983012F, 0.333352744F,
                                 0.083795935F, 0.01658061706F});
  rewriter.replaceOp(op, b.mul(b.mul(twice, b.shiftToExponent(biased)), scale));
  return success();
}

/// erf(x) = x P(x^2) / Q(x^2), until it is 1 to the last bit.
static LogicalResult expandErf(math::ErfOp op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  Approximation b(op, rewriter);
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

/// Without the instruction, an exact `fma` would be a call for each lane.
static LogicalResult splitFma(math::FmaOp op, PatternRewriter &rewriter) {
  Value product =
      arith::MulFOp::create(rewriter, op.getLoc(), op.getA(), op.getB());
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, product, op.getC());
  return success();
}

namespace {
struct ExpandMath : fuse::impl::ExpandMathBase<ExpandMath> {
  void runOnOperation() override {
    FailureOr<Target> target = Target::lookup(getOperation());
    if (failed(target))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    patterns.add(expandErf).add(expandExp);
    populatePolynomialApproximateTanhPattern(patterns);
    arith::populateExpandBFloat16Patterns(patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    if (!target->hasFma())
      patterns.add(splitFma);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
