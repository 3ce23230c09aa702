// Moves scales and zero points from the factors of a dense layer to its result.
// That reassociates sums, and depends on what broadcasts along which axis.

#include "Quantization.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "QuantizedAttention.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fgraph;

/// A byte less a zero point, of either signedness, is at most 255 + 128. This
/// many products of two such cannot overflow an i32.
constexpr int64_t kMaxExactDepth = INT32_MAX / (383 * 383);

static RankedTensorType typeOf(Value value) {
  return cast<RankedTensorType>(value.getType());
}

static bool holdsBytes(Value value) {
  return getElementTypeOrSelf(value).isInteger(8);
}

static bool isWidenedByte(Value value) {
  auto widening = value.getDefiningOp<CastOp>();
  return widening && holdsBytes(widening.getInput()) &&
         getElementTypeOrSelf(value).isSignlessInteger(32);
}

/// `value`, if it is `bytes - zero` in i32 and has the shape of `bytes`.
static SubOp matchCentred(Value value) {
  auto sub = value.getDefiningOp<SubOp>();
  return sub && isWidenedByte(sub.getLhs()) &&
                 sub.getType() == sub.getLhs().getType()
             ? sub
             : nullptr;
}

static bool isInByteRange(Value zero) {
  DenseIntElementsAttr elements;
  return isWidenedByte(zero) ||
         (matchPattern(zero, m_Constant(&elements)) &&
          llvm::all_of(elements, [](const APInt &element) {
            return element.sge(INT8_MIN) && element.sle(UINT8_MAX);
          }));
}

/// Also reads constants that are too large to fold: symmetric quantizers store
/// a zero for each channel.
static bool isAllZero(Value integers) {
  while (isa_and_present<CastOp, ReshapeOp, SliceOp>(integers.getDefiningOp()))
    integers = integers.getDefiningOp()->getOperand(0);
  auto constant = integers.getDefiningOp<ConstantOp>();
  if (!constant)
    return false;
  // Whoever loads the weights reports a file that cannot be read.
  ScopedDiagnosticHandler silence(constant.getContext(), [](Diagnostic &) {});
  auto data = ConstantData::load(constant.getValue(), constant.getLoc());
  return succeeded(data) &&
         llvm::all_of(data->bytes(), [](char byte) { return byte == 0; });
}

namespace {
/// One operand of a dense layer.
struct Factor {
  Factor(DenseOp dense, bool isWeights)
      : value(dense->getOperand(isWeights)), isWeights(isWeights),
        depthFromEnd(isWeights && !dense.getTransposed() ? 2 : 1) {}

  /// Whether a scale or zero point is the same for all terms of each sum.
  bool isUniformInSums(Value parameter) const {
    RankedTensorType type = typeOf(parameter);
    return (!isWeights || type.hasStaticShape()) &&
           (type.getRank() < depthFromEnd ||
            type.getDimSize(type.getRank() - depthFromEnd) == 1);
  }

  /// Such a parameter, shaped to broadcast against the layer's result.
  Value moveToResult(ImplicitLocOpBuilder &b, Value parameter) const {
    if (!isWeights || typeOf(parameter).getRank() < 2)
      return parameter;
    OpFoldResult count = b.getIndexAttr(typeOf(parameter).getNumElements());
    return ReshapeOp::create(b, parameter, ArrayRef(count));
  }

  /// Its sums over the depth, shaped likewise.
  Value sum(ImplicitLocOpBuilder &b) const {
    int64_t axis = typeOf(value).getRank() - depthFromEnd;
    return SumOp::create(b, value, ArrayRef(axis), /*keepDims=*/!isWeights);
  }

  Value value;
  bool isWeights;
  int64_t depthFromEnd;
};

/// `cast(integers) * scale` in f32. A scale of 1 is null.
struct Dequantized {
  static std::optional<Dequantized> match(Value value) {
    auto product = value.getDefiningOp<MulOp>();
    if (!product)
      return match(value, value, nullptr);
    auto found = match(value, product.getLhs(), product.getRhs());
    return found ? found : match(value, product.getRhs(), product.getLhs());
  }

  static std::optional<Dequantized> match(Value whole, Value steps,
                                          Value scale) {
    auto conversion = steps.getDefiningOp<CastOp>();
    if (!conversion || steps.getType() != whole.getType() ||
        !getElementTypeOrSelf(steps).isF32())
      return std::nullopt;
    Value integers = conversion.getInput();
    SubOp centred = matchCentred(integers);
    if (!holdsBytes(integers) && !isWidenedByte(integers) &&
        !(centred && isInByteRange(centred.getRhs())))
      return std::nullopt;
    return Dequantized{integers, scale};
  }

  Value integers, scale;
};
} // namespace

static bool isDequantized(Value value) {
  return Dequantized::match(value).has_value();
}

static Verdict checkScalesMove(DenseOp dense) {
  for (Factor factor : {Factor(dense, false), Factor(dense, true)}) {
    std::optional<Dequantized> parts = Dequantized::match(factor.value);
    if (parts && parts->scale && !factor.isUniformInSums(parts->scale))
      return Objection{factor.value.getDefiningOp(),
                       factor.isWeights &&
                               !typeOf(parts->scale).hasStaticShape()
                           ? "the scale of the weights has a dynamic shape"
                           : "the scale varies along the axis that is summed"};
  }
  int64_t depth = dense.getInput().getType().getShape().back();
  if (ShapedType::isDynamic(depth))
    return Objection{dense, "sums of a dynamic length could overflow 32 bits"};
  if (depth > kMaxExactDepth)
    return Objection{dense, "sums this long could overflow 32 bits"};
  return std::nullopt;
}

