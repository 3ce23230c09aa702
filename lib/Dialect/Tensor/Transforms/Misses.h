// What the passes that report near misses of kernel rules share.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_MISSES_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_MISSES_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/IR/Remarks.h"

namespace mlir::ftensor {

inline std::string getFirstNode(Operation *op) {
  SmallVector<std::string> nodes = fuse::getSourceNodes(op->getLoc());
  return nodes.empty() ? op->getName().getStringRef().str() : nodes.front();
}

/// Emits the remark, and returns the entry for the report.
inline fuse::MissInfo remarkOnMiss(Operation *kernel, StringRef family,
                                   const std::string &reason) {
  remark::missed(kernel->getLoc(),
                 remark::RemarkOpts::name(family).category("fuse"))
      << remark::reason("{0}", reason);
  return {family.str(), getFirstNode(kernel), reason};
}

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_MISSES_H
