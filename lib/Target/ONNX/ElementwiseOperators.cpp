// Operators that compute each element from the matching elements of the inputs.

#include "Node.h"

#include "llvm/Support/MathExtras.h"

namespace mlir::fuse::onnx_import {

using namespace fgraph;

template <typename OpTy>
static Results unary(Node &node, OnnxBuilder &b) {
  return b.create<OpTy>(node.input(0));
}

template <typename OpTy>
static Results binary(Node &node, OnnxBuilder &b) {
  return b.binary<OpTy>(node.input(0), node.input(1));
}

template <typename OpTy>
static Results variadic(Node &node, OnnxBuilder &b) {
  SmallVector<Tensor> inputs = node.allInputs();
  Tensor result = inputs.front();
  for (const Tensor &input : llvm::drop_begin(inputs))
    result = b.binary<OpTy>(result, input);
  return result;
}

/// The fgraph ops also take integers, bit by bit, which ONNX's do not.
template <Results (*Import)(Node &, OnnxBuilder &)>
static Results logical(Node &node, OnnxBuilder &b) {
  if (Type type = node.input(0).getElementType(); !type.isInteger(1))
    return b.fail("the input must be boolean, not {0}", type);
  return Import(node, b);
}

template <Results (*Import)(Node &, OnnxBuilder &)>
static Results bitwise(Node &node, OnnxBuilder &b) {
  if (node.input(0).getElementType().isInteger(1))
    return b.fail("the input must be an integer, not boolean");
  return Import(node, b);
}

static Results importBitShift(Node &node, OnnxBuilder &b) {
  StringRef direction = node.stringAttr("direction", "");
  if (direction != "LEFT" && direction != "RIGHT")
    return b.fail("the direction must be LEFT or RIGHT, not '{0}'", direction);
  return direction == "LEFT" ? binary<ShiftLeftOp>(node, b)
                             : binary<ShiftRightOp>(node, b);
}

static Results importMean(Node &node, OnnxBuilder &b) {
  SmallVector<Tensor> inputs = node.allInputs();
  Tensor sum = b.widen(inputs.front());
  for (const Tensor &input : llvm::drop_begin(inputs))
    sum = b.binary<AddOp>(sum, b.widen(input));
  return b.cast(b.binary<DivOp>(sum, static_cast<double>(inputs.size())),
                inputs.front().getElementType());
}

template <Predicate P>
static Results comparison(Node &node, OnnxBuilder &b) {
  return b.compare(P, node.input(0), node.input(1));
}

static Results importWhere(Node &node, OnnxBuilder &b) {
  return b.select(node.input(0), node.input(1), node.input(2));
}

static Results importCast(Node &node, OnnxBuilder &b) {
  // These only concern casts to 8-bit floats.
  node.ignoreAttrs({"saturate", "round_mode"});
  return b.cast(node.input(0), node.typeAttr("to"));
}

static Results importCastLike(Node &node, OnnxBuilder &b) {
  node.ignoreAttrs({"saturate", "round_mode"});
  return b.cast(node.input(0), node.input(1).getElementType());
}

static Results importIdentity(Node &node, OnnxBuilder &) {
  return node.input(0);
}

static Results importDropout(Node &node, OnnxBuilder &b) {
  node.ignoreAttrs({"ratio", "seed"});
  Tensor input = node.input(0);
  std::optional<Tensor> ratio = node.optionalInput(1);
  std::optional<Tensor> training = node.optionalInput(2);
  bool isOff = !training || b.getElements(*training) == SymbolicShape{0};
  if (!isOff && !(ratio && ratio->getFloatSplat() == 0.0))
    return node.failAsUnknown(
        {*training, ratio.value_or(*training)},
        "training mode is not supported, so it must be known to be off");
  Type maskType =
      node.getOpset() < 10 ? input.getElementType() : b.getTypes().getI1Type();
  return {input, b.broadcast(b.scalar(1, maskType), input.shape)};
}

/// Whether casting a constant exponent to `type` leaves it as it is.
static bool isExactIn(const Tensor &exponent, Type type, OnnxBuilder &b) {
  std::optional<double> value =
      b.cast(exponent, b.getTypes().getF64Type()).getFloatSplat();
  return value && isa<FloatType>(type) &&
         b.scalar(*value, type).getFloatSplat() == value;
}

static Results importPow(Node &node, OnnxBuilder &b) {
  Tensor base = node.input(0), exponent = node.input(1);
  Type type = base.getElementType(), common = type;
  if (exponent.getElementType() != type && !isExactIn(exponent, type, b))
    common = base.isFloat() || exponent.isFloat()
                 ? Type(b.getTypes().getF64Type())
                 : b.getTypes().getI64Type();
  return b.cast(b.binary<PowOp>(b.cast(base, common), b.cast(exponent, common)),
                type);
}

static Results importMod(Node &node, OnnxBuilder &b) {
  Tensor divisor = node.input(1);
  Type type = divisor.getElementType();
  Tensor rest = b.binary<RemOp>(node.input(0), divisor);
  if (node.flag("fmod") || type.isUnsignedInteger())
    return rest;
  // The result takes the divisor's sign, even if it is zero.
  Tensor isNegative = b.compare(Predicate::lt, divisor, 0);
  Tensor isOpposite = b.select(isNegative, b.compare(Predicate::gt, rest, 0),
                               b.compare(Predicate::lt, rest, 0));
  Tensor result = b.select(isOpposite, b.binary<AddOp>(rest, divisor), rest);
  if (!result.isFloat())
    return result;
  Tensor zero = b.select(isNegative, b.scalar(-0.0, type), b.scalar(0, type));
  return b.select(b.compare(Predicate::eq, rest, 0), zero, result);
}

static Results importClip(Node &node, OnnxBuilder &b) {
  Tensor result = node.input(0);
  auto getBound = [&](StringRef name, size_t index) -> std::optional<Tensor> {
    if (node.getOpset() >= 11)
      return node.optionalInput(index);
    if (!node.hasAttr(name) || !result.isFloat())
      return std::nullopt;
    return b.scalar(node.floatAttr(name, 0), result.getElementType());
  };
  if (std::optional<Tensor> lower = getBound("min", 1))
    result = b.binary<MaxOp>(result, *lower);
  if (std::optional<Tensor> upper = getBound("max", 2))
    result = b.binary<MinOp>(result, *upper);
  return result;
}

static Results importIsInf(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), isInf = b.create<IsInfOp>(input);
  if (!node.flag("detect_negative", true))
    isInf = b.binary<AndOp>(isInf, b.compare(Predicate::gt, input, 0));
  if (!node.flag("detect_positive", true))
    isInf = b.binary<AndOp>(isInf, b.compare(Predicate::lt, input, 0));
  return isInf;
}

