// Symbolic integers: the sizes of tensors, and what models compute from them.

#ifndef FUSE_ANALYSIS_SIZES_SIZE_H
#define FUSE_ANALYSIS_SIZES_SIZE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace mlir::fuse {

class SizeTable;

/// A polynomial with integer coefficients, whose variables are the atoms of a
/// `SizeTable`. The form is canonical, so equal polynomials compare equal. A
/// sum that grows long becomes an atom, which bounds the cost of every step.
///
/// A size is invalid if it is unknown or overflows, and so is all that is
/// computed from it.
class Size {
public:
  /// The sorted indices of the atoms in a product.
  using Monomial = SmallVector<unsigned, 2>;
  struct Term {
    Monomial atoms;
    int64_t coefficient;
  };

  Size(int64_t constant = 0) : Size(nullptr, {{}, constant}) {}
  Size(SizeTable *table, Term term);
  static Size invalid();

  bool isValid() const { return valid; }
  /// Lower degrees come first. No coefficient is 0.
  ArrayRef<Term> getTerms() const { return terms; }
  size_t getDegree() const {
    return terms.empty() ? 0 : terms.back().atoms.size();
  }
  std::optional<int64_t> getConstant() const;
  /// The term without atoms.
  int64_t getOffset() const;
  /// The atom, if this is one atom and nothing else.
  std::optional<unsigned> getAtom() const;
  /// The largest term with a positive coefficient that divides every term.
  Term getCommonFactor() const;
  /// The quotient, if dividing the polynomials leaves no remainder.
  std::optional<Size> divideExactly(const Size &divisor) const;

  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &lhs, const Size &rhs) {
    return lhs + rhs * -1;
  }
  /// True only if they are equal for all values of the atoms.
  friend bool operator==(const Size &lhs, const Size &rhs);
  friend bool operator!=(const Size &lhs, const Size &rhs) {
    return !(lhs == rhs);
  }
  /// An order for containers, with lower degrees first. It says nothing of
  /// values.
  friend bool operator<(const Size &lhs, const Size &rhs);

private:
  void addTerm(const Term &term);
  Size asOneTerm() const;

  SmallVector<Term, 1> terms;
  /// Null for a constant.
  SizeTable *table = nullptr;
  bool valid = true;
};

using SymbolicShape = SmallVector<Size>;

Size product(ArrayRef<Size> sizes);

struct Comparison {
  enum Relation : uint8_t { Equal, NotEqual, AtMost };

  bool isValid() const { return lhs.isValid() && rhs.isValid(); }
  Comparison operator!() const;

  Size lhs;
  Relation relation;
  Size rhs;
};

inline Comparison equal(const Size &lhs, const Size &rhs) {
  return {lhs, Comparison::Equal, rhs};
}
inline Comparison notEqual(const Size &lhs, const Size &rhs) {
  return {lhs, Comparison::NotEqual, rhs};
}
inline Comparison atMost(const Size &lhs, const Size &rhs) {
  return {lhs, Comparison::AtMost, rhs};
}

/// Holds if any of its comparisons does. Messages describe the last one, so the
/// exceptions come first.
using Condition = ArrayRef<Comparison>;

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_SIZE_H
