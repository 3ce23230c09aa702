// Makes each atom once, and evaluates and prints sizes.

#include "Fuse/Analysis/Sizes/SizeTable.h"

#include "Fuse/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

namespace mlir::fuse {

Size SizeTable::add(Atom atom) {
  // Nested atoms could have text of exponential length.
  constexpr size_t kMaxText = 200;
  if (!atom.value && atom.text.size() > kMaxText)
    atom.text = "...";
  mention(atom.lhs);
  mention(atom.rhs);
  atoms.push_back(std::move(atom));
  return ofAtom(atoms.size() - 1);
}

Size SizeTable::addDimension(Value tensor, int64_t axis, const Twine &name,
                             std::optional<int64_t> example) {
  // One rises and one falls, so that no ratio or difference looks constant.
  auto position = static_cast<int64_t>(atoms.size() % 1000);
  Atom atom{Kind::Dimension};
  atom.value = tensor;
  atom.axis = axis;
  atom.bounds = {0, kMaxElements};
  atom.samples = {100'000 + 37 * position, 300'001 - 41 * position, example};
  atom.text = name.str();
  return add(std::move(atom));
}

Size SizeTable::addOpaque(Value index, const Twine &name,
                          std::optional<int64_t> example) {
  Atom atom{Kind::Opaque};
  atom.value = index;
  atom.samples[Example] = example;
  atom.text = name.str();
  return add(std::move(atom));
}

Size SizeTable::intern(Kind kind, const Size &lhs, const Size &rhs) {
  auto [entry, isNew] = atomIndices.try_emplace({kind, lhs, rhs}, atoms.size());
  if (!isNew)
    return ofAtom(entry->second);

  Atom atom{kind, lhs, rhs};
  atom.bounds = getBounds(kind, lhs, rhs);
  for (Sample sample : {Typical, OtherTypical, Example}) {
    std::optional<int64_t> a = evaluate(lhs, sample), b = evaluate(rhs, sample);
    // Typical calls need not be valid, so a divisor may be 0 in them.
    if (a && b && (kind != Kind::Quotient || *b > 0))
      atom.samples[sample] = kind == Kind::Sum   ? *a
                             : kind == Kind::Min ? std::min(*a, *b)
                             : kind == Kind::Max ? std::max(*a, *b)
                                                 : *a / *b;
  }
  const char *format = kind == Kind::Sum   ? "({0}){1}"
                       : kind == Kind::Min ? "min({0}, {1})"
                       : kind == Kind::Max ? "max({0}, {1})"
                                           : "({0}) / ({1})";
  atom.text =
      llvm::formatv(format, print(lhs), kind == Kind::Sum ? "" : print(rhs));
  return add(std::move(atom));
}

std::optional<Size> SizeTable::fold(Kind kind, Size &lhs, Size &rhs) {
  lhs = simplify(lhs);
  rhs = simplify(rhs);
  if (!lhs.isValid() || !rhs.isValid())
    return Size::invalid();
  if (kind == Kind::Sum)
    return lhs.getTerms().size() > 1 ? std::nullopt : std::optional(lhs);
  if (kind != Kind::Quotient) {
    if (isAtMost(lhs, rhs))
      return kind == Kind::Min ? lhs : rhs;
    if (isAtMost(rhs, lhs))
      return kind == Kind::Min ? rhs : lhs;
    if (lhs < rhs)
      std::swap(lhs, rhs);
    return std::nullopt;
  }

  if (std::optional<Size> quotient = lhs.divideExactly(rhs))
    return quotient;
  std::optional<int64_t> top = lhs.getConstant(), bottom = rhs.getConstant();
  if (bottom && *bottom <= 0)
    return Size::invalid();
  if (top && bottom)
    return *top / *bottom;
  Size common = std::gcd(lhs.getCommonFactor().coefficient,
                         rhs.getCommonFactor().coefficient);
  lhs = lhs.divideExactly(common).value_or(Size::invalid());
  rhs = rhs.divideExactly(common).value_or(Size::invalid());
  if (!lhs.isValid() || !rhs.isValid())
    return Size::invalid();
  return std::nullopt;
}

Size SizeTable::combine(Kind kind, Size lhs, Size rhs) {
  if (std::optional<Size> folded = fold(kind, lhs, rhs))
    return *folded;
  return simplify(intern(kind, lhs, rhs));
}

Size SizeTable::divide(const Size &dividend, const Size &divisor) {
  Size bottom = simplify(divisor);
  if (std::optional<Size> quotient = simplify(dividend).divideExactly(bottom))
    return *quotient;
  std::optional<int64_t> constant = bottom.getConstant();
  if (constant && *constant < 0)
    return combine(Kind::Quotient, dividend, bottom * -1) * -1;
  return combine(Kind::Quotient, dividend, constant ? bottom : max(bottom, 1));
}

Size SizeTable::countSteps(const Size &distance, int64_t step) {
  if (step < 0) {
    // No distance tells this step from the most negative one.
    return countSteps(distance * -1, -std::max(step, -INT64_MAX));
  }
  Size length = max(distance, 0);
  if (std::optional<Size> count = length.divideExactly(step))
    return *count;
  if (isAtMost(length, step))
    return min(length, 1);
  return divide(length + (step - 1), step);
}

Size SizeTable::indicate(const Comparison &comparison) {
  const auto &[lhs, relation, rhs] = comparison;
  if (isCertain(comparison))
    return 1;
  if (isCertain(!comparison))
    return 0;
  if (relation == Comparison::AtMost)
    return min(max(rhs - lhs + 1, 0), 1);
  Size differs = min(max(lhs - rhs, rhs - lhs), 1);
  return relation == Comparison::Equal ? 1 - differs : differs;
}

std::optional<int64_t> SizeTable::evaluate(const Size &size,
                                           Sample sample) const {
  std::optional<int64_t> sum = size.isValid() ? std::optional(0) : std::nullopt;
  for (const auto &[monomial, coefficient] : size.getTerms()) {
    std::optional<int64_t> term = coefficient;
    for (unsigned atom : monomial) {
      std::optional<int64_t> factor = atoms[atom].samples[sample];
      term = term && factor ? llvm::checkedMul(*term, *factor) : std::nullopt;
    }
    sum = sum && term ? llvm::checkedAdd(*sum, *term) : std::nullopt;
  }
  return sum;
}

std::optional<int64_t> SizeTable::getTypical(const Size &size) {
  Size simple = simplify(size);
  std::optional<int64_t> value = evaluate(simple, Typical);
  return value == evaluate(simple, OtherTypical) ? value : std::nullopt;
}

std::optional<bool>
SizeTable::holdsInExample(const Comparison &comparison) const {
  std::optional<int64_t> lhs = getExample(comparison.lhs),
                         rhs = getExample(comparison.rhs);
  if (!lhs || !rhs)
    return std::nullopt;
  if (comparison.relation == Comparison::AtMost)
    return *lhs <= *rhs;
  return (*lhs == *rhs) == (comparison.relation == Comparison::Equal);
}

std::string SizeTable::print(const Size &size) const {
  if (std::optional<int64_t> constant = size.getConstant())
    return std::to_string(*constant);
  std::string text;
  for (const auto &[monomial, coefficient] : llvm::reverse(size.getTerms())) {
    SmallVector<std::string> factors;
    if (uint64_t magnitude = llvm::AbsoluteValue(coefficient);
        magnitude != 1 || monomial.empty())
      factors.push_back(std::to_string(magnitude));
    for (unsigned atom : monomial)
      factors.push_back(atoms[atom].text);
    if (!text.empty())
      text += coefficient < 0 ? " - " : " + ";
    else if (coefficient < 0)
      text = "-";
    text += llvm::join(factors, "*");
  }
  return size.isValid() ? text : "an overflowing size";
}

std::string SizeTable::print(ArrayRef<Size> shape) const {
  auto texts =
      llvm::map_to_vector(shape, [&](const Size &size) { return print(size); });
  return "[" + llvm::join(texts, ", ") + "]";
}

std::string SizeTable::print(const Comparison &comparison, StringRef verb) {
  Size lhs = simplify(comparison.lhs), rhs = simplify(comparison.rhs);
  auto say = [&](const Size &subject, StringRef relation, const Size &object) {
    return llvm::join_items(" ", print(subject), verb, relation, print(object));
  };
  if (comparison.relation == Comparison::NotEqual)
    return say(lhs, "differ from", rhs);
  if (comparison.relation == Comparison::AtMost)
    return rhs.getConstant() ? say(lhs, "be at most", rhs)
                             : say(rhs, "be at least", lhs);
  // Exporters cut a table of positions to `min(length, 512)` rows, and add it
  // to `length` rows. To a user, that is a limit on the length.
  for (auto [one, other] : {std::tie(lhs, rhs), std::tie(rhs, lhs)}) {
    std::optional<unsigned> index = one.getAtom();
    if (!index || atoms[*index].kind != Kind::Min)
      continue;
    if (const Atom &min = atoms[*index]; min.lhs == other || min.rhs == other)
      return print(atMost(other, min.lhs == other ? min.rhs : min.lhs), verb);
  }
  return say(lhs, "equal", rhs);
}

} // namespace mlir::fuse
