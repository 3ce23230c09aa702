// The atoms that symbolic sizes are made of, what is known about them, and
// their translation to index arithmetic.

#ifndef FUSE_LIB_TARGET_ONNX_SIZETABLE_H
#define FUSE_LIB_TARGET_ONNX_SIZETABLE_H

#include "Size.h"

#include "mlir/IR/Builders.h"

#include <string>
#include <vector>

namespace mlir::fuse::onnx_import {

class SizeTable {
public:
  /// Index arithmetic goes wherever `builder` inserts.
  explicit SizeTable(OpBuilder &builder) : builder(builder) {}

  /// A new atom for a dynamic dimension of an input.
  Size addDimension(Value input, int64_t dimension, StringRef name);

  Size min(const Size &lhs, const Size &rhs);
  Size max(const Size &lhs, const Size &rhs);
  /// Rounds toward zero. Invalid unless the divisor is a constant other than 0
  /// or is never negative; where it is 0 at run time, the quotient is
  /// arbitrary.
  Size divide(const Size &dividend, const Size &divisor);
  /// The number of steps of size `step` that start before `distance`.
  Size countSteps(const Size &distance, int64_t step);
  /// 1 where `lhs < rhs`, and 0 elsewhere.
  Size lessThan(const Size &lhs, const Size &rhs);

  /// Whether `lhs <= rhs` is certain, whatever the inputs' shapes.
  bool isAtMost(const Size &lhs, const Size &rhs) const;

  /// Makes every call check that `lhs <= rhs`.
  void assertAtMost(const Size &lhs, const Size &rhs, const Twine &message);
  /// Records that an op, which checks it, needs the two sizes to be equal. If
  /// that lets one size stand for the other, the check is made here instead,
  /// with a message that starts with `blame`.
  void assumeEqual(const Size &lhs, const Size &rhs, StringRef blame);
  /// Rewrites a size with all that `assumeEqual` has learnt.
  Size simplify(const Size &size) const;

  /// An attribute for a constant, and an `index` value otherwise.
  OpFoldResult materialize(const Size &size);
  Value materializeValue(const Size &size);

  std::string print(const Size &size) const;
  /// As in "[batch, length, 384]".
  std::string print(ArrayRef<Size> shape) const;

private:
  enum class Kind : uint8_t { Dimension, Min, Max, Quotient };
  /// Inclusive. The ends of the type's range stand for no bound.
  struct Bounds {
    int64_t lower, upper;
  };
  struct Atom {
    Kind kind;
    Size lhs, rhs;
    Bounds bounds;
    std::string text;
    Value value;
    /// An equal size, made of earlier atoms.
    std::optional<Size> replacement;
  };

  Size getAtom(Kind kind, const Size &lhs, const Size &rhs, Bounds bounds);
  Bounds getBounds(const Size &size) const;
  bool replaceExtremum(const Size &extremum, const Size &other,
                       StringRef blame);

  OpBuilder &builder;
  std::vector<Atom> atoms;
  std::map<std::tuple<Kind, Size::Terms, Size::Terms>, unsigned> atomIndices;
  std::map<Size::Terms, Value> values;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SIZETABLE_H
