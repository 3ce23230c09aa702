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

private:
  AttentionFunction &function;
  /// Positions among the function's inputs.
  size_t begins, ends;
  std::optional<size_t> squares;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_KEYBOUNDS_H