static Results importErf(Node &node, OnnxBuilder &b) {
  // Early opsets allow integers.
  Tensor input = node.input(0);
  Tensor real =
      input.isFloat() ? input : b.cast(input, b.getTypes().getF64Type());
  return b.cast(b.create<ErfOp>(real), input.getElementType());
}

static Tensor gelu(Node &node, OnnxBuilder &b, const Tensor &x) {
  StringRef form = node.stringAttr("approximate", "none");
  if (form != "none" && form != "tanh")
    return b.fail("the approximation '{0}' is unknown", form);
  return b.create<GeluOp>(x, form == "tanh");
}

static Results importGelu(Node &node, OnnxBuilder &b) {
  return gelu(node, b, node.input(0));
}

static Results importPRelu(Node &node, OnnxBuilder &b) {
  Tensor x = node.input(0), slope = node.input(1);
  b.requireBroadcastsTo(slope.shape, x.shape);
  return b.select(b.compare(Predicate::lt, x, 0), b.binary<MulOp>(x, slope), x);
}

static Results importShrink(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  Tensor x = input.isFloat() ? b.widen(input)
                             : b.cast(input, b.getTypes().getF64Type());
  float bias = node.floatAttr("bias", 0), limit = node.floatAttr("lambd", 0.5F);
  Tensor above = b.select(b.compare(Predicate::gt, x, limit),
                          b.binary<SubOp>(x, bias), b.like(x, 0));
  return b.cast(b.select(b.compare(Predicate::lt, x, -limit),
                         b.binary<AddOp>(x, bias), above),
                input.getElementType());
}

