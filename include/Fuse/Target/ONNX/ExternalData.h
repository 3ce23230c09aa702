// The files in which an ONNX model keeps its tensors.

#ifndef FUSE_TARGET_ONNX_EXTERNALDATA_H
#define FUSE_TARGET_ONNX_EXTERNALDATA_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <set>
#include <string>

namespace mlir::fuse {

/// The real path of the file that a tensor's `location` names. Fails if that
/// leads away from the model, whose path is absolute.
llvm::Expected<std::string> findExternalData(llvm::StringRef location,
                                             llvm::StringRef modelPath);

/// The paths of all data files that a model names, whether or not it needs
/// them. A file that is no ONNX model has none.
std::set<std::string> listExternalData(llvm::StringRef modelPath);

} // namespace mlir::fuse

#endif // FUSE_TARGET_ONNX_EXTERNALDATA_H
