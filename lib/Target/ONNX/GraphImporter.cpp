// Looks values up from the innermost graph outwards.

#include "GraphImporter.h"

#include "Refusals.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::fuse::onnx_import {

Reads Reads::of(const InlinedGraph &graph) {
  Reads reads;
  reads.always.insert_range(graph.outputs);
  for (const InlinedNode &node : graph.nodes) {
    reads.always.insert_range(node.proto.input());
    std::optional<DenseSet<StringRef>> common;
    for (const InlinedGraph &subgraph : node.subgraphs) {
      Reads inner = of(subgraph);
      reads.ever.insert_range(inner.ever);
      common = common ? llvm::set_intersection(*common, inner.always)
                      : std::move(inner.always);
    }
    if (common)
      reads.always.insert_range(*common);
  }
  reads.ever.insert_range(reads.always);
  return reads;
}

bool GraphImporter::assumeName(StringRef name, const Size &size) {
  for (const Scope &scope : scopes)
    if (scope.namedSizes.contains(name))
      return builder.getChecks().assume(equal(size, scope.namedSizes.at(name)));
  scopes.back().namedSizes[name] = size;
  return true;
}

Value GraphImporter::loadInitializer(const onnx::TensorProto *proto) {
  if (!proto)
    return builder.fail("sparse initializers are not supported; export the "
                        "model with dense ones, {0}",
                        kUseAnotherRuntime);
  TypedAttr &value = model.weights[proto];
  if (!value)
    if (llvm::Error error =
            convertTensor(*proto, model.file, builder.getTypes().getContext())
                .moveInto(value))
      return builder.fail(std::move(error));
  return builder.fromData(*proto, value);
}

Value GraphImporter::find(StringRef name) {
  for (const Scope &scope : llvm::reverse(scopes)) {
    if (Value value = scope.values.lookup(name))
      return value;
    if (scope.graph->initializers.contains(name)) {
      Value value = loadInitializer(scope.graph->initializers.at(name));
      builder.blame("initializer '" + name + "'");
      return value;
    }
  }
  return builder.fail("nothing defines '{0}'", name);
}

Tensor GraphImporter::lookup(StringRef name) {
  // A weight is not a node, so it has no name to show in a kernel's report.
  builder.setLocation(builder.getTypes().getUnknownLoc());
  Tensor tensor = builder.wrap(builder.hasFailed() ? Value() : find(name));
  define(name, tensor);
  return tensor;
}

void GraphImporter::addNode(const InlinedNode &inlined) {
  const onnx::NodeProto &proto = inlined.proto;
  const Operator *op = model.operators.find(inlined);
  if (!op) {
    hasMetUnsupported = true;
    builder.fail("an operator is not supported");
    return;
  }
  SmallVector<std::optional<Tensor>> inputs(proto.input_size());
  for (auto [input, name] : llvm::zip_equal(inputs, proto.input()))
    if (!name.empty())
      input = lookup(name);

  builder.setLocation(
      NameLoc::get(builder.getTypes().getStringAttr(proto.name())),
      "node '" + proto.name() + "': ");
  Node node(inlined, std::move(inputs), model.file, builder, *this);
  Results results = builder.hasFailed() ? Results() : op->import(node, builder);
  node.checkAllWasRead();
  for (auto [index, name] : llvm::enumerate(proto.output())) {
    if (name.empty())
      continue;
    if (index < results.size())
      define(name, results[index]);
    else
      builder.fail("output {0} is one too many", index);
  }
  builder.blame("node '" + proto.name() + "' (" + op->name + ")",
                node.describeDataSizes());
}

SmallVector<Tensor> GraphImporter::addSubgraph(const InlinedGraph &graph,
                                               ArrayRef<Tensor> inputs) {
  if (inputs.size() != graph.inputs.size())
    builder.fail("'{0}' has {1} inputs, but gets {2}", graph.attribute,
                 graph.inputs.size(), inputs.size());
  if (builder.hasFailed())
    return {};
  skipped.erase(&graph);
  enter(graph);
  llvm::scope_exit leave([&, owner = builder.atEnd().getLoc()] {
    scopes.pop_back();
    builder.setLocation(
        owner, "node '" + cast<NameLoc>(owner).getName().getValue() + "': ");
  });
  for (auto [name, input] : llvm::zip_equal(graph.inputs, inputs))
    define(name, input);
  Reads reads = deferred.empty() ? Reads() : Reads::of(graph);
  for (const auto &[input, name, size] : deferred)
    if (reads.always.contains(input))
      assumeName(name, size);
  for (const InlinedNode &node : graph.nodes)
    if (!builder.hasFailed())
      addNode(node);
  SmallVector<Tensor> outputs;
  for (const std::string &name : graph.outputs)
    outputs.push_back(lookup(name));
  if (builder.hasFailed())
    outputs.clear();
  return outputs;
}

bool GraphImporter::assumesRanks() const {
  return llvm::any_of(llvm::make_second_range(findings),
                      std::mem_fn(&Findings::ranksDiffer));
}

llvm::Error GraphImporter::listUnsupported() const {
  if (!hasMetUnsupported)
    return llvm::Error::success();
  return model.operators.check(model.graph, skipped);
}

} // namespace mlir::fuse::onnx_import