namespace {
/// dense(cast(a) * s, cast(w) * t) = cast(dense(a, w)) * (s * t)
struct ScaleAfterProduct : OpRewritePattern<DenseOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(DenseOp dense,
                                PatternRewriter &rewriter) const override {
    auto input = Dequantized::match(dense.getInput());
    auto weights = Dequantized::match(dense.getWeights());
    if (!input || !weights || checkScalesMove(dense))
      return failure();
    ImplicitLocOpBuilder b(dense.getLoc(), rewriter);
    Value lhs = b.createOrFold<CastOp>(input->integers, b.getI32Type());
    Value rhs = b.createOrFold<CastOp>(weights->integers, b.getI32Type());
    Value result = CastOp::create(
        b, DenseOp::create(b, lhs, rhs, dense.getTransposed()), b.getF32Type());
    Value scale = input->scale;
    if (weights->scale) {
      Value own = Factor(dense, true).moveToResult(b, weights->scale);
      scale = scale ? MulOp::create(b, scale, own) : own;
    }
    rewriter.replaceOp(dense, scale ? MulOp::create(b, result, scale) : result);
    return success();
  }
};

/// dense(a - z, w) = dense(a, w) - z * sum(w), and likewise for the weights.
/// Integers wrap, so this holds even where they overflow.
struct ZeroPointAfterProduct : OpRewritePattern<DenseOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(DenseOp dense,
                                PatternRewriter &rewriter) const override {
    for (bool isWeights : {false, true}) {
      Factor factor(dense, isWeights), other(dense, !isWeights);
      SubOp centred = matchCentred(factor.value);
      if (!centred ||
          !(isWidenedByte(other.value) || matchCentred(other.value)))
        continue;
      Value zero = centred.getRhs();
      bool vanishes = isAllZero(zero);
      if (!vanishes && !factor.isUniformInSums(zero))
        continue;

      ImplicitLocOpBuilder b(dense.getLoc(), rewriter);
      SmallVector<Value> operands = dense->getOperands();
      operands[isWeights] = centred.getLhs();
      // The term comes first, so that it exists when the product needs it.
      Value term;
      if (!vanishes) {
        Value sums = other.sum(b);
        term = MulOp::create(b, sums, factor.moveToResult(b, zero));
      }
      Value product =
          DenseOp::create(b, operands[0], operands[1], dense.getTransposed());
      rewriter.replaceOp(dense,
                         term ? SubOp::create(b, product, term) : product);
      return success();
    }
    return failure();
  }
};
} // namespace

void fgraph::keepTableInBytes(DenseOp dense) {
  // The shortest block that a layer reads, and the longest that it sums at
  // once.
  constexpr int64_t kShortestBlock = 16, kLongestBlock = 256;
  std::optional<Dequantized> parts = Dequantized::match(dense.getWeights());
  APFloat scale(1.0F);
  if (!parts || !typeOf(parts->integers).hasStaticShape() ||
      typeOf(parts->integers).getRank() != 2 ||
      (parts->scale && !matchPattern(parts->scale, m_ConstantFloat(&scale))))
    return;
  Value table = parts->integers;
  APInt zero(32, 0);
  if (SubOp centred = matchCentred(table)) {
    if (!matchPattern(centred.getRhs(), m_ConstantInt(&zero)))
      return;
    table = centred.getLhs();
  }
  if (isWidenedByte(table))
    table = table.getDefiningOp<CastOp>().getInput();
  bool hasRowsLast = !dense.getTransposed();
  if (auto transpose = table.getDefiningOp<TransposeOp>()) {
    hasRowsLast ^= transpose.getPermutation().front() == 1;
    table = transpose.getInput();
  }
  if (hasRowsLast || !table.getDefiningOp<ConstantOp>() ||
      typeOf(table).getNumElements() == 0 ||
      llvm::none_of(table.getUsers(), llvm::IsaPred<GatherOp>))
    return;

  int64_t rows = typeOf(table).getDimSize(0),
          depth = typeOf(table).getDimSize(1);
  int64_t block = std::max(std::gcd(depth, kLongestBlock), kShortestBlock);
  ImplicitLocOpBuilder b(dense.getWeights().getLoc(), dense);
  auto forEachBlock = [&](float number) -> Value {
    auto type = RankedTensorType::get(
        {rows, llvm::divideCeilSigned(depth, block)}, b.getF32Type());
    return ConstantOp::create(b, DenseElementsAttr::get(type, number));
  };
  Value scales = forEachBlock(scale.convertToFloat());
  Value zeros = forEachBlock(static_cast<float>(zero.getSExtValue()));
  dense.getWeightsMutable().set(
      DequantizeBlocksOp::create(b, table, scales, zeros, /*bits=*/8, block,
                                 /*axis=*/1, depth, /*allowsInt8=*/false));
  dense.setTransposed(true);
}

void fgraph::populateQuantization(RewritePatternSet &patterns) {
  patterns.add<ScaleAfterProduct, ZeroPointAfterProduct>(patterns.getContext());
  populateQuantizedAttention(patterns);
}

Verdict fgraph::explainQuantization(Operation *op) {
  auto dense = dyn_cast<DenseOp>(op);
  if (!dense || !llvm::all_of(dense->getOperands(), isDequantized))
    return std::nullopt;
  return checkScalesMove(dense);
}
