// Writes files that appear whole or not at all.

#ifndef FUSE_SUPPORT_OUTPUTFILES_H
#define FUSE_SUPPORT_OUTPUTFILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir::fuse {

/// Holds files back until all of them have been written.
class OutputFiles {
public:
  using Writer = function_ref<void(raw_ostream &)>;

  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles() { discard(); }

  /// "-" is the standard output. It, devices and pipes are written at once.
  /// A file that is replaced keeps its permissions, and a link stays a link.
  llvm::Error add(StringRef path, Writer write);
  llvm::Error commit();

private:
  struct Pending {
    std::string temporary, path;
    /// The file, if it has no name yet, or else -1.
    int unnamed;
  };

  void discard();

  std::vector<Pending> pending;
};

/// Writes a single file.
llvm::Error writeFile(StringRef path, OutputFiles::Writer write);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_OUTPUTFILES_H
