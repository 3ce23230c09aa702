// The inputs of fuse-run: from files, or else random.

#ifndef FUSE_TOOLS_FUSE_RUN_INPUTS_H
#define FUSE_TOOLS_FUSE_RUN_INPUTS_H

#include "Fuse/Execution/Model.h"

namespace mlir::fuse {

/// Reads `files`, each written as NAME=x.npy. If there are none, or if
/// `fillMissing`, the other inputs are random, in `shapes` where it has them.
llvm::Expected<std::vector<Tensor>> makeInputs(const Model &model,
                                               ArrayRef<std::string> files,
                                               const ImportOptions &shapes,
                                               bool fillMissing, uint64_t seed);

} // namespace mlir::fuse

#endif // FUSE_TOOLS_FUSE_RUN_INPUTS_H
