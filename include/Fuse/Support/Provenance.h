// Where an op came from: its location holds the source nodes that it replaced
// and the rules that made it.

#ifndef FUSE_SUPPORT_PROVENANCE_H
#define FUSE_SUPPORT_PROVENANCE_H

#include "mlir/IR/Location.h"

#include <string>

namespace mlir::fuse {

/// The names in `loc`, or "file:line:column" for a node that has none. In
/// order, without duplicates.
SmallVector<std::string> getSourceNodes(Location loc);

/// The rules that `withRule` recorded in `loc`, earliest first, without
/// duplicates.
SmallVector<std::string> getRules(Location loc);

/// `loc`, with a record that `rule` made the op.
Location withRule(Location loc, StringRef rule);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_PROVENANCE_H
