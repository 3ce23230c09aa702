// The part of a tensor that its readers want, and what that asks of the
// operands of the op that makes it.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_CUTS_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_CUTS_H

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"

namespace mlir::fgraph {

/// A slice along one axis. A reshape may have merged that axis with others, so
/// it is seen as [outer, extent, inner], and the slice is of the middle one.
struct Cut {
  bool isPlain() const { return outer == 1 && inner == 1; }
  /// What is left of the axis.
  fuse::Size getLength() const { return outer * size * inner; }
  bool operator==(const Cut &other) const {
    return axis == other.axis && offset == other.offset && size == other.size &&
           step == other.step && outer == other.outer && inner == other.inner &&
           mayFail == other.mayFail;
  }

  int64_t axis;
  fuse::Size offset, size;
  int64_t step;
  /// Of the op that asked for it.
  Location origin;
  /// A plain cut leaves `extent` to its tensor.
  fuse::Size outer = 1, extent = fuse::Size::invalid(), inner = 1;
  /// Whether it stands for a gather's index that may be out of range.
  bool mayFail = false;
};
/// At most one for each axis.
using Cuts = SmallVector<Cut, 1>;

/// A cut of an operand that its op can work on.
struct Need {
  OpOperand *operand;
  Cut cut;
  /// What the result then is cut to. None if the op only takes that very cut.
  std::optional<Cut> gives;
};

/// All the needs for those of the `wanted` cuts that the op of `result` can
/// pass on to its operands, and for those that it takes itself.
SmallVector<Need, 1> findNeeds(OpResult result, ArrayRef<Cut> wanted,
                               fuse::SizeAnalysis &sizes);

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_CUTS_H