/// Computes a formula of floats in at least f32, and rounds once.
template <Tensor (*Formula)(Node &, OnnxBuilder &, const Tensor &)>
static Results activation(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0);
  if (!input.isFloat())
    return b.fail("the input must be floating-point, not {0}",
                  input.getElementType());
  return b.cast(Formula(node, b, b.widen(input)), input.getElementType());
}

static Tensor clampedLine(OnnxBuilder &b, const Tensor &x, double slope,
                          double offset) {
  Tensor line = b.binary<AddOp>(b.binary<MulOp>(x, slope), offset);
  return b.binary<MaxOp>(b.binary<MinOp>(line, 1), 0);
}

static Tensor hardSigmoid(Node &node, OnnxBuilder &b, const Tensor &x) {
  return clampedLine(b, x, node.floatAttr("alpha", 0.2F),
                     node.floatAttr("beta", 0.5F));
}

static Tensor hardSwish(Node &, OnnxBuilder &b, const Tensor &x) {
  return b.binary<MulOp>(x, clampedLine(b, x, 1.0 / 6, 0.5));
}

static Tensor leakyRelu(Node &node, OnnxBuilder &b, const Tensor &x) {
  Tensor leak = b.binary<MulOp>(x, node.floatAttr("alpha", 0.01F));
  return b.select(b.compare(Predicate::lt, x, 0), leak, x);
}

static Tensor swish(Node &node, OnnxBuilder &b, const Tensor &x) {
  float alpha = node.floatAttr("alpha", 1);
  if (alpha == 1)
    return b.create<SiluOp>(x);
  return b.binary<MulOp>(x, b.create<SigmoidOp>(b.binary<MulOp>(x, alpha)));
}

static Tensor geGlu(Node &node, OnnxBuilder &b, const Tensor &x) {
  return b.binary<MulOp>(gelu(node, b, x), b.widen(node.input(1)));
}

static Tensor swiGlu(Node &node, OnnxBuilder &b, const Tensor &x) {
  return b.binary<MulOp>(swish(node, b, x), b.widen(node.input(1)));
}

/// `x`, or `alpha * expm1(exponent)` where that is negative.
static Tensor exponentialUnit(OnnxBuilder &b, const Tensor &x,
                              const Tensor &exponent, double alpha) {
  Tensor tail = b.binary<MulOp>(b.create<Expm1Op>(exponent), alpha);
  return b.select(b.compare(Predicate::lt, x, 0), tail, x);
}

static Tensor elu(Node &node, OnnxBuilder &b, const Tensor &x) {
  return exponentialUnit(b, x, x, node.floatAttr("alpha", 1));
}

static Tensor celu(Node &node, OnnxBuilder &b, const Tensor &x) {
  float alpha = node.floatAttr("alpha", 1);
  return exponentialUnit(b, x, b.binary<DivOp>(x, alpha), alpha);
}

static Tensor selu(Node &node, OnnxBuilder &b, const Tensor &x) {
  Tensor unit = exponentialUnit(b, x, x, node.floatAttr("alpha", 1.67326319F));
  return b.binary<MulOp>(unit, node.floatAttr("gamma", 1.05070102F));
}

static Tensor mish(Node &, OnnxBuilder &b, const Tensor &x) {
  return b.binary<MulOp>(x, b.create<TanhOp>(b.create<SoftplusOp>(x)));
}

static Tensor softsign(Node &, OnnxBuilder &b, const Tensor &x) {
  return b.binary<DivOp>(x, b.binary<AddOp>(b.create<AbsOp>(x), 1));
}

static Tensor thresholdedRelu(Node &node, OnnxBuilder &b, const Tensor &x) {
  return b.select(b.compare(Predicate::gt, x, node.floatAttr("alpha", 1)), x,
                  b.like(x, 0));
}

// The next formulas neither cancel near 0 and 1, nor overflow before their
// results do.

