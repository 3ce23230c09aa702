// Reasons about symbolic sizes by their bounds, and emits them as arith ops.

#include "SizeTable.h"

#include "Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fuse::onnx_import {

static int64_t saturate(const APInt &value) {
  return value.truncSSat(64).getSExtValue();
}

/// Wide enough for a product of two 64-bit integers.
static APInt widen(int64_t value) {
  return APInt(128, value, /*isSigned=*/true);
}

SizeTable::Bounds SizeTable::getBounds(const Size &size) const {
  constexpr Bounds unbounded{INT64_MIN, INT64_MAX};
  if (!size.isValid())
    return unbounded;
  auto addBound = [](int64_t lhs, int64_t rhs, int64_t none) {
    return lhs == none || rhs == none ? none
                                      : saturate(widen(lhs) + widen(rhs));
  };
  Bounds sum{0, 0};
  for (const auto &[monomial, coefficient] : size.getTerms()) {
    Bounds term{coefficient, coefficient};
    for (unsigned atom : monomial) {
      auto [lower, upper] = atoms[atom].bounds;
      auto times = [](int64_t lhs, int64_t rhs) {
        int64_t result = saturate(widen(lhs) * widen(rhs));
        return result == -INT64_MAX ? INT64_MIN : result;
      };
      std::tie(term.lower, term.upper) =
          std::minmax({times(term.lower, lower), times(term.lower, upper),
                       times(term.upper, lower), times(term.upper, upper)});
    }
    sum = {addBound(sum.lower, term.lower, unbounded.lower),
           addBound(sum.upper, term.upper, unbounded.upper)};
  }
  return sum;
}

bool SizeTable::isAtMost(const Size &lhs, const Size &rhs) const {
  if (!lhs.isValid() || !rhs.isValid())
    return false;
  if (getBounds(lhs).upper <= getBounds(rhs).lower ||
      getBounds(rhs - lhs).lower >= 0)
    return true;
  // A minimum is at most its operands, and a maximum at least.
  auto hasOperand = [&](const Size &size, Kind kind, const Size &operand) {
    std::optional<unsigned> atom = size.getAtom();
    return atom && atoms[*atom].kind == kind &&
           (atoms[*atom].lhs == operand || atoms[*atom].rhs == operand);
  };
  return hasOperand(lhs, Kind::Min, rhs) || hasOperand(rhs, Kind::Max, lhs);
}

Size SizeTable::addDimension(Value input, int64_t dimension, StringRef name) {
  Value value =
      tensor::DimOp::create(builder, input.getLoc(), input, dimension);
  atoms.push_back(
      {Kind::Dimension, {}, {}, {0, kMaxElements}, name.str(), value, {}});
  return Size::ofAtom(atoms.size() - 1);
}

Size SizeTable::getAtom(Kind kind, const Size &lhs, const Size &rhs,
                        Bounds bounds) {
  if (!lhs.isValid() || !rhs.isValid())
    return Size::invalid();
  auto [entry, isNew] = atomIndices.try_emplace(
      {kind, lhs.getTerms(), rhs.getTerms()}, atoms.size());
  if (!isNew)
    return simplify(Size::ofAtom(entry->second));

  Location loc = builder.getUnknownLoc();
  Value first = materializeValue(lhs), second = materializeValue(rhs);
  Value value;
  const char *format = nullptr;
  if (kind == Kind::Min) {
    value = arith::MinSIOp::create(builder, loc, first, second);
    format = "min({0}, {1})";
  } else if (kind == Kind::Max) {
    value = arith::MaxSIOp::create(builder, loc, first, second);
    format = "max({0}, {1})";
  } else {
    value = arith::DivSIOp::create(builder, loc, first, second);
    format = "({0}) / ({1})";
  }
  // Nested atoms could have text of exponential length.
  constexpr size_t kMaxText = 200;
  std::string text = llvm::formatv(format, print(lhs), print(rhs));
  atoms.push_back({kind, lhs, rhs, bounds,
                   text.size() > kMaxText ? "..." : text, value, std::nullopt});
  return Size::ofAtom(entry->second);
}

Size SizeTable::min(const Size &lhs, const Size &rhs) {
  if (isAtMost(lhs, rhs))
    return lhs;
  if (isAtMost(rhs, lhs))
    return rhs;
  Bounds first = getBounds(lhs), second = getBounds(rhs);
  return getAtom(Kind::Min, lhs, rhs,
                 {std::min(first.lower, second.lower),
                  std::min(first.upper, second.upper)});
}

Size SizeTable::max(const Size &lhs, const Size &rhs) {
  if (isAtMost(lhs, rhs))
    return rhs;
  if (isAtMost(rhs, lhs))
    return lhs;
  Bounds first = getBounds(lhs), second = getBounds(rhs);
  return getAtom(Kind::Max, lhs, rhs,
                 {std::max(first.lower, second.lower),
                  std::max(first.upper, second.upper)});
}

