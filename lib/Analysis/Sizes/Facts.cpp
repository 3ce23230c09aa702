// Learns from comparisons that are checked. An equality replaces an atom where
// it can, so that equal sizes get one spelling.

#include "Fuse/Analysis/Sizes/SizeTable.h"

#include "Fuse/Support/Limits.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::fuse {

void SizeTable::mention(const Size &size) {
  for (const Size::Term &term : size.getTerms())
    for (unsigned atom : term.atoms)
      atoms[atom].isMentioned = true;
}

bool SizeTable::hasReplacedAtom(const Size &size) const {
  return llvm::any_of(size.getTerms(), [&](const Size::Term &term) {
    return llvm::any_of(term.atoms, [&](unsigned atom) {
      return atoms[atom].replacement.has_value();
    });
  });
}

Size SizeTable::simplify(const Size &size) {
  Size result = size;
  while (hasReplacedAtom(result)) {
    Size sum;
    for (const auto &[monomial, coefficient] : result.getTerms()) {
      Size term = coefficient;
      for (unsigned atom : monomial)
        term = term * atoms[atom].replacement.value_or(ofAtom(atom));
      sum = sum + term;
    }
    result = sum;
  }
  if (result.getDegree() == 0 || result.getAtom())
    return result;
  // A bound at the end of the type's range is none.
  auto [lower, upper] = getBounds(result);
  return lower == upper && lower != INT64_MIN && upper != INT64_MAX ? lower
                                                                    : result;
}

LogicalResult SizeTable::learn(const Comparison &fact) {
  SmallVector<Comparison> pending = {fact};
  while (!pending.empty()) {
    Comparison next = pending.pop_back_val();
    if (isCertain(!next))
      return failure();
    Size difference = simplify(next.rhs) - simplify(next.lhs);
    if (difference.getDegree() == 0)
      continue;
    if (next.relation == Comparison::AtMost)
      learnNonNegative(difference, pending);
    else if (next.relation == Comparison::Equal)
      learnZero(difference, pending);
    else
      learnNonZero(difference, pending);
  }
  return success();
}

void SizeTable::learnNonNegative(const Size &size, Pending &pending) {
  auto [scale, primitive, offset] = decompose(size);
  if (!primitive.isValid() || offset == INT64_MIN || getBounds(size).lower >= 0)
    return;
  int64_t least = llvm::divideCeilSigned(-offset, scale);
  std::optional<unsigned> rising = primitive.getAtom();
  std::optional<unsigned> index = rising ? rising : (0 - primitive).getAtom();
  if (!index) {
    mention(primitive);
    lowerBounds[primitive] = least;
    return;
  }
  Bounds &bounds = atoms[*index].bounds;
  if (rising)
    bounds.lower = least;
  else
    bounds.upper = -least;
  if (bounds.lower == bounds.upper)
    replace(*index, bounds.lower, pending);
}

void SizeTable::learnNonZero(const Size &size, Pending &pending) {
  if (isAtMost(0, size)) {
    pending.push_back(atMost(1, size));
  } else if (isAtMost(size, 0)) {
    pending.push_back(atMost(size, -1));
  } else {
    mention(size);
    nonZero.insert(size);
  }
}

/// The term of an atom that `zero == 0` can be solved for. One that is a sum of
/// the others is best, since `total = past + new` keeps every bound evident.
std::optional<Size::Term> SizeTable::findAtomToReplace(const Size &zero) const {
  std::optional<Size::Term> found;
  for (const Size::Term &term : llvm::reverse(zero.getTerms())) {
    if (term.atoms.size() != 1 || llvm::AbsoluteValue(term.coefficient) != 1)
      continue;
    // Its terms could be grouped again, and simplifying would never end.
    if (atoms[term.atoms.front()].kind == Kind::Sum)
      continue;
    auto others =
        llvm::make_filter_range(zero.getTerms(), [&](const Size::Term &other) {
          return &other != &term;
        });
    auto mayDepend = [&, index = term.atoms.front()](unsigned atom) {
      return atom == index ||
             (atom > index && atoms[atom].kind != Kind::Dimension);
    };
    if (llvm::any_of(others, [&](const Size::Term &other) {
          return llvm::any_of(other.atoms, mayDepend);
        }))
      continue;
    if (llvm::all_of(others, [&](const Size::Term &other) {
          return (other.coefficient < 0) != (term.coefficient < 0);
        }))
      return term;
    if (!found)
      found = term;
  }
  return found;
}

