// Symbolic integers, for the arithmetic that models do on their inputs' shapes.

#ifndef FUSE_LIB_TARGET_ONNX_SIZE_H
#define FUSE_LIB_TARGET_ONNX_SIZE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>

namespace mlir::fuse::onnx_import {

/// A polynomial with integer coefficients, whose variables are the atoms of a
/// `SizeTable`. The form is canonical, so equal polynomials compare equal.
/// Arithmetic that overflows, or grows too long, gives an invalid size.
class Size {
public:
  /// The sorted indices of the atoms in a product.
  using Monomial = SmallVector<unsigned, 2>;
  /// Lower degrees come first. Multiplication preserves this order.
  struct ByDegree {
    bool operator()(const Monomial &lhs, const Monomial &rhs) const {
      return lhs.size() != rhs.size() ? lhs.size() < rhs.size() : lhs < rhs;
    }
  };
  using Terms = std::map<Monomial, int64_t, ByDegree>;

  Size(int64_t constant = 0) { addTerm({}, constant); }
  static Size ofAtom(unsigned atom);
  static Size invalid();

  bool isValid() const { return valid; }
  const Terms &getTerms() const { return terms; }
  std::optional<int64_t> getConstant() const;
  /// The atom, if this is one atom and nothing else.
  std::optional<unsigned> getAtom() const;
  /// The quotient, if dividing the polynomials leaves no remainder.
  std::optional<Size> divideExactly(const Size &divisor) const;

  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &lhs, const Size &rhs) {
    return lhs + rhs * -1;
  }
  /// True only if they are equal for all values of the atoms.
  friend bool operator==(const Size &lhs, const Size &rhs) {
    return lhs.valid && rhs.valid && lhs.terms == rhs.terms;
  }
  friend bool operator!=(const Size &lhs, const Size &rhs) {
    return !(lhs == rhs);
  }

private:
  void addTerm(const Monomial &monomial, int64_t coefficient);

  Terms terms;
  bool valid = true;
};

using Sizes = SmallVector<Size>;

Size product(ArrayRef<Size> sizes);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SIZE_H