Size SizeTable::divide(const Size &dividend, const Size &divisor) {
  if (std::optional<Size> quotient = dividend.divideExactly(divisor))
    return *quotient;
  std::optional<int64_t> top = dividend.getConstant();
  std::optional<int64_t> bottom = divisor.getConstant();
  if (bottom == 0 || bottom == -1 || (!bottom && !isAtMost(0, divisor)))
    return Size::invalid();
  if (top && bottom)
    return *top / *bottom;
  if (bottom && *bottom < 0)
    return divide(dividend, divisor * -1) * -1;
  auto [lower, upper] = getBounds(dividend);
  return getAtom(Kind::Quotient, dividend, max(divisor, 1),
                 {std::min<int64_t>(lower, 0), std::max<int64_t>(upper, 0)});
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

Size SizeTable::lessThan(const Size &lhs, const Size &rhs) {
  if (isAtMost(rhs, lhs))
    return 0;
  if (isAtMost(lhs + 1, rhs))
    return 1;
  return min(max(rhs - lhs, 0), 1);
}

void SizeTable::assertAtMost(const Size &lhs, const Size &rhs,
                             const Twine &message) {
  if (isAtMost(lhs, rhs))
    return;
  Location loc = builder.getUnknownLoc();
  Value first = materializeValue(lhs), second = materializeValue(rhs);
  Value holds = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sle,
                                      first, second);
  cf::AssertOp::create(builder, loc, holds, message.str());
}

/// Exporters cut a table of positions to `min(length, 512)` rows and add it to
/// `length` rows. Checking `length <= 512` once leaves a single size.
bool SizeTable::replaceExtremum(const Size &extremum, const Size &other,
                                StringRef blame) {
  std::optional<unsigned> index = extremum.getAtom();
  if (!index || other.getConstant())
    return false;
  Atom &atom = atoms[*index];
  if (atom.kind != Kind::Min && atom.kind != Kind::Max)
    return false;
  bool isFirst = simplify(atom.lhs) == other;
  if (!isFirst && simplify(atom.rhs) != other)
    return false;
  const Size &kept = isFirst ? atom.lhs : atom.rhs;
  const Size &dropped = isFirst ? atom.rhs : atom.lhs;
  if (atom.kind == Kind::Min)
    assertAtMost(kept, dropped,
                 blame + print(kept) + " must be at most " + print(dropped));
  else
    assertAtMost(dropped, kept,
                 blame + print(kept) + " must be at least " + print(dropped));
  atom.replacement = other;
  Value equal = atom.value.getDefiningOp()->getOperand(isFirst ? 0 : 1);
  atom.value.replaceAllUsesWith(equal);
  atom.value = equal;
  return true;
}

void SizeTable::assumeEqual(const Size &lhs, const Size &rhs, StringRef blame) {
  Size first = simplify(lhs), second = simplify(rhs);
  if (first == second || replaceExtremum(first, second, blame) ||
      replaceExtremum(second, first, blame))
    return;
  std::optional<unsigned> one = first.getAtom(), other = second.getAtom();
  if (!one || !other || atoms[*one].kind != Kind::Dimension ||
      atoms[*other].kind != Kind::Dimension)
    return;
  // The op that needs this may turn out to be dead, so it cannot be the check.
  Location loc = builder.getUnknownLoc();
  Value equal = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                      atoms[*one].value, atoms[*other].value);
  cf::AssertOp::create(builder, loc, equal,
                       blame.str() + print(first) + " must equal " +
                           print(second));
  atoms[std::max(*one, *other)].replacement =
      Size::ofAtom(std::min(*one, *other));
}

Size SizeTable::simplify(const Size &size) const {
  auto isReplaced = [&](unsigned atom) {
    return atoms[atom].replacement.has_value();
  };
  auto hasReplaced = [&](const auto &term) {
    return llvm::any_of(term.first, isReplaced);
  };
  Size result = size;
  while (llvm::any_of(result.getTerms(), hasReplaced)) {
    Size sum;
    for (const auto &[monomial, coefficient] : result.getTerms()) {
      Size term = coefficient;
      for (unsigned atom : monomial)
        term = term * atoms[atom].replacement.value_or(Size::ofAtom(atom));
      sum = sum + term;
    }
    result = sum;
  }
  // A dynamic dimension has to stay dynamic, to agree with its tensor's type.
  return result.isValid() && !result.getConstant() ? result : size;
}

OpFoldResult SizeTable::materialize(const Size &size) {
  if (std::optional<int64_t> constant = size.getConstant())
    return builder.getIndexAttr(*constant);
  return materializeValue(size);
}

Value SizeTable::materializeValue(const Size &size) {
  if (std::optional<unsigned> atom = size.getAtom())
    return atoms[*atom].value;
  if (auto known = values.find(size.getTerms()); known != values.end())
    return known->second;
  Location loc = builder.getUnknownLoc();
  if (std::optional<int64_t> constant = size.getConstant())
    return values[size.getTerms()] =
               arith::ConstantIndexOp::create(builder, loc, *constant);
  Value sum;
  for (const auto &[monomial, coefficient] : llvm::reverse(size.getTerms())) {
    SmallVector<Value> factors = llvm::map_to_vector(
        monomial, [&](unsigned atom) { return atoms[atom].value; });
    if (coefficient != 1 || factors.empty())
      factors.push_back(materializeValue(coefficient));
    Value term = factors.front();
    for (Value factor : llvm::drop_begin(factors))
      term = arith::MulIOp::create(builder, loc, term, factor);
    sum = sum ? arith::AddIOp::create(builder, loc, sum, term) : term;
  }
  return values[size.getTerms()] = sum;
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

} // namespace mlir::fuse::onnx_import
