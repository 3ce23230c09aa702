// The passes that hold the pipeline together.

#ifndef FUSE_PIPELINES_PASSES_H
#define FUSE_PIPELINES_PASSES_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Fuse/Pipelines/Passes.h.inc"

} // namespace mlir::fuse

#endif // FUSE_PIPELINES_PASSES_H
