// The passes that move a module from one dialect to the next.

#ifndef FUSE_CONVERSION_PASSES_H
#define FUSE_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Conversion/Passes.h.inc"

} // namespace mlir::fuse

#endif // FUSE_CONVERSION_PASSES_H
