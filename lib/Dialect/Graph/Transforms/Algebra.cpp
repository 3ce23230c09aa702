// Constants, casts, products and polynomials.

#include "Algebra.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fgraph;

/// No rule needs more, and the work can double with each level.
static constexpr unsigned kMaxDepth = 7;
static constexpr unsigned kMaxTerms = 4;

std::optional<double> fgraph::getScalar(Value value) {
  APFloat scalar(0.0);
  if (!matchPattern(value, m_ConstantFloat(&scalar)))
    return std::nullopt;
  return FloatAttr::getValueAsDouble(scalar);
}

/// A constant that can be taken out of an expression without changing its
/// sizes, and whose arithmetic can be reordered.
static std::optional<double> getCoefficient(Value value) {
  std::optional<double> scalar = getScalar(value);
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!scalar || !std::isnormal(*scalar) ||
      (type && type.getNumElements() != 1))
    return std::nullopt;
  return scalar;
}

static Value createSplat(OpBuilder &builder, Location loc, double scalar,
                         Type type) {
  TypedAttr value = FloatAttr::get(getElementTypeOrSelf(type), scalar);
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    value = DenseElementsAttr::get(tensor, ArrayRef<Attribute>(value));
  return ConstantOp::create(builder, loc, value);
}

Value fgraph::createScalar(OpBuilder &builder, Location loc, double scalar,
                           Value like) {
  auto tensor = dyn_cast<RankedTensorType>(like.getType());
  return createSplat(builder, loc, scalar,
                     tensor ? tensor.clone(ArrayRef<int64_t>())
                            : like.getType());
}

bool fgraph::isNegated(Value value) {
  auto product = value.getDefiningOp<MulOp>();
  return value.getDefiningOp<NegOp>() ||
         (product && getScalar(product.getRhs()).value_or(0) < 0);
}

Value fgraph::negate(OpBuilder &builder, Location loc, Value value) {
  Operation *op = value.getDefiningOp();
  if (isa<NegOp>(op))
    return op->getOperand(0);
  return MulOp::create(builder, loc, op->getOperand(0),
                       builder.createOrFold<NegOp>(loc, op->getOperand(1)));
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

Value fgraph::castTo(OpBuilder &builder, Location loc, Value value,
                     Type elementType) {
  if (getElementTypeOrSelf(value) == elementType)
    return value;
  return CastOp::create(builder, loc, value, elementType);
}

Value fgraph::fitTo(OpBuilder &builder, Location loc, Value value, Type type) {
  value = castTo(builder, loc, value, getElementTypeOrSelf(type));
  if (value.getType() == type)
    return value;
  auto tensor = cast<RankedTensorType>(type);
  Type ones = tensor.clone(SmallVector<int64_t>(tensor.getRank(), 1));
  return MulOp::create(builder, loc, value, createSplat(builder, loc, 1, ones));
}

/// The input, if `value` is a cast between floating-point types.
static Value getCastInput(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  if (!cast || !isa<FloatType>(getElementTypeOrSelf(value)) ||
      !isa<FloatType>(getElementTypeOrSelf(cast.getInput())))
    return {};
  return cast.getInput();
}

Value fgraph::stripCasts(Value value) {
  while (Value input = getCastInput(value))
    value = input;
  return value;
}

bool fgraph::isCopyOf(Value value, Value source) {
  // A cast that loses nothing leaves the same source.
  while (Value input = getCastInput(source)) {
    Type type = getElementTypeOrSelf(source);
    if (getWiderType(type, getElementTypeOrSelf(input)) != type)
      break;
    source = input;
  }
  while (value && value != source)
    value = getCastInput(value);
  return value == source;
}

Type fgraph::getWiderType(Type a, Type b) {
  if (a != b && a.getIntOrFloatBitWidth() == b.getIntOrFloatBitWidth())
    return Float32Type::get(a.getContext());
  return a.getIntOrFloatBitWidth() > b.getIntOrFloatBitWidth() ? a : b;
}

//===----------------------------------------------------------------------===//
// Product
//===----------------------------------------------------------------------===//

static void collectFactors(Value value, unsigned depth, Product &product) {
  Operation *op = value.getDefiningOp();
  if (std::optional<double> scalar = getCoefficient(value)) {
    product.coefficient *= *scalar;
  } else if (!isa_and_present<MulOp, DivOp, NegOp>(op) || depth > kMaxDepth ||
             (depth > 0 && !value.hasOneUse())) {
    product.factors.push_back(value);
  } else {
    collectFactors(op->getOperand(0), depth + 1, product);
    Value last = op->getOperands().back();
    if (isa<NegOp>(op))
      product.coefficient = -product.coefficient;
    else if (isa<MulOp>(op))
      collectFactors(last, depth + 1, product);
    else if (std::optional<double> divisor = getCoefficient(last))
      product.coefficient /= *divisor;
    else
      product.divisors.push_back(last);
  }
}

Product Product::of(Value root) {
  Product product;
  Type type = getElementTypeOrSelf(root);
  if (isa<FloatType>(type)) {
    collectFactors(root, 0, product);
    if (FloatAttr::get(type, product.coefficient).getValue().isNormal())
      return product;
  }
  return {1, {root}, {}};
}

bool Product::takeFactor(Value source) {
  auto *found = llvm::find_if(
      factors, [&](Value factor) { return isCopyOf(factor, source); });
  if (found == factors.end())
    return false;
  factors.erase(found);
  return true;
}

Value Product::multiply(OpBuilder &builder, Location loc, Value first) const {
  for (Value factor : factors)
    first = MulOp::create(builder, loc, first, factor);
  for (Value divisor : divisors)
    first = DivOp::create(builder, loc, first, divisor);
  if (coefficient == 1)
    return first;
  return MulOp::create(builder, loc, first,
                       createScalar(builder, loc, coefficient, first));
}

//===----------------------------------------------------------------------===//
// Polynomial
//===----------------------------------------------------------------------===//

Polynomial::Polynomial(double coefficient, Powers powers) {
  if (coefficient != 0)
    terms[powers] = coefficient;
}

double Polynomial::getCoefficient(Powers powers) const {
  auto term = terms.find(powers);
  return term == terms.end() ? 0 : term->second;
}

// Terms that cancel are kept: x - x is not 0 for an infinite x.
Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  sum.tolerance = std::max(tolerance, other.tolerance);
  for (auto [powers, coefficient] : other.terms)
    sum.terms[powers] += coefficient;
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  product.tolerance = std::max(tolerance, other.tolerance);
  for (auto [a, left] : terms)
    for (auto [b, right] : other.terms)
      product.terms[{a.first + b.first, a.second + b.second}] += left * right;
  return product;
}

