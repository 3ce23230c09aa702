// Sorts the nodes of a graph and of its subgraphs topologically.

#include "InlinedNodes.h"

#include "llvm/ADT/Sequence.h"

#include <queue>

namespace mlir::fuse::onnx_import {

/// The values that a graph takes from those around it, each with a node that
/// reads it. That is empty for an output.
using Captures = std::map<std::string, std::string>;
/// For each node, the nodes whose outputs it reads.
using Producers = std::vector<SmallVector<size_t>>;

static llvm::Error sortGraph(InlinedGraph &graph, Captures &captures);

static llvm::Expected<Producers> findProducers(InlinedGraph &graph,
                                               Captures &captures) {
  llvm::StringMap<std::optional<size_t>> definitions;
  for (StringRef name : graph.initializers.keys())
    definitions.try_emplace(name);
  for (const std::string &input : graph.inputs)
    definitions.try_emplace(input);
  for (auto [index, node] : llvm::enumerate(graph.nodes))
    for (const std::string &output : node.proto.output())
      if (!output.empty() && !definitions.try_emplace(output, index).second)
        return makeError("node '{0}' defines '{1}', which is already defined",
                         node.proto.name(), output);
  for (const std::string &output : graph.outputs)
    if (!definitions.contains(output))
      captures.try_emplace(output);

  Producers producers(graph.nodes.size());
  for (auto [node, sources] : llvm::zip_equal(graph.nodes, producers)) {
    Captures reads;
    for (const std::string &input : node.proto.input())
      if (!input.empty())
        reads.try_emplace(input, node.proto.name());
    for (InlinedGraph &subgraph : node.subgraphs)
      if (llvm::Error error = sortGraph(subgraph, reads))
        return error;
    for (const auto &read : reads) {
      if (!definitions.contains(read.first))
        captures.insert(read);
      else if (std::optional<size_t> producer = definitions.lookup(read.first))
        sources.push_back(*producer);
    }
  }
  return producers;
}

static llvm::Error sortGraph(InlinedGraph &graph, Captures &captures) {
  llvm::Expected<Producers> producers = findProducers(graph, captures);
  if (!producers)
    return producers.takeError();
  std::vector<InlinedNode> nodes = std::exchange(graph.nodes, {});

  // Taking the earliest ready node leaves a sorted graph as it is.
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  std::vector<SmallVector<size_t>> readers(nodes.size());
  std::vector<size_t> waitsFor;
  for (auto [index, sources] : llvm::enumerate(*producers)) {
    waitsFor.push_back(sources.size());
    if (sources.empty())
      ready.push(index);
    for (size_t source : sources)
      readers[source].push_back(index);
  }
  while (!ready.empty()) {
    size_t index = ready.top();
    ready.pop();
    graph.nodes.push_back(std::move(nodes[index]));
    for (size_t reader : readers[index])
      if (--waitsFor[reader] == 0)
        ready.push(reader);
  }
  if (graph.nodes.size() == nodes.size())
    return llvm::Error::success();

  // Going back through waiting nodes must come round to one on a cycle.
  auto isWaiting = [&](size_t index) { return waitsFor[index] != 0; };
  size_t index = *llvm::find_if(llvm::seq(nodes.size()), isWaiting);
  for (DenseSet<size_t> seen; seen.insert(index).second;)
    index = *llvm::find_if((*producers)[index], isWaiting);
  return makeError("the graph has a cycle through node '{0}'",
                   nodes[index].proto.name());
}

llvm::Error sortNodes(InlinedGraph &graph) {
  Captures undefined;
  if (llvm::Error error = sortGraph(graph, undefined))
    return error;
  if (undefined.empty())
    return llvm::Error::success();
  const auto &[name, reader] = *undefined.begin();
  return reader.empty()
             ? makeError("nothing defines the output '{0}'", name)
             : makeError("node '{0}' reads '{1}', which nothing defines",
                         reader, name);
}

} // namespace mlir::fuse::onnx_import
