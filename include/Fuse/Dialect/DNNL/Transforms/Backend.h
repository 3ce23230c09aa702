// oneDNN as a backend of the partitioner.

#ifndef FUSE_DIALECT_DNNL_TRANSFORMS_BACKEND_H
#define FUSE_DIALECT_DNNL_TRANSFORMS_BACKEND_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::dnnl {

/// Adds the dnnl dialect, its bufferization, and the backend "onednn". In a
/// build without oneDNN, that refuses every kernel.
void registerBackend(DialectRegistry &registry);

} // namespace mlir::dnnl

#endif // FUSE_DIALECT_DNNL_TRANSFORMS_BACKEND_H
