#include "OperatorTable.h"

#include "Limits.h"
#include "Refusals.h"

namespace mlir::fuse::onnx_import {

static std::string getQualifiedName(const onnx::NodeProto &node) {
  return node.domain().empty() ? node.op_type()
                               : node.domain() + "." + node.op_type();
}

static bool isTooNew(const InlinedNode &node) {
  return node.proto.domain().empty() && node.opset > kNewestOpset;
}

OperatorTable::OperatorTable() {
  for (ArrayRef<Operator> family : {
           getAttentionOperators(),      getBlockedOperators(),
           getCacheOperators(),          getContractionOperators(),
           getControlFlowOperators(),    getElementwiseOperators(),
           getFusedAttentionOperators(), getFusedNormOperators(),
           getFusedOperators(),          getGridOperators(),
           getIndexingOperators(),       getNormOperators(),
           getPositionOperators(),       getQLinearOperators(),
           getQuantizationOperators(),   getRandomOperators(),
           getReductionOperators(),      getResizeOperators(),
           getScatterOperators(),        getShapeOperators(),
           getWindowOperators(),
       })
    for (const Operator &op : family)
      operators[op.name] = &op;
}

const Operator *OperatorTable::find(const InlinedNode &node) const {
  const Operator *op = operators.lookup(getQualifiedName(node.proto));
  return op && node.opset >= op->since && !isTooNew(node) ? op : nullptr;
}

static void listNodes(const InlinedGraph &graph,
                      const DenseSet<const InlinedGraph *> &skipped,
                      SmallVectorImpl<const InlinedNode *> &nodes) {
  for (const InlinedNode &node : graph.nodes) {
    nodes.push_back(&node);
    for (const InlinedGraph &subgraph : node.subgraphs)
      if (!skipped.contains(&subgraph))
        listNodes(subgraph, skipped, nodes);
  }
}

llvm::Error
OperatorTable::check(const InlinedGraph &graph,
                     const DenseSet<const InlinedGraph *> &skipped) const {
  SmallVector<const InlinedNode *> nodes;
  listNodes(graph, skipped, nodes);
  std::map<std::string, SmallVector<StringRef>> unsupported;
  for (const InlinedNode &node : llvm::make_pointee_range(nodes)) {
    const onnx::NodeProto &proto = node.proto;
    if (isTooNew(node))
      return makeError("opset {0} is newer than {1}, the newest supported; "
                       "export the model for an older one",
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
  return makeError("unsupported operators:{0}\nExport the model without them, "
                   "{1}",
                   list, kUseAnotherRuntime);
}

} // namespace mlir::fuse::onnx_import
