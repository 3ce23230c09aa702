// The wording of what the importer does not take, with a next step.

#ifndef FUSE_LIB_TARGET_ONNX_REFUSALS_H
#define FUSE_LIB_TARGET_ONNX_REFUSALS_H

#include "ModelFile.h"

#include "mlir/IR/Value.h"

namespace mlir::fuse::onnx_import {

inline constexpr llvm::StringLiteral kUseAnotherRuntime =
    "or run it with ONNX Runtime";

/// For a `TensorProto::DataType` that has no counterpart.
llvm::Error refuseElementType(int64_t dataType);
/// For a type that is no tensor.
llvm::Error refuseType(const onnx::TypeProto &type);

/// Why something is not known when compiling.
struct Origin {
  /// Ends a message. `fuse_mlir.backend` reads the input's name from that.
  std::string describeInput() const;

  /// An input of the model whose values it takes, or null.
  BlockArgument input = nullptr;
  /// Whether it takes a dynamic size.
  bool isDynamic = false;
};

/// Of the elements of `tensors`, and of the sizes of `shaped`.
Origin findOrigin(ArrayRef<Value> tensors, ArrayRef<Value> shaped);
/// Whether `message` has what `describeInput` gives.
bool namesInput(StringRef message);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_REFUSALS_H
