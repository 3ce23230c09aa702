// Turns a model's graphs into lists of nodes that can be imported in order.

#ifndef FUSE_LIB_TARGET_ONNX_INLINEDNODES_H
#define FUSE_LIB_TARGET_ONNX_INLINEDNODES_H

#include "ModelFile.h"

#include "llvm/ADT/StringMap.h"

#include <map>
#include <vector>

namespace mlir::fuse::onnx_import {

struct InlinedGraph;

struct InlinedNode {
  /// Always has a name. The domain of the standard operators is empty.
  onnx::NodeProto proto;
  /// The version of its domain that it was written for, or 0 if none is named.
  int64_t opset;
  /// `proto` keeps only the names and types of these attributes.
  std::vector<InlinedGraph> subgraphs = {};
};

/// A name that it does not define is that of a value in a graph around it.
struct InlinedGraph {
  /// Of the node that has it.
  std::string attribute;
  /// Inputs that have an initializer are left out.
  std::vector<std::string> inputs, outputs;
  /// Null for a sparse one.
  llvm::StringMap<const onnx::TensorProto *> initializers;
  std::vector<InlinedNode> nodes;
};

/// Points into the model that it was made from.
struct InlinedModel {
  InlinedGraph graph;
  /// The functions' default attributes, which initializers may lie in.
  std::map<const onnx::FunctionProto *, std::vector<onnx::AttributeProto>>
      defaults;
};

/// Inlines the model's local functions, and sorts the nodes.
llvm::Expected<InlinedModel> inlineAndSortNodes(const onnx::ModelProto &model);

/// Puts each node after those that it or its subgraphs read. Fails on a cycle,
/// or on a value with no definition or several.
llvm::Error sortNodes(InlinedGraph &graph);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_INLINEDNODES_H
