// The passes of each stage.

#include "Fuse/Pipelines/Pipelines.h"

void mlir::fuse::buildTransformerPipeline(OpPassManager &manager,
                                          const PipelineOptions &options) {}
