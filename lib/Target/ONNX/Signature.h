// A model's inputs and outputs, from what it declares and what the user fixes.

#ifndef FUSE_LIB_TARGET_ONNX_SIGNATURE_H
#define FUSE_LIB_TARGET_ONNX_SIGNATURE_H

#include "ModelFile.h"

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Target/ONNX/Import.h"

namespace mlir::fuse::onnx_import {

/// The inputs that a caller feeds. Those with an initializer are among them
/// only if they are overridable. Only dynamic dimensions have names.
llvm::Expected<std::vector<PortInfo>> getInputs(const onnx::GraphProto &graph,
                                                const ImportOptions &options,
                                                MLIRContext *context);

/// The names that `output` declares for the dynamic dimensions of `type`, or
/// nothing if there are none.
SmallVector<StringRef> getDimensionNames(const onnx::ValueInfoProto &output,
                                         ShapedType type);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SIGNATURE_H
