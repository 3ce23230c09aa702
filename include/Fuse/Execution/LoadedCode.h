// Links an entry's machine code into this process.

#ifndef FUSE_EXECUTION_LOADEDCODE_H
#define FUSE_EXECUTION_LOADEDCODE_H

#include "Fuse/Runtime/Runtime.h"
#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <array>
#include <memory>
#include <string>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fuse {

/// The symbols of an entry's `plan` and `run`.
std::array<std::string, 2> getEntrySymbols(StringRef entry);

struct LoadedCode {
  /// With `perfMap`, lists the functions in /tmp/perf-<pid>.map. The code
  /// calls `launch` for `fuseLaunch`.
  static llvm::Expected<LoadedCode>
  load(std::unique_ptr<llvm::MemoryBuffer> object, StringRef entry,
       bool perfMap = false, decltype(&fuseLaunch) launch = fuseLaunch);

  FuseEntryPoint plan = nullptr, run = nullptr;
  /// Owns the code.
  std::shared_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_LOADEDCODE_H
