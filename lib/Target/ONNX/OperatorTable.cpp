#include "OperatorTable.h"

#include "Limits.h"

namespace mlir::fuse::onnx_import {

static std::string getQualifiedName(const onnx::NodeProto &node) {
  return node.domain().empty() ? node.op_type()
                               : node.domain() + "." + node.op_type();
}

OperatorTable::OperatorTable() {
  for (ArrayRef<Operator> family : {
           getAttentionOperators(),
           getContractionOperators(),
           getElementwiseOperators(),
           getFusedAttentionOperators(),
           getFusedNormOperators(),
           getFusedOperators(),
           getIndexingOperators(),
           getQLinearOperators(),
           getQuantizationOperators(),
           getReductionOperators(),
           getShapeOperators(),
           getWindowOperators(),
       })
    for (const Operator &op : family)
      operators[op.name] = &op;
}

const Operator *OperatorTable::find(const InlinedNode &node) const {
  const Operator *op = operators.lookup(getQualifiedName(node.proto));
  return op && node.opset >= op->since ? op : nullptr;
}

llvm::Error OperatorTable::check(ArrayRef<InlinedNode> nodes) const {
  std::map<std::string, SmallVector<StringRef>> unsupported;
  for (const auto &node : nodes) {
    const onnx::NodeProto &proto = node.proto;
    if (proto.domain().empty() && node.opset > kNewestOpset)
      return makeError("opset {0} is newer than {1}, the newest supported",
                       node.opset, kNewestOpset);
    if (find(node))
      continue;
    std::string name = getQualifiedName(proto);
    if (proto.domain() == "com.microsoft.nchwc")
      return makeError("node '{0}' ({1}) has a layout that ONNX Runtime chose "
                       "for one machine; take the original model, or optimize "
                       "it at ORT_ENABLE_EXTENDED",
                       proto.name(), name);
    if (const Operator *op = operators.lookup(name))
      name += llvm::formatv(" before opset {0}", op->since);
    unsupported[name].push_back(proto.name());
  }
  if (unsupported.empty())
    return llvm::Error::success();
  std::string list;
  for (const auto &[name, users] : unsupported)
    list += users.size() == 1
                ? llvm::formatv("\n  {0}: 1 node, '{1}'", name, users[0]).str()
                : llvm::formatv("\n  {0}: {1} nodes, such as '{2}'", name,
                                users.size(), users[0])
                      .str();
  return makeError("unsupported operators:{0}", list);
}

} // namespace mlir::fuse::onnx_import
