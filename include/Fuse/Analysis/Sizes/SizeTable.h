// The atoms that symbolic sizes are made of, and what is known about them.

#ifndef FUSE_ANALYSIS_SIZES_SIZETABLE_H
#define FUSE_ANALYSIS_SIZES_SIZETABLE_H

#include "Fuse/Analysis/Sizes/Size.h"
#include "mlir/IR/Value.h"

#include <array>
#include <deque>
#include <map>
#include <set>
#include <string>

namespace mlir::fuse {

/// Builds no IR. Its proofs are sound but incomplete: what it cannot prove is
/// left to a check at the call.
class SizeTable {
public:
  enum class Kind : uint8_t { Dimension, Opaque, Sum, Min, Max, Quotient };
  /// Inclusive. The ends of the type's range stand for no bound.
  struct Bounds {
    int64_t lower = INT64_MIN, upper = INT64_MAX;
  };
  /// Values in two typical calls, whose dimensions are large and all differ,
  /// and in the example: a call that the code must serve, if one was given.
  enum Sample : uint8_t { Typical, OtherTypical, Example, NumSamples };

  struct Atom {
    Kind kind;
    /// Made of earlier atoms. A `Sum` has only `lhs`.
    Size lhs = 0, rhs = 0;
    /// The tensor of a `Dimension`, or an `Opaque` index.
    Value value = nullptr;
    int64_t axis = 0;
    Bounds bounds = {};
    std::array<std::optional<int64_t>, NumSamples> samples = {};
    std::string text = {};
    /// An equal size that does not depend on this atom.
    std::optional<Size> replacement = std::nullopt;
    /// Whether another atom or a fact mentions it.
    bool isMentioned = false;
    /// Whether it has been made again from its operands' replacements.
    bool isRebuilt = false;
  };

  SizeTable() = default;

  Size addDimension(Value tensor, int64_t axis, const Twine &name,
                    std::optional<int64_t> example = std::nullopt);
  /// An index whose computation the algebra cannot express.
  Size addOpaque(Value index, const Twine &name,
                 std::optional<int64_t> example = std::nullopt);
  const Atom &getAtom(unsigned index) const { return atoms[index]; }
  size_t getNumAtoms() const { return atoms.size(); }

  Size min(const Size &lhs, const Size &rhs) {
    return combine(Kind::Min, lhs, rhs);
  }
  Size max(const Size &lhs, const Size &rhs) {
    return combine(Kind::Max, lhs, rhs);
  }
  /// Rounds toward zero. Invalid if the divisor is the constant 0, and
  /// arbitrary in a call where one that is not constant is below 1.
  Size divide(const Size &dividend, const Size &divisor);
  /// The number of steps of size `step` that start before `distance`.
  Size countSteps(const Size &distance, int64_t step);
  /// 1 where `comparison` holds, and 0 elsewhere.
  Size indicate(const Comparison &comparison);
  /// One atom that stands for a sum.
  Size group(const Size &sum) { return intern(Kind::Sum, sum, 0); }

  /// Whether it holds in every call that meets what has been learnt.
  bool isCertain(const Comparison &comparison);
  bool isAtMost(const Size &lhs, const Size &rhs);

  /// Takes `fact` as true from now on, so the caller must see to a check.
  /// Fails if it contradicts what has been learnt.
  LogicalResult learn(const Comparison &fact);
  /// The one spelling of all the sizes that have been found equal to `size`.
  Size simplify(const Size &size);

  /// The constant that `size` comes to when all dimensions are large, as
  /// `min(length, 1)` does. It guides guesses, and proves nothing.
  std::optional<int64_t> getTypical(const Size &size);
  std::optional<int64_t> getExample(const Size &size) const {
    return evaluate(size, Example);
  }
  std::optional<bool> holdsInExample(const Comparison &comparison) const;

  std::string print(const Size &size) const;
  /// As in "[batch, length, 384]".
  std::string print(ArrayRef<Size> shape) const;
  /// As in "length must be at most 512", where `verb` is "must".
  std::string print(const Comparison &comparison, StringRef verb);

private:
  /// Sizes point to their table, so a copy serves only to be assigned back.
  friend class SizeAnalysis;
  SizeTable(const SizeTable &) = default;
  SizeTable &operator=(const SizeTable &) = default;

  /// `scale * primitive + offset`, with a positive scale.
  struct Decomposed {
    int64_t scale;
    Size primitive;
    int64_t offset;
  };
  using Pending = SmallVectorImpl<Comparison>;

  Size ofAtom(unsigned index) { return Size(this, {{index}, 1}); }
  Size add(Atom atom);
  Size intern(Kind kind, const Size &lhs, const Size &rhs);
  /// The result, if it needs no atom. Otherwise makes the operands canonical.
  std::optional<Size> fold(Kind kind, Size &lhs, Size &rhs);
  Size combine(Kind kind, Size lhs, Size rhs);
  std::optional<int64_t> evaluate(const Size &size, Sample sample) const;

  static Decomposed decompose(const Size &size);
  Bounds getBounds(const Size &size) const;
  Bounds getBounds(Kind kind, const Size &lhs, const Size &rhs) const;
  bool isNonNegative(const Size &size, unsigned depth);
  bool isNonZero(const Size &size);

  void mention(const Size &size);
  bool hasReplacedAtom(const Size &size) const;
  void learnNonNegative(const Size &size, Pending &pending);
  void learnZero(const Size &size, Pending &pending);
  void learnNonZero(const Size &size, Pending &pending);
  std::optional<Size::Term> findAtomToReplace(const Size &zero) const;
  void replace(unsigned index, const Size &replacement, Pending &pending);
  void rebuildFrom(unsigned first, Pending &pending);

  std::deque<Atom> atoms;
  std::map<std::tuple<Kind, Size, Size>, unsigned> atomIndices;
  /// The facts that bound no single atom: lower bounds of primitive sizes, and
  /// sizes that are not 0.
  std::map<Size, int64_t> lowerBounds;
  std::set<Size> nonZero;
};

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_SIZETABLE_H
