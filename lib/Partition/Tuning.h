// Times kernels with and without a backend, and keeps the times in a file.

#ifndef FUSE_LIB_PARTITION_TUNING_H
#define FUSE_LIB_PARTITION_TUNING_H

#include "Fuse/Partition/Backend.h"

#include <map>

namespace mlir::fuse {

class Tuning {
public:
  /// Reads `path` if it exists. An empty one is a file in the user's cache.
  static llvm::Expected<Tuning> open(StringRef path, KernelTimer timer);

  /// Runs `kernel` alone, unless the file has its times for this machine.
  llvm::Expected<Timing> measure(ftensor::KernelOp kernel,
                                 const Backend &backend, const Target &target,
                                 int64_t threads);

  /// Replaces the file in one step, if anything was measured.
  llvm::Error save();

private:
  llvm::Error read();

  std::string path;
  KernelTimer timer = nullptr;
  /// By a hash of the kernel, the machine and the backend.
  std::map<std::string, Timing> timings;
  bool isChanged = false;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_PARTITION_TUNING_H
