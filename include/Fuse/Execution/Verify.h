// Checks a compiled model against the unfused scalar form of its graph.

#ifndef FUSE_EXECUTION_VERIFY_H
#define FUSE_EXECUTION_VERIFY_H

#include "Fuse/Execution/Model.h"

namespace mlir::fuse {

/// Runs `model`, which `options` made of `source`, and returns its largest
/// error as a fraction of the output's magnitude. Beyond `tolerance`, which by
/// default suits the graph's narrowest float, it fails with the first kernel
/// that differs and the rules that made it.
llvm::Expected<double> verifyModel(const Model &model, const Source &source,
                                   const CompileOptions &options,
                                   ArrayRef<TensorRef> inputs,
                                   std::optional<double> tolerance = {});

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_VERIFY_H
