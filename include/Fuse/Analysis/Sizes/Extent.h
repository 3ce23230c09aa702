// A size as `SizeEmitter` wrote it, read back as a product. Kernels factor
// their loops by these, without knowing the batch or the sequence length.

#ifndef FUSE_ANALYSIS_SIZES_EXTENT_H
#define FUSE_ANALYSIS_SIZES_EXTENT_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include <optional>

namespace mlir::fuse {

/// What a size that is unknown until run time is taken to be, wherever a cost
/// or a tile needs a number. A wrong guess costs time or memory, not results.
inline constexpr int64_t kTypicalSize = 32;

class Extent;
using Extents = SmallVector<Extent, 4>;

/// A constant times some run-time `index` values. Those count as equal only
/// when they are the same SSA value.
class Extent {
public:
  Extent(int64_t factor = 1) : factor(factor) {}
  /// Looks through constants and `arith.muli`.
  explicit Extent(OpFoldResult size);

  static Extent product(ArrayRef<Extent> extents);
  static Extents from(ArrayRef<OpFoldResult> sizes);

  int64_t getFactor() const { return factor; }
  ArrayRef<Value> getSymbols() const { return symbols; }
  bool isStatic() const { return symbols.empty(); }
  /// The size, or `ShapedType::kDynamic`.
  int64_t getStatic() const {
    return isStatic() ? factor : ShapedType::kDynamic;
  }
  /// The size if each run-time value is `each`.
  int64_t getTypical(int64_t each = kTypicalSize) const;

  Extent operator*(const Extent &other) const;
  /// The quotient, if the division is exact whatever the run-time values are.
  std::optional<Extent> divideBy(const Extent &divisor) const;
  bool operator==(const Extent &other) const;
  bool operator!=(const Extent &other) const { return !(*this == other); }

  OpFoldResult materialize(OpBuilder &builder, Location loc) const;
  static SmallVector<OpFoldResult> materialize(OpBuilder &builder, Location loc,
                                               ArrayRef<Extent> extents);

private:
  int64_t factor = 1;
  SmallVector<Value, 2> symbols;
};

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_EXTENT_H
