// What `tune=true` runs kernels with.

#ifndef FUSE_EXECUTION_KERNELTIMER_H
#define FUSE_EXECUTION_KERNELTIMER_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::fuse {

/// Lets the partitioner time kernels in this process. `Compiler` does this.
void registerKernelTimer(DialectRegistry &registry);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_KERNELTIMER_H