bool Polynomial::canExpand(Operation *op) {
  return isa_and_present<AddOp, SubOp, MulOp, DivOp, NegOp, SquareOp, FmaOp>(
      op);
}

static double getTolerance(Type elementType) {
  // Models write constants such as 1.41421 and 0.7978845608.
  if (elementType.isF64())
    return 1e-11;
  if (elementType.isF32())
    return 5e-6;
  return elementType.isF16() ? 0x1p-10 : 0x1p-7;
}

static std::optional<Polynomial> expand(Value value, Value x, Value y,
                                        unsigned depth) {
  if (isCopyOf(value, x))
    return Polynomial(1, {1, 0});
  if (y && isCopyOf(value, y))
    return Polynomial(1, {0, 1});
  if (std::optional<double> scalar = getCoefficient(value)) {
    Polynomial constant(*scalar);
    constant.tolerance = getTolerance(getElementTypeOrSelf(value));
    return constant;
  }

  Operation *op = stripCasts(value).getDefiningOp();
  if (depth > kMaxDepth || !Polynomial::canExpand(op))
    return std::nullopt;
  SmallVector<Polynomial, 3> in;
  for (Value operand : op->getOperands()) {
    std::optional<Polynomial> expanded = expand(operand, x, y, depth + 1);
    if (!expanded || expanded->getTerms().size() > kMaxTerms)
      return std::nullopt;
    in.push_back(*expanded);
  }

  if (isa<AddOp>(op))
    return in[0] + in[1];
  if (isa<SubOp>(op))
    return in[0] + Polynomial(-1) * in[1];
  if (isa<NegOp>(op))
    return Polynomial(-1) * in[0];
  if (isa<FmaOp>(op))
    return in[0] * in[1] + in[2];
  if (isa<MulOp, SquareOp>(op))
    return in.front() * in.back();
  std::optional<double> divisor = getCoefficient(op->getOperand(1));
  if (!divisor)
    return std::nullopt;
  Polynomial inverse(1 / *divisor);
  inverse.tolerance = in[1].tolerance;
  return in[0] * inverse;
}

std::optional<Polynomial> Polynomial::of(Value value, Value x, Value y) {
  return expand(value, x, y, 0);
}
