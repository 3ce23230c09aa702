// Rounds two registers of f32 to one of bf16 pairs in two instructions, where
// the portable rounding takes seventeen.

#include "X86.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

/// The f32 vector that `bits` holds in its lowest 16, from `emitGroup`.
static Value getRoundedPart(Value bits) {
  auto widened = bits.getDefiningOp<arith::ExtUIOp>();
  auto cast =
      widened ? widened.getIn().getDefiningOp<arith::BitcastOp>() : nullptr;
  auto rounded = cast ? cast.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return rounded && rounded.getFastmath() == arith::FastMathFlags::afn &&
                 getElementTypeOrSelf(rounded.getIn()).isF32() &&
                 getElementTypeOrSelf(rounded.getType()).isBF16()
             ? rounded.getIn()
             : nullptr;
}

static LogicalResult roundByInstruction(arith::OrIOp pair,
                                        PatternRewriter &rewriter) {
  constexpr int64_t kLanes = 16;
  auto type = dyn_cast<VectorType>(pair.getType());
  auto shift = pair.getRhs().getDefiningOp<arith::ShLIOp>();
  APInt distance;
  if (!type || !type.getElementType().isInteger(32) ||
      type.getNumElements() % kLanes != 0 || !shift ||
      !matchPattern(shift.getRhs(), m_ConstantInt(&distance)) || distance != 16)
    return failure();
  Value low = getRoundedPart(pair.getLhs()),
        high = getRoundedPart(shift.getLhs());
  if (!low || !high)
    return failure();

  ImplicitLocOpBuilder b(pair.getLoc(), rewriter);
  auto flat = VectorType::get(type.getNumElements(), b.getI32Type());
  auto interleaved =
      llvm::map_to_vector(llvm::seq(2 * kLanes), [](int64_t part) {
        return part / 2 + part % 2 * kLanes;
      });
  Value result = ub::PoisonOp::create(b, flat);
  for (int64_t start = 0; start < flat.getNumElements(); start += kLanes) {
    auto slice = [&](Value parts) -> Value {
      return vector::ExtractStridedSliceOp::create(
          b,
          b.createOrFold<vector::ShapeCastOp>(flat.clone(b.getF32Type()),
                                              parts),
          ArrayRef(start), ArrayRef(kLanes), ArrayRef<int64_t>{1});
    };
    Value parts = LLVM::CallIntrinsicOp::create(
                      b, VectorType::get(2 * kLanes, b.getBF16Type()),
                      b.getStringAttr("llvm.x86.avx512bf16.cvtne2ps2bf16.512"),
                      ValueRange{slice(high), slice(low)})
                      .getResult(0);
    Value pairs = vector::BitCastOp::create(
        b, VectorType::get(kLanes, b.getI32Type()),
        vector::ShuffleOp::create(b, parts, parts, interleaved));
    result = vector::InsertStridedSliceOp::create(
        b, pairs, result, ArrayRef(start), ArrayRef<int64_t>{1});
  }
  rewriter.replaceOp(pair, b.createOrFold<vector::ShapeCastOp>(type, result));
  return success();
}

void fuse::populateBFloat16RoundingPatterns(RewritePatternSet &patterns) {
  patterns.add(roundByInstruction);
}