void SizeTable::learnZero(const Size &size, Pending &pending) {
  Size zero = size.divideExactly(size.getCommonFactor().coefficient)
                  .value_or(Size::invalid());
  std::optional<Size::Term> term = findAtomToReplace(zero);
  Size solution =
      term ? (Size(this, *term) - zero) * term->coefficient : Size::invalid();
  if (term && solution.isValid())
    replace(term->atoms.front(), solution, pending);
  else
    pending.append({atMost(0, zero), atMost(zero, 0)});
}

/// What is known of an atom also holds of the size that stands for it.
static void inheritBounds(SizeTable::Bounds bounds, const Size &size,
                          SmallVectorImpl<Comparison> &pending) {
  if (bounds.lower > -kMaxElements / 2)
    pending.push_back(atMost(bounds.lower, size));
  if (bounds.upper < kMaxElements / 2)
    pending.push_back(atMost(size, bounds.upper));
}

void SizeTable::replace(unsigned index, const Size &replacement,
                        Pending &pending) {
  Atom &atom = atoms[index];
  inheritBounds(atom.bounds, replacement, pending);
  if (atom.kind == Kind::Min || atom.kind == Kind::Max) {
    for (auto [one, other] :
         {std::tie(atom.lhs, atom.rhs), std::tie(atom.rhs, atom.lhs)}) {
      pending.push_back(atom.kind == Kind::Min ? atMost(replacement, one)
                                               : atMost(one, replacement));
      if (isCertain(notEqual(replacement, one)))
        pending.push_back(equal(replacement, other));
    }
  }
  atom.replacement = replacement;
  if (!atom.isMentioned)
    return;

  rebuildFrom(index + 1, pending);
  for (auto fact = lowerBounds.begin(); fact != lowerBounds.end();) {
    bool isStale = hasReplacedAtom(fact->first);
    if (isStale)
      pending.push_back(atMost(fact->second, fact->first));
    fact = isStale ? lowerBounds.erase(fact) : std::next(fact);
  }
  for (auto fact = nonZero.begin(); fact != nonZero.end();) {
    bool isStale = hasReplacedAtom(*fact);
    if (isStale)
      pending.push_back(notEqual(*fact, 0));
    fact = isStale ? nonZero.erase(fact) : std::next(fact);
  }
}

/// Makes `min(a, 5)` and `min(b, 5)` one atom once `a` stands for `b`.
void SizeTable::rebuildFrom(unsigned first, Pending &pending) {
  // The loop adds atoms, and goes through those too.
  for (unsigned index = first; index < atoms.size(); ++index) {
    Atom &atom = atoms[index];
    if (atom.isRebuilt ||
        (!hasReplacedAtom(atom.lhs) && !hasReplacedAtom(atom.rhs)))
      continue;
    atom.isRebuilt = true;
    Size lhs = atom.lhs, rhs = atom.rhs;
    std::optional<Size> folded = fold(atom.kind, lhs, rhs);
    Size rebuilt = folded ? *folded : intern(atom.kind, lhs, rhs);
    if (!folded && hasReplacedAtom(rebuilt)) {
      // Its replacement may depend on `atom`, which would close a cycle.
      atomIndices.erase({atom.kind, lhs, rhs});
      Size replaced = std::exchange(rebuilt, intern(atom.kind, lhs, rhs));
      pending.push_back(equal(replaced, rebuilt));
    }
    if (atom.replacement) {
      pending.push_back(equal(*atom.replacement, rebuilt));
    } else {
      inheritBounds(atom.bounds, rebuilt, pending);
      atom.replacement = rebuilt;
    }
  }
}

} // namespace mlir::fuse
