// Makes Fuse known to a context and to a pass pipeline parser.

#ifndef FUSE_REGISTRATION_H
#define FUSE_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::fuse {

/// Adds Fuse's dialects, the upstream ones that it lowers through with their
/// interfaces, and the translation to LLVM IR. It adds no backend: for oneDNN,
/// call `dnnl::registerBackend` too.
void registerDialects(DialectRegistry &registry);

/// Registers Fuse's passes, `fuse-transformer-pipeline`, and the upstream
/// passes in that.
void registerPasses();

} // namespace mlir::fuse

#endif // FUSE_REGISTRATION_H
