// The shapes of a model's inputs, from what it declares and what the user
// fixes.

#ifndef FUSE_LIB_TARGET_ONNX_SIGNATURE_H
#define FUSE_LIB_TARGET_ONNX_SIGNATURE_H

#include "ModelFile.h"

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Target/ONNX/Import.h"

namespace mlir::fuse::onnx_import {

/// The inputs that a caller feeds, which excludes those with an initializer.
/// Only dynamic dimensions have names.
llvm::Expected<std::vector<PortInfo>> getInputs(const onnx::GraphProto &graph,
                                                const ImportOptions &options,
                                                MLIRContext *context);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SIGNATURE_H
