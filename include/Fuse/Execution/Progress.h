// Shows on a terminal what a long compilation is doing.

#ifndef FUSE_EXECUTION_PROGRESS_H
#define FUSE_EXECUTION_PROGRESS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringRef.h"

#include <memory>

namespace mlir {
class PassManager;
} // namespace mlir

namespace mlir::fuse {

/// One line on the standard error. It is there only during a step, so it never
/// mixes with results or messages.
class Progress {
public:
  Progress();
  ~Progress();

  /// Has an effect only if the standard error is a terminal. Nothing shows for
  /// the first second.
  void enable();

  /// Names what goes on, until the result is destroyed.
  [[nodiscard]] auto step(StringRef name) {
    show(name);
    return llvm::scope_exit([this] { show(""); });
  }

  /// Makes a step of each of `manager`'s outermost passes.
  void follow(PassManager &manager);

private:
  class Display;
  class Follower;

  void show(StringRef step);

  std::unique_ptr<Display> display;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_PROGRESS_H
