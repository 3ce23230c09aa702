// Polynomial arithmetic on symbolic sizes.

#include "Fuse/Analysis/Sizes/Size.h"

#include "Fuse/Analysis/Sizes/SizeTable.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <numeric>

namespace mlir::fuse {

// Repeated squaring would otherwise make a few nodes cost exponential time.
constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxDegree = 64;

/// Multiplication preserves this order, as long division needs.
static bool hasLowerMonomial(const Size::Term &lhs, const Size::Term &rhs) {
  return lhs.atoms.size() != rhs.atoms.size()
             ? lhs.atoms.size() < rhs.atoms.size()
             : lhs.atoms < rhs.atoms;
}

Size::Size(SizeTable *table, Term term) : table(table) {
  if (term.coefficient != 0)
    terms.push_back(std::move(term));
}

Size Size::invalid() {
  Size size;
  size.valid = false;
  return size;
}

void Size::addTerm(const Term &term) {
  if (!valid)
    return;
  Term *place = llvm::lower_bound(terms, term, hasLowerMonomial);
  if (place == terms.end() || place->atoms != term.atoms)
    place = terms.insert(place, {term.atoms, 0});
  if (llvm::AddOverflow(place->coefficient, term.coefficient,
                        place->coefficient) ||
      term.atoms.size() > kMaxDegree)
    *this = invalid();
  else if (place->coefficient == 0)
    terms.erase(place);
}

Size Size::asOneTerm() const {
  return terms.size() > 1 ? table->group(*this) : *this;
}

std::optional<int64_t> Size::getConstant() const {
  return valid && getDegree() == 0 ? std::optional(getOffset()) : std::nullopt;
}

int64_t Size::getOffset() const {
  return !terms.empty() && terms.front().atoms.empty()
             ? terms.front().coefficient
             : 0;
}

std::optional<unsigned> Size::getAtom() const {
  if (terms.size() != 1 || getDegree() != 1 || terms.front().coefficient != 1)
    return std::nullopt;
  return terms.front().atoms.front();
}

Size::Term Size::getCommonFactor() const {
  uint64_t divisor = 0;
  Monomial common = terms.empty() ? Monomial() : terms.front().atoms;
  for (const auto &[atoms, coefficient] : terms) {
    divisor = std::gcd(divisor, llvm::AbsoluteValue(coefficient));
    Monomial shared;
    std::set_intersection(common.begin(), common.end(), atoms.begin(),
                          atoms.end(), std::back_inserter(shared));
    common = shared;
  }
  return {common, std::max<int64_t>(static_cast<int64_t>(divisor), 1)};
}

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  // Long division: each step cancels the leading term.
  const auto &[leadAtoms, leadFactor] = divisor.terms.back();
  Size quotient, rest = *this;
  for (size_t steps = 0; !rest.terms.empty(); ++steps) {
    const auto &[atoms, factor] = rest.terms.back();
    if (steps == kMaxTerms || !llvm::includes(atoms, leadAtoms) ||
        llvm::divideSignedWouldOverflow(factor, leadFactor) ||
        factor % leadFactor != 0)
      return std::nullopt;
    Monomial others;
    std::set_difference(atoms.begin(), atoms.end(), leadAtoms.begin(),
                        leadAtoms.end(), std::back_inserter(others));
    Size step(table, {others, factor / leadFactor});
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
  sum.table = lhs.table ? lhs.table : rhs.table;
  for (const Size::Term &term : rhs.terms)
    sum.addTerm(term);
  return sum.terms.size() > kMaxTerms ? lhs.asOneTerm() + rhs.asOneTerm() : sum;
}

Size operator*(const Size &lhs, const Size &rhs) {
  if (!lhs.valid || !rhs.valid)
    return Size::invalid();
  if (lhs.terms.size() * rhs.terms.size() > kMaxTerms)
    return lhs.asOneTerm() * rhs.asOneTerm();
  Size result;
  result.table = lhs.table ? lhs.table : rhs.table;
  for (const Size::Term &left : lhs.terms) {
    for (const Size::Term &right : rhs.terms) {
      Size::Term term = left;
      if (llvm::MulOverflow(left.coefficient, right.coefficient,
                            term.coefficient))
        return Size::invalid();
      term.atoms.append(right.atoms);
      llvm::sort(term.atoms);
      result.addTerm(term);
    }
  }
  return result;
}

bool operator==(const Size &lhs, const Size &rhs) {
  return lhs.valid && rhs.valid &&
         llvm::equal(lhs.terms, rhs.terms, [](const auto &a, const auto &b) {
           return a.coefficient == b.coefficient && a.atoms == b.atoms;
         });
}

bool operator<(const Size &lhs, const Size &rhs) {
  return std::lexicographical_compare(
      lhs.terms.rbegin(), lhs.terms.rend(), rhs.terms.rbegin(),
      rhs.terms.rend(), [](const Size::Term &a, const Size::Term &b) {
        return a.atoms == b.atoms ? a.coefficient < b.coefficient
                                  : hasLowerMonomial(a, b);
      });
}

Size product(ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result = result * size;
  return result;
}

Comparison Comparison::operator!() const {
  if (relation == AtMost)
    return atMost(rhs + 1, lhs);
  return {lhs, relation == Equal ? NotEqual : Equal, rhs};
}

} // namespace mlir::fuse
