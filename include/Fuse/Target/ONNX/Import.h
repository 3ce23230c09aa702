// Translates ONNX models to the fgraph dialect. See docs/onnx.md.

#ifndef FUSE_TARGET_ONNX_IMPORT_H
#define FUSE_TARGET_ONNX_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace mlir::fuse {

struct ImportOptions {
  /// Fixed shapes for inputs, by name. A named dimension that one of them fixes
  /// is fixed in every other input, unless they give it several sizes. A size
  /// of `ShapedType::kDynamic` stays as it is declared.
  llvm::StringMap<SmallVector<int64_t>> shapes;
  /// The shapes of a call that must be served. They fix nothing, but decide
  /// what is assumed of dynamic sizes.
  llvm::StringMap<SmallVector<int64_t>> example;
  /// Inputs that have an initializer, and are to be fed all the same.
  std::vector<std::string> overridable;

  /// Adds a shape written as `NAME:1x128`, `NAME:?x128`, or `NAME:` for a
  /// scalar.
  llvm::Error addShape(StringRef text);
};

/// Imports the model in a file as the function `@main`. Large weights stay on
/// disk, and the module refers to them by absolute path. On failure, emits a
/// diagnostic and returns null. Loads the dialects that it needs.
OwningOpRef<ModuleOp> importONNXFile(StringRef path, MLIRContext *context,
                                     const ImportOptions &options = {});

/// Imports a serialized model, which diagnostics call `name`. Large weights are
/// copied to resource blobs. With no folder, it can have no external data.
OwningOpRef<ModuleOp> importONNXBuffer(StringRef bytes, StringRef name,
                                       MLIRContext *context,
                                       const ImportOptions &options = {});

} // namespace mlir::fuse

#endif // FUSE_TARGET_ONNX_IMPORT_H