static Tensor oneMinus(OnnxBuilder &b, const Tensor &x) {
  return b.binary<SubOp>(b.like(x, 1), x);
}

static Tensor tangent(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor sine = b.create<SinOp>(x);
  return b.binary<DivOp>(sine, b.create<CosOp>(x));
}

/// atan(x / sqrt((1 - x) (1 + x)))
static Tensor arcSine(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor above = b.binary<AddOp>(x, 1);
  Tensor cosine = b.create<SqrtOp>(b.binary<MulOp>(oneMinus(b, x), above));
  return b.create<AtanOp>(b.binary<DivOp>(x, cosine));
}

/// 2 atan(sqrt((1 - x) / (1 + x)))
static Tensor arcCosine(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor above = b.binary<AddOp>(x, 1);
  Tensor slope = b.create<SqrtOp>(b.binary<DivOp>(oneMinus(b, x), above));
  return b.binary<MulOp>(b.create<AtanOp>(slope), 2);
}

template <Tensor (*OfMagnitude)(OnnxBuilder &, const Tensor &)>
static Tensor odd(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor magnitude = OfMagnitude(b, b.create<AbsOp>(x));
  return b.binary<MulOp>(magnitude, b.create<SignOp>(x));
}

/// (e - 1) (1 + 1/e) / 2 * (e + 1/e), where e = exp(x / 2)
static Tensor hyperbolicSine(OnnxBuilder &b, const Tensor &x) {
  Tensor growth = b.create<Expm1Op>(b.binary<MulOp>(x, 0.5));
  Tensor e = b.binary<AddOp>(growth, 1), inverse = b.create<ReciprocalOp>(e);
  Tensor half = b.binary<MulOp>(b.binary<AddOp>(inverse, 1), 0.5);
  Tensor sine = b.binary<MulOp>(growth, half);
  return b.binary<MulOp>(sine, b.binary<AddOp>(e, inverse));
}

/// h + 1 / (4 h), where h = exp(|x|) / 2
static Tensor hyperbolicCosine(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor root = b.create<ExpOp>(b.binary<MulOp>(b.create<AbsOp>(x), 0.5));
  Tensor half = b.binary<MulOp>(b.binary<MulOp>(root, 0.5), root);
  return b.binary<AddOp>(half, b.binary<DivOp>(b.like(x, 0.25), half));
}

/// log1p(x + rest), where `rest` is as good as x once that is large.
static Tensor logOfSum(OnnxBuilder &b, const Tensor &x, const Tensor &rest) {
  Tensor isLarge = b.compare(Predicate::gt, x, 0x1p60);
  Tensor log =
      b.create<Log1pOp>(b.select(isLarge, x, b.binary<AddOp>(x, rest)));
  return b.select(isLarge, b.binary<AddOp>(log, llvm::numbers::ln2), log);
}

/// log1p(x + x^2 / (1 + sqrt(1 + x^2)))
static Tensor areaSine(OnnxBuilder &b, const Tensor &x) {
  Tensor square = b.create<SquareOp>(x);
  Tensor root = b.create<SqrtOp>(b.binary<AddOp>(square, 1));
  return logOfSum(b, x, b.binary<DivOp>(square, b.binary<AddOp>(root, 1)));
}

/// log1p(x - 1 + sqrt(x - 1) sqrt(x + 1))
static Tensor areaCosine(Node &, OnnxBuilder &b, const Tensor &x) {
  Tensor below = b.binary<SubOp>(x, 1), root = b.create<SqrtOp>(below);
  return logOfSum(
      b, below, b.binary<MulOp>(root, b.create<SqrtOp>(b.binary<AddOp>(x, 1))));
}

/// log1p(x / (1 - x) * 2) / 2
static Tensor areaTangent(OnnxBuilder &b, const Tensor &x) {
  Tensor odds = b.binary<DivOp>(x, oneMinus(b, x));
  return b.binary<MulOp>(b.create<Log1pOp>(b.binary<MulOp>(odds, 2)), 0.5);
}

