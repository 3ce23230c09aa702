// Polynomial arithmetic on symbolic sizes.

#include "Size.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace mlir::fuse::onnx_import {

// Repeated squaring would otherwise make a few nodes cost exponential time.
constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxDegree = 32;

Size Size::ofAtom(unsigned atom) {
  Size size;
  size.addTerm({atom}, 1);
  return size;
}

Size Size::invalid() {
  Size size;
  size.valid = false;
  return size;
}

void Size::addTerm(const Monomial &monomial, int64_t coefficient) {
  if (!valid || coefficient == 0)
    return;
  int64_t &sum = terms[monomial];
  if (llvm::AddOverflow(sum, coefficient, sum) || terms.size() > kMaxTerms ||
      monomial.size() > kMaxDegree)
    *this = invalid();
  else if (sum == 0)
    terms.erase(monomial);
}

std::optional<int64_t> Size::getConstant() const {
  if (valid && terms.empty())
    return 0;
  if (terms.size() == 1 && terms.begin()->first.empty())
    return terms.begin()->second;
  return std::nullopt;
}

std::optional<unsigned> Size::getAtom() const {
  if (terms.size() != 1)
    return std::nullopt;
  const auto &[monomial, coefficient] = *terms.begin();
  if (monomial.size() != 1 || coefficient != 1)
    return std::nullopt;
  return monomial.front();
}

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  // Long division: each step cancels the leading term.
  const auto &[leadAtoms, leadFactor] = *divisor.terms.rbegin();
  Size quotient, rest = *this;
  while (!rest.terms.empty() && quotient.valid) {
    const auto &[atoms, factor] = *rest.terms.rbegin();
    if (!llvm::includes(atoms, leadAtoms) ||
        llvm::divideSignedWouldOverflow(factor, leadFactor) ||
        factor % leadFactor != 0)
      return std::nullopt;
    Monomial others;
    std::set_difference(atoms.begin(), atoms.end(), leadAtoms.begin(),
                        leadAtoms.end(), std::back_inserter(others));
    Size step;
    step.addTerm(others, factor / leadFactor);
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  if (!rest.valid || !quotient.valid)
    return std::nullopt;
  return quotient;
}

Size operator+(const Size &lhs, const Size &rhs) {
  if (!rhs.valid)
    return rhs;
  Size sum = lhs;
  for (const auto &[monomial, coefficient] : rhs.terms)
    sum.addTerm(monomial, coefficient);
  return sum;
}

Size operator*(const Size &lhs, const Size &rhs) {
  if (!lhs.valid || !rhs.valid)
    return Size::invalid();
  Size result;
  for (const auto &[lhsAtoms, lhsFactor] : lhs.terms) {
    for (const auto &[rhsAtoms, rhsFactor] : rhs.terms) {
      int64_t factor = 0;
      if (llvm::MulOverflow(lhsFactor, rhsFactor, factor))
        return Size::invalid();
      Size::Monomial atoms = lhsAtoms;
      atoms.append(rhsAtoms);
      llvm::sort(atoms);
      result.addTerm(atoms, factor);
    }
  }
  return result;
}

Size product(ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result = result * size;
  return result;
}

} // namespace mlir::fuse::onnx_import
