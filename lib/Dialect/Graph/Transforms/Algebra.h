// Reads floating-point expressions as mathematics, whatever their association.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ALGEBRA_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ALGEBRA_H

#include "Fuse/Dialect/Graph/IR/GraphOps.h"

#include <map>
#include <optional>

namespace mlir::fgraph {

/// The value of a floating-point constant whose elements are all the same.
std::optional<double> getScalar(Value value);

/// A constant that broadcasts to `like`, with its element type.
Value createScalar(OpBuilder &builder, Location loc, double scalar, Value like);

/// Whether `value` is a negation, or a product with a negative coefficient.
bool isNegated(Value value);
/// Takes the sign off such a value.
Value negate(OpBuilder &builder, Location loc, Value value);

/// `value`, cast to `elementType` unless it has it.
Value castTo(OpBuilder &builder, Location loc, Value value, Type elementType);

/// `value`, with the element type of `type` and the leading axes of size 1 that
/// it lost along with a coefficient.
Value fitTo(OpBuilder &builder, Location loc, Value value, Type type);

/// What `value` was before any casts between floating-point types.
Value stripCasts(Value value);

/// The op that computes `value`, apart from casts.
template <typename OpTy>
OpTy getSourceOp(Value value) {
  return stripCasts(value).getDefiningOp<OpTy>();
}

/// Whether `value` is `source`, or a rounded copy of it.
bool isCopyOf(Value value, Value source);

/// A floating-point type that holds all values of both.
Type getWiderType(Type a, Type b);

/// `coefficient * factors... / divisors...`
struct Product {
  /// Looks into the products and quotients that nothing else uses.
  static Product of(Value root);

  /// Removes a factor that is a copy of `source`, if there is one.
  bool takeFactor(Value source);

  /// `first` times this product.
  Value multiply(OpBuilder &builder, Location loc, Value first) const;

  double coefficient = 1;
  SmallVector<Value> factors, divisors;
};

/// A polynomial in two values, `x` and `y`.
class Polynomial {
public:
  using Powers = std::pair<unsigned, unsigned>;

  explicit Polynomial(double coefficient = 0, Powers powers = {});

  /// Whether `of` looks into `op`.
  static bool canExpand(Operation *op);
  /// Multiplies `value` out, if it depends on nothing else. `y` may be null.
  static std::optional<Polynomial> of(Value value, Value x, Value y = {});

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;

  double getCoefficient(Powers powers) const;
  const std::map<Powers, double> &getTerms() const { return terms; }

  /// How far, relatively, a coefficient may lie from the one that was meant.
  double tolerance = 0;

private:
  std::map<Powers, double> terms;
};

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_ALGEBRA_H