ArrayRef<Operator> getElementwiseOperators() {
  static constexpr Operator operators[] = {
      {"Abs", 6, unary<AbsOp>},
      {"Acos", 7, activation<arcCosine>},
      {"Acosh", 9, activation<areaCosine>},
      {"Add", 7, binary<AddOp>},
      {"And", 7, logical<binary<AndOp>>},
      {"Asin", 7, activation<arcSine>},
      {"Asinh", 9, activation<odd<areaSine>>},
      {"Atan", 7, unary<AtanOp>},
      {"Atanh", 9, activation<odd<areaTangent>>},
      {"BitShift", 11, importBitShift},
      {"BitwiseAnd", 18, bitwise<binary<AndOp>>},
      {"BitwiseNot", 18, bitwise<unary<NotOp>>},
      {"BitwiseOr", 18, bitwise<binary<OrOp>>},
      {"BitwiseXor", 18, bitwise<binary<XorOp>>},
      {"Cast", 6, importCast},
      {"CastLike", 15, importCastLike},
      {"Ceil", 6, unary<CeilOp>},
      {"Celu", 12, activation<celu>},
      {"Clip", 6, importClip},
      {"Cos", 7, unary<CosOp>},
      {"Cosh", 9, activation<hyperbolicCosine>},
      {"Div", 7, binary<DivOp>},
      {"Dropout", 7, importDropout},
      {"Elu", 6, activation<elu>},
      {"Equal", 7, comparison<Predicate::eq>},
      {"Erf", 9, importErf},
      {"Exp", 6, unary<ExpOp>},
      {"Expm1", 29, unary<Expm1Op>},
      {"Floor", 6, unary<FloorOp>},
      {"GeGLU", 29, activation<geGlu>},
      {"Gelu", 20, importGelu},
      {"Greater", 7, comparison<Predicate::gt>},
      {"GreaterOrEqual", 12, comparison<Predicate::ge>},
      {"HardSigmoid", 6, activation<hardSigmoid>},
      {"HardSwish", 14, activation<hardSwish>},
      {"Identity", 1, importIdentity},
      {"IsInf", 10, importIsInf},
      {"IsNaN", 9, unary<IsNanOp>},
      {"LeakyRelu", 6, activation<leakyRelu>},
      {"Less", 7, comparison<Predicate::lt>},
      {"LessOrEqual", 12, comparison<Predicate::le>},
      {"Log", 6, unary<LogOp>},
      {"Log1p", 29, unary<Log1pOp>},
      {"Max", 6, variadic<MaxOp>},
      {"Mean", 6, importMean},
      {"Min", 6, variadic<MinOp>},
      {"Mish", 18, activation<mish>},
      {"Mod", 10, importMod},
      {"Mul", 7, binary<MulOp>},
      {"Neg", 6, unary<NegOp>},
      {"Not", 1, logical<unary<NotOp>>},
      {"Or", 7, logical<binary<OrOp>>},
      {"PRelu", 7, importPRelu},
      {"Pow", 7, importPow},
      {"Reciprocal", 6, unary<ReciprocalOp>},
      {"Relu", 6, unary<ReluOp>},
      {"Round", 11, unary<RoundOp>},
      {"Selu", 6, activation<selu>},
      {"Shrink", 9, importShrink},
      {"Sigmoid", 6, unary<SigmoidOp>},
      {"Sign", 9, unary<SignOp>},
      {"Sin", 7, unary<SinOp>},
      {"Sinh", 9, activation<odd<hyperbolicSine>>},
      {"Softplus", 1, unary<SoftplusOp>},
      {"Softsign", 1, activation<softsign>},
      {"Sqrt", 6, unary<SqrtOp>},
      {"Sub", 7, binary<SubOp>},
      {"Sum", 6, variadic<AddOp>},
      {"SwiGLU", 28, activation<swiGlu>},
      {"Swish", 24, activation<swish>},
      {"Tan", 7, activation<tangent>},
      {"Tanh", 6, unary<TanhOp>},
      {"ThresholdedRelu", 10, activation<thresholdedRelu>},
      {"Where", 9, importWhere},
      {"Xor", 7, logical<binary<XorOp>>},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
