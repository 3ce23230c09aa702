// What each loop of an attention kernel stands for.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_ATTENTIONROLES_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_ATTENTIONROLES_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Target/CPU/Target.h"

namespace mlir::fuse {

/// The loops with a role. Every other one is a batch.
struct AttentionRoles {
  /// Adds a loop of extent 1 for each role that has none.
  static AttentionRoles assign(ftensor::Kernel &kernel, ValueRange factors);

  unsigned query, key, depth, feature;
};

/// The rows and columns of a register tile.
std::pair<int64_t, int64_t> chooseTile(const Target &target, Type type,
                                       int64_t columns);

/// How many of the `queries`, which may be dynamic, one task takes.
int64_t chooseQueryLanes(const Target &target, Type type, int64_t queries);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_ATTENTIONROLES_H
