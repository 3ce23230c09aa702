// Lets a signal handler or another thread end a compilation.

#ifndef FUSE_EXECUTION_INTERRUPT_H
#define FUSE_EXECUTION_INTERRUPT_H

#include "llvm/Support/Error.h"

#include <csignal>

namespace mlir {
class PassManager;
} // namespace mlir

namespace mlir::fuse {

/// A flag that its owner sets. Copies watch the same one.
class Interrupt {
public:
  /// Has this thread's compilations fail once `*flag` is not 0. It may be null.
  static void watch(const volatile std::sig_atomic_t *flag);
  /// What this thread watches.
  static Interrupt get();

  bool isSet() const { return flag && *flag; }
  llvm::Error check() const;
  /// Has `manager` fail before its next pass once the flag is set.
  void follow(PassManager &manager) const;

private:
  const volatile std::sig_atomic_t *flag = nullptr;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_INTERRUPT_H
