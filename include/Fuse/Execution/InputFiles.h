// The files that a command reads, which it must not overwrite.

#ifndef FUSE_EXECUTION_INPUTFILES_H
#define FUSE_EXECUTION_INPUTFILES_H

#include "Fuse/Execution/Compiler.h"
#include "llvm/Support/FileSystem/UniqueID.h"

namespace mlir::fuse {

/// Knows files by their identity, so no link or other spelling hides one.
class InputFiles {
public:
  InputFiles() = default;
  /// All that compiling `module`, which was loaded from `source`, rests on.
  InputFiles(const Source &source, const CompileOptions &options,
             ModuleOp module);

  /// "-" is the standard input. False if it is known, or no regular file.
  bool add(StringRef path);
  /// A file of rules, and those that it includes.
  void addRules(StringRef path);
  /// The files that hold the constants within `root`.
  void addWeights(Operation *root);

  /// Fails if one of `outputs` is an input.
  llvm::Error checkOutputs(ArrayRef<std::string> outputs) const;

private:
  std::map<llvm::sys::fs::UniqueID, std::string> paths;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_INPUTFILES_H
