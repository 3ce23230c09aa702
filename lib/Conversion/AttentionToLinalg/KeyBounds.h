// The range of keys that a causal or sliding mask leaves to a task.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_KEYBOUNDS_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_KEYBOUNDS_H

#include "AttentionFunction.h"

namespace mlir::fuse {

/// The keys from `begin` up to `end`.
struct KeyRange {
  OpFoldResult begin, end;
};

class KeyBounds {
public:
  /// Calls the functions that find the bounds, in vectors of `lanes`, and makes
  /// their results inputs of `function`.
  KeyBounds(AttentionFunction &function, int64_t lanes, const Extent &isTaken,
            Lowering &lowering);

  /// For the part of the function that is being computed. The other keys would
  /// leave its results exactly as they are.
  KeyRange emitRange() const;

  /// What the score is where the mask changes nothing: a value of the prologue
  /// that needs only the product. Null if there is no such value.
  Value getUnmaskedScore() const { return unmasked; }
  /// The end of the keys from `begin` on whose scores are all that.
  OpFoldResult emitUnmaskedEnd(OpFoldResult begin) const;

private:
  Value findExtreme(size_t bound, bool isMax) const;

  AttentionFunction &function;
  Value unmasked;
  /// Positions among the function's inputs. There are three bounds.
  size_t firstBound;
  std::optional<size_t> squares;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_KEYBOUNDS_H
