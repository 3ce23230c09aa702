// What describing a CPU needs to know of its architecture, beyond LLVM's
// tables.

#ifndef FUSE_LIB_CODEGEN_CPU_FAMILY_H
#define FUSE_LIB_CODEGEN_CPU_FAMILY_H

#include "Fuse/Target/CPU/Target.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::fuse {

/// The CPUs of one architecture.
struct Family {
  /// Those that Fuse compiles for from any machine.
  static ArrayRef<Family> getAll();
  static const Family *find(const llvm::Triple &triple);

  /// As users spell it.
  StringRef triple;
  /// The CPU whose code runs on all others.
  StringRef baseline;
  /// What tells a CPU with a 64-bit mode, if there are others.
  StringRef requiredFeatures;
  /// Whether LLVM detects each extension of a host. Its other features are then
  /// tuning hints, which the CPU's name brings back.
  bool detectsAllExtensions;
  /// Adds LLVM's code generator to its registry, if LLVM was built with it.
  void (*registerBackend)();
  /// Sets the vectors and the caches, from the name and the features.
  void (*describeCore)(Target &);
};

Family getAArch64Family();
Family getX86Family();

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_CPU_FAMILY_H
