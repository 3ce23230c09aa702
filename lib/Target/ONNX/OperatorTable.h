// All the operators that the importer has, by name.

#ifndef FUSE_LIB_TARGET_ONNX_OPERATORTABLE_H
#define FUSE_LIB_TARGET_ONNX_OPERATORTABLE_H

#include "Node.h"

namespace mlir::fuse::onnx_import {

class OperatorTable {
public:
  OperatorTable();
  /// Null if the node's operator is not supported in its opset.
  const Operator *find(const InlinedNode &node) const;
  /// Null if no operator has this name.
  const Operator *find(StringRef name) const { return operators.lookup(name); }
  /// Lists every operator that is not supported, also in the subgraphs that are
  /// not `skipped`.
  llvm::Error check(const InlinedGraph &graph,
                    const DenseSet<const InlinedGraph *> &skipped = {}) const;

private:
  llvm::StringMap<const Operator *> operators;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_OPERATORTABLE_H
