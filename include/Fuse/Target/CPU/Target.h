// The one description of a CPU that every code generation decision reads.

#ifndef FUSE_TARGET_CPU_TARGET_H
#define FUSE_TARGET_CPU_TARGET_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <string>

namespace llvm {
class Target;
} // namespace llvm

namespace mlir::fuse {

struct Target {
  std::string triple, cpu;
  /// In LLVM's syntax, with all that the CPU's name implies: "+avx2,+fma".
  std::string features;
  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  /// The data caches of one core.
  int64_t l1Bytes = 32 << 10;
  int64_t l2Bytes = 512 << 10;

  bool hasFeature(StringRef name) const;
  /// Whether it has another architecture than this machine.
  bool isForeign() const;

  /// Fails if it is foreign.
  llvm::Error checkArchitecture() const;
  /// Fails, naming what is missing, unless this machine can run its code.
  llvm::Error checkRunsOnHost() const;
  /// LLVM's code generator for `triple`.
  llvm::Expected<const llvm::Target &> getBackend() const;

  /// Describes "native", or an LLVM CPU name. An empty `triple` is the host's.
  /// For a foreign one, "native" is what all CPUs of that architecture have.
  static llvm::Expected<Target> describe(StringRef cpu, StringRef triple = "");

  /// Reads the attribute `fuse.target` of the module that is or holds `op`.
  /// Fields that it leaves out come from describing its `cpu`, and a module
  /// without it is for "native". Emits an error if it is malformed.
  static FailureOr<Target> lookup(Operation *op);
  void attachTo(ModuleOp module) const;
};

} // namespace mlir::fuse

#endif // FUSE_TARGET_CPU_TARGET_H
