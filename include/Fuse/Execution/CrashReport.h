// Says whose fault a crash of the compiler is, and how to reproduce it.

#ifndef FUSE_EXECUTION_CRASHREPORT_H
#define FUSE_EXECUTION_CRASHREPORT_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

#include <string>
#include <vector>

namespace mlir {
class PassManager;
} // namespace mlir

namespace mlir::fuse {

/// The text to print. It gives `command` as a shell would take it.
std::string describeCrash(ArrayRef<std::string> command);

/// For a compilation within another program. While it lives, a crash of this
/// thread prints `text`, and then goes to the handler that the program had.
class CrashReport {
public:
  explicit CrashReport(std::string text);
  CrashReport(const CrashReport &) = delete;
  CrashReport &operator=(const CrashReport &) = delete;
  ~CrashReport();

  /// Extends this thread's report to the threads that run `manager`'s passes.
  static void follow(PassManager &manager);

private:
  std::string text;
  const std::string *outerText;
  /// Where the handler runs after a stack overflow, unless the thread had one.
  std::vector<char> signalStack;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_CRASHREPORT_H
