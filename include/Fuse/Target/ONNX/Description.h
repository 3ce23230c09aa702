// What an ONNX model declares of itself.

#ifndef FUSE_TARGET_ONNX_DESCRIPTION_H
#define FUSE_TARGET_ONNX_DESCRIPTION_H

#include "llvm/Support/JSON.h"

namespace mlir::fuse {

/// The metadata, inputs and outputs of a serialized model, whether or not Fuse
/// can import it. It reads no weights. docs/abi.md lists the keys.
llvm::Expected<llvm::json::Value> describeONNX(llvm::StringRef bytes);

} // namespace mlir::fuse

#endif // FUSE_TARGET_ONNX_DESCRIPTION_H
