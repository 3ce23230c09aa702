// Proves comparisons of sizes, by their bounds and by taking atoms apart.

#include "Fuse/Analysis/Sizes/SizeTable.h"

#include "llvm/ADT/APInt.h"

namespace mlir::fuse {

using Bounds = SizeTable::Bounds;

/// How many atoms one proof may take apart. Each can double its cost.
constexpr unsigned kProofDepth = 4;

static int64_t addBounds(int64_t lhs, int64_t rhs, int64_t none) {
  if (lhs == none || rhs == none)
    return none;
  return APInt(64, lhs).sadd_sat(APInt(64, rhs)).getSExtValue();
}

static Bounds operator+(Bounds lhs, Bounds rhs) {
  return {addBounds(lhs.lower, rhs.lower, INT64_MIN),
          addBounds(lhs.upper, rhs.upper, INT64_MAX)};
}

static Bounds operator*(Bounds lhs, Bounds rhs) {
  auto times = [](int64_t a, int64_t b) {
    int64_t result = APInt(64, a).smul_sat(APInt(64, b)).getSExtValue();
    return result == -INT64_MAX ? INT64_MIN : result;
  };
  auto [lower, upper] =
      std::minmax({times(lhs.lower, rhs.lower), times(lhs.lower, rhs.upper),
                   times(lhs.upper, rhs.lower), times(lhs.upper, rhs.upper)});
  return {lower, upper};
}

static Bounds exactly(int64_t value) { return {value, value}; }

SizeTable::Decomposed SizeTable::decompose(const Size &size) {
  Size varying = size - size.getOffset();
  int64_t scale = varying.getCommonFactor().coefficient;
  return {scale, varying.divideExactly(scale).value_or(Size::invalid()),
          size.getOffset()};
}

Bounds SizeTable::getBounds(const Size &size) const {
  if (!size.isValid())
    return {};
  Bounds sum = exactly(0);
  for (const auto &[monomial, coefficient] : size.getTerms()) {
    Bounds term = exactly(coefficient);
    for (unsigned atom : monomial)
      term = term * atoms[atom].bounds;
    sum = sum + term;
  }
  if (lowerBounds.empty() || size.getConstant())
    return sum;

  auto [scale, primitive, offset] = decompose(size);
  Bounds known;
  if (auto fact = lowerBounds.find(primitive); fact != lowerBounds.end())
    known.lower = fact->second;
  if (auto fact = lowerBounds.find(primitive * -1); fact != lowerBounds.end())
    known.upper = -fact->second;
  known = known * exactly(scale) + exactly(offset);
  return {std::max(sum.lower, known.lower), std::min(sum.upper, known.upper)};
}

Bounds SizeTable::getBounds(Kind kind, const Size &lhs, const Size &rhs) const {
  Bounds a = getBounds(lhs), b = getBounds(rhs);
  if (kind == Kind::Sum)
    return a;
  if (kind == Kind::Min)
    return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
  if (kind == Kind::Max)
    return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
  // A divisor is at least 1, and the quotient is furthest from 0 at the least.
  int64_t least = std::max<int64_t>(b.lower, 1);
  int64_t most = std::max(b.upper, least);
  if (a.lower != INT64_MIN)
    a.lower /= a.lower < 0 ? least : most;
  if (a.upper != INT64_MAX)
    a.upper /= a.upper > 0 ? least : most;
  return a;
}

bool SizeTable::isNonNegative(const Size &size, unsigned depth) {
  Bounds bounds = getBounds(size);
  if (bounds.lower >= 0 || bounds.upper < 0 || depth == 0 || !size.isValid())
    return bounds.lower >= 0;
  auto holds = [&](const Size &part) { return isNonNegative(part, depth - 1); };

  if (Size common(this, size.getCommonFactor());
      common.getDegree() > 0 && size.getTerms().size() > 1 && holds(common))
    return holds(size.divideExactly(common).value_or(Size::invalid()));

  // Later atoms are made of earlier ones, so those may then cancel.
  auto terms = llvm::reverse(size.getTerms());
  auto latest = llvm::find_if(terms, [&](const Size::Term &term) {
    return term.atoms.size() == 1 && !atoms[term.atoms.front()].value;
  });
  if (latest == terms.end())
    return false;
  const Atom &atom = atoms[latest->atoms.front()];
  int64_t factor = latest->coefficient;
  Size rest = size - Size(this, *latest);
  if (atom.kind == Kind::Sum)
    return holds(rest + atom.lhs * factor);
  if (atom.kind != Kind::Quotient) {
    Size first = rest + atom.lhs * factor, second = rest + atom.rhs * factor;
    return (atom.kind == Kind::Min) == (factor > 0)
               ? holds(first) && holds(second)
               : holds(first) || holds(second);
  }
  if (!holds(atom.lhs))
    return false;
  if (!atom.rhs.getConstant())
    return holds(factor > 0 ? rest : rest + atom.lhs * factor);
  // For q = a / d, d * q lies in [a - d + 1, a]. And an integer x is at least 0
  // if d * x + d - 1 is.
  Size slack = atom.rhs - 1;
  return holds(rest * atom.rhs + slack +
               (factor > 0 ? atom.lhs - slack : atom.lhs) * factor);
}

bool SizeTable::isAtMost(const Size &lhs, const Size &rhs) {
  if (!lhs.isValid() || !rhs.isValid())
    return false;
  Size first = simplify(lhs), second = simplify(rhs);
  // The difference of two constants may overflow.
  return getBounds(first).upper <= getBounds(second).lower ||
         isNonNegative(second - first, kProofDepth);
}

bool SizeTable::isNonZero(const Size &size) {
  auto [scale, primitive, offset] = decompose(size);
  return primitive.isValid() &&
         (offset % scale != 0 || nonZero.count(size) ||
          nonZero.count(size * -1) || isAtMost(1, size) || isAtMost(size, -1));
}

bool SizeTable::isCertain(const Comparison &comparison) {
  Size lhs = simplify(comparison.lhs), rhs = simplify(comparison.rhs);
  if (comparison.relation == Comparison::AtMost)
    return isAtMost(lhs, rhs);
  if (comparison.relation == Comparison::Equal)
    return lhs == rhs || (isAtMost(lhs, rhs) && isAtMost(rhs, lhs));
  if (lhs.getConstant() && rhs.getConstant())
    return lhs != rhs;
  return isNonZero(lhs - rhs);
}

} // namespace mlir::fuse
