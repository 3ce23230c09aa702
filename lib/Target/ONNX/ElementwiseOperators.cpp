// Operators that compute each element from the matching elements of the inputs.

#include "Node.h"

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

static Results importGelu(Node &node, OnnxBuilder &b) {
  StringRef form = node.stringAttr("approximate", "none");
  if (form != "none" && form != "tanh")
    return b.fail("the approximation '{0}' is unknown", form);
  Tensor input = node.input(0);
  return b.create<GeluOp>(input, form == "tanh");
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

ArrayRef<Operator> getElementwiseOperators() {
  static constexpr Operator operators[] = {
      {"Abs", 6, unary<AbsOp>},
      {"Add", 7, binary<AddOp>},
      {"And", 7, logical<binary<AndOp>>},
      {"Cast", 6, importCast},
      {"CastLike", 15, importCastLike},
      {"Ceil", 6, unary<CeilOp>},
      {"Clip", 6, importClip},
      {"Cos", 7, unary<CosOp>},
      {"Div", 7, binary<DivOp>},
      {"Dropout", 7, importDropout},
      {"Equal", 7, comparison<Predicate::eq>},
      {"Erf", 9, importErf},
      {"Exp", 6, unary<ExpOp>},
      {"Floor", 6, unary<FloorOp>},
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
      {"Max", 6, variadic<MaxOp>},
      {"Min", 6, variadic<MinOp>},
      {"Mod", 10, importMod},
      {"Mul", 7, binary<MulOp>},
      {"Neg", 6, unary<NegOp>},
      {"Not", 1, logical<unary<NotOp>>},
      {"Or", 7, logical<binary<OrOp>>},
      {"Pow", 7, importPow},
      {"Reciprocal", 6, unary<ReciprocalOp>},
      {"Relu", 6, unary<ReluOp>},
      {"Round", 11, unary<RoundOp>},
      {"Sigmoid", 6, unary<SigmoidOp>},
      {"Sign", 9, unary<SignOp>},
      {"Sin", 7, unary<SinOp>},
      {"Softplus", 1, unary<SoftplusOp>},
      {"Sqrt", 6, unary<SqrtOp>},
      {"Sub", 7, binary<SubOp>},
      {"Sum", 6, variadic<AddOp>},
      {"Swish", 24, activation<swish>},
      {"Tanh", 6, unary<TanhOp>},
      {"Where", 9, importWhere},
      {"Xor", 7, logical<binary<XorOp>>},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
