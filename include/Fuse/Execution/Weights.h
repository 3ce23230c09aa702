// Builds the buffer of weights that an entry's code reads.

#ifndef FUSE_EXECUTION_WEIGHTS_H
#define FUSE_EXECUTION_WEIGHTS_H

#include "Fuse/Execution/Compiler.h"
#include "Fuse/Execution/Tensor.h"

namespace mlir::fuse {

/// Follows `entry.weights` of the fully lowered `module`. A source in a file is
/// in memory only during its lifetime.
llvm::Expected<Buffer> buildWeights(Compiler &compiler, ModuleOp module,
                                    const EntryInfo &entry);

/// What ties a weights file to its object: a hash of the contents.
uint64_t identifyWeights(StringRef weights);

/// Writes the file that `fuseMapWeights` reads.
void writeWeightsFile(raw_ostream &os, StringRef weights, uint64_t id);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_WEIGHTS_H
