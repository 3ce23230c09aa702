// The passes that hand kernels to backends.

#ifndef FUSE_PARTITION_PASSES_H
#define FUSE_PARTITION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Partition/Passes.h.inc"

} // namespace mlir::fuse

#endif // FUSE_PARTITION_PASSES_H
