// Makes Fuse known to a context and to a pass pipeline parser.

#ifndef FUSE_REGISTRATION_H
#define FUSE_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::fuse {

/// Adds Fuse's dialects, the upstream ones that it lowers through with their
/// interfaces, and the translation to LLVM IR.
void registerDialects(DialectRegistry &registry);

/// Registers Fuse's passes and `fuse-transformer-pipeline`.
void registerPasses();

} // namespace mlir::fuse

#endif // FUSE_REGISTRATION_H
