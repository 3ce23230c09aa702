// The dialects of the tools that work on any IR.

#ifndef FUSE_TOOLS_TOOLDIALECTS_H
#define FUSE_TOOLS_TOOLDIALECTS_H

#include "Fuse/Dialect/DNNL/Transforms/Backend.h"
#include "Fuse/Registration.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

namespace mlir::fuse {

/// Adds Fuse's dialects to all that `mlir-opt` has. A context loads one only
/// when the IR or a pass needs it.
inline void registerToolDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  dnnl::registerBackend(registry);
}

} // namespace mlir::fuse

#endif // FUSE_TOOLS_TOOLDIALECTS_H
