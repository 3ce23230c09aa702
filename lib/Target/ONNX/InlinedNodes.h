// Turns a model's graph into a flat list of nodes that can be imported in
// order.

#ifndef FUSE_LIB_TARGET_ONNX_INLINEDNODES_H
#define FUSE_LIB_TARGET_ONNX_INLINEDNODES_H

#include "ModelFile.h"

#include <vector>

namespace mlir::fuse::onnx_import {

struct InlinedNode {
  /// Always has a name. The domain of the standard operators is empty.
  onnx::NodeProto proto;
  /// The version of its domain that it was written for, or 0 if none is named.
  int64_t opset;
};

/// Inlines the model's local functions, and puts each node after those that it
/// reads. Fails on a cycle, or on a value with no definition or several.
llvm::Expected<std::vector<InlinedNode>>
inlineAndSortNodes(const onnx::ModelProto &model);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_INLINEDNODES_H
