// The built-in families of rules.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_FAMILIES_H
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_FAMILIES_H

#include "Predicates.h"

namespace mlir::fgraph {

struct Family {
  StringRef name;
  void (*populate)(RewritePatternSet &patterns);
  /// Why the family did not apply at an op that is left over, if it nearly did.
  /// Null for a family that has no near misses.
  Verdict (*explain)(Operation *op);
  /// Its rules would take ops that larger rules need, so they wait for those.
  bool isLate = false;
  /// The same as `explain`, for a reduction that no such reason accounts for.
  Verdict (*explainRest)(Operation *op) = nullptr;
};

ArrayRef<Family> getFamilies();

} // namespace mlir::fgraph

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_FAMILIES_H
