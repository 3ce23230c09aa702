// Reads an ONNX model, leaving its large weights where they are.

#ifndef FUSE_LIB_TARGET_ONNX_MODELFILE_H
#define FUSE_LIB_TARGET_ONNX_MODELFILE_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <onnx/onnx_pb.h>

namespace mlir::fuse::onnx_import {

/// Tensors up to this size are written out in the IR.
inline constexpr int64_t kMaxInlineBytes = 1024;

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// A parsed model, and where its weights can be found.
struct ModelFile {
  /// Parses `bytes`, which must outlive the result. `path` is the file that
  /// holds them, or empty.
  static llvm::Expected<ModelFile> parse(StringRef bytes, StringRef path);

  /// Large `raw_data` has become external data with an empty location, whose
  /// offset is into `bytes`.
  onnx::ModelProto proto;
  StringRef bytes;
  std::string path;
};

/// The payloads of a message's string or message fields with this number, even
/// if the field is newer than the ONNX library.
SmallVector<std::string> getFields(const google::protobuf::MessageLite &message,
                                   int number);

/// The element type for a `TensorProto::DataType`.
llvm::Expected<Type> convertElementType(int64_t dataType, MLIRContext *context);

/// Checks a shape, which may be dynamic, against the limits.
llvm::Error checkShape(ArrayRef<int64_t> shape);

/// A value for `fgraph.constant`: inline, in a file or in a resource blob. For
/// elements of 4 bits it is the list of bytes that hold them in pairs.
llvm::Expected<TypedAttr> convertTensor(const onnx::TensorProto &tensor,
                                        const ModelFile &model,
                                        MLIRContext *context);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_MODELFILE_H
