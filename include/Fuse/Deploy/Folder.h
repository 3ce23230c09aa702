// A compiled model as a shared library, a C header and a weights file. See
// docs/deployment.md.

#ifndef FUSE_DEPLOY_FOLDER_H
#define FUSE_DEPLOY_FOLDER_H

#include "Fuse/Execution/Program.h"

namespace mlir::fuse {

inline constexpr llvm::StringLiteral kDefaultModelName = "model";

/// The paths of a model's three files.
std::vector<std::string> listModelFiles(StringRef folder, StringRef name);

/// Fails if `name` is no C identifier, or if saving would replace a file that
/// Fuse did not write.
llvm::Error checkCanSave(StringRef folder, StringRef name);

/// Writes libNAME.so, NAME.h and NAME.weights, or on failure none of them.
/// Linking takes the system's C compiler.
llvm::Error saveProgram(const Program &program, StringRef folder,
                        StringRef name = kDefaultModelName);

/// The name of the folder's only model, or else the default.
llvm::Expected<std::string> findModel(StringRef folder);

/// Reads the program back. An empty `name` is that of `findModel`.
/// With `mapWeights` the weights stay in their file, which
/// processes then share and nothing may write to.
llvm::Expected<Program> loadProgram(StringRef folder, StringRef name = "",
                                    bool mapWeights = false);

} // namespace mlir::fuse

#endif // FUSE_DEPLOY_FOLDER_H
