// Inlines local functions and sorts the nodes topologically.

#include "InlinedNodes.h"

#include "Limits.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringMap.h"

#include <map>
#include <queue>

namespace mlir::fuse::onnx_import {

// Fields that ONNX 1.12's headers do not have.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// A call of a local function, as seen from its body.
struct Call {
  Call(const onnx::NodeProto &node, const onnx::FunctionProto &function,
       int64_t serial);
  /// Gives a node of the body the caller's values and attributes.
  void bind(onnx::NodeProto &node) const;

  std::string name, localSuffix;
  llvm::StringMap<std::string> values;
  llvm::StringMap<onnx::AttributeProto> attributes;
};

/// What a list of nodes comes to, with the functions that it calls inlined.
struct InlinedSize {
  int64_t nodes = 0, bytes = 0, callDepth = 0;
};

class Inliner {
public:
  explicit Inliner(const onnx::ModelProto &model);
  llvm::Expected<std::vector<InlinedNode>> run();

private:
  const onnx::FunctionProto *findFunction(const onnx::NodeProto &node) const;
  llvm::Expected<InlinedSize> measure(const Nodes &body, int64_t depth);
  llvm::Error append(const Nodes &body, const Opsets &opsets, const Call *call);

  const onnx::ModelProto &model;
  /// By domain and name. Those that share both are overloads.
  std::map<std::pair<std::string, std::string>,
           std::map<SmallVector<std::string>, const onnx::FunctionProto *>>
      functions;
  DenseMap<const Nodes *, InlinedSize> measured;
  std::vector<InlinedNode> nodes;
  int64_t calls = 0;
};

} // namespace

static std::string normalizeDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

/// Of several imports of one domain, the highest binds.
static int64_t findOpset(const Opsets &opsets, const std::string &domain) {
  int64_t version = 0;
  for (const onnx::OperatorSetIdProto &opset : opsets)
    if (normalizeDomain(opset.domain()) == domain)
      version = std::max<int64_t>(version, opset.version());
  return version;
}

Call::Call(const onnx::NodeProto &node, const onnx::FunctionProto &function,
           int64_t serial)
    : name(node.name()), localSuffix(" (call " + std::to_string(serial) + ")") {
  for (int i = 0; i < function.input_size(); ++i)
    values[function.input(i)] = i < node.input_size() ? node.input(i) : "";
  for (auto [formal, actual] : llvm::zip(function.output(), node.output()))
    if (!actual.empty())
      values.try_emplace(formal, actual);
  for (const std::string &bytes : getFields(function, kFunctionDefaultsField))
    if (onnx::AttributeProto attribute; attribute.ParseFromString(bytes))
      attributes[attribute.name()] = attribute;
  for (const onnx::AttributeProto &attribute : node.attribute())
    attributes[attribute.name()] = attribute;
}

void Call::bind(onnx::NodeProto &node) const {
  node.set_name(name + "/" + node.name());
  for (auto *names : {node.mutable_input(), node.mutable_output()})
    for (std::string &value : *names)
      if (values.contains(value))
        value = values.at(value);
      else if (!value.empty())
        value += localSuffix;

  google::protobuf::RepeatedPtrField<onnx::AttributeProto> unbound;
  unbound.Swap(node.mutable_attribute());
  for (const onnx::AttributeProto &attribute : unbound) {
    if (attribute.ref_attr_name().empty()) {
      *node.add_attribute() = attribute;
    } else if (attributes.contains(attribute.ref_attr_name())) {
      onnx::AttributeProto *bound = node.add_attribute();
      *bound = attributes.at(attribute.ref_attr_name());
      bound->set_name(attribute.name());
    }
  }
}

Inliner::Inliner(const onnx::ModelProto &model) : model(model) {
  for (const onnx::FunctionProto &function : model.functions()) {
    SmallVector<std::string> overload =
        getFields(function, kFunctionOverloadField);
    llvm::erase(overload, "");
    functions[{normalizeDomain(function.domain()), function.name()}][overload] =
        &function;
  }
}

const onnx::FunctionProto *
Inliner::findFunction(const onnx::NodeProto &node) const {
  auto named = functions.find({normalizeDomain(node.domain()), node.op_type()});
  if (named == functions.end())
    return nullptr;
  SmallVector<std::string> overload = getFields(node, kNodeOverloadField);
  llvm::erase(overload, "");
  auto function = named->second.find(overload);
  return function == named->second.end() ? nullptr : function->second;
}

/// Measuring first refuses a model that inlining would blow up, at no cost.
llvm::Expected<InlinedSize> Inliner::measure(const Nodes &body, int64_t depth) {
  if (depth + measured.lookup(&body).callDepth > kMaxCallDepth)
    return makeError("local functions are recursive, or nest deeper than {0}",
                     kMaxCallDepth);
  if (measured.contains(&body))
    return measured.at(&body);
  InlinedSize size{body.size()};
  for (const onnx::NodeProto &node : body) {
    size.bytes += static_cast<int64_t>(node.ByteSizeLong());
    if (const onnx::FunctionProto *function = findFunction(node)) {
      llvm::Expected<InlinedSize> inner = measure(function->node(), depth + 1);
      if (!inner)
        return inner;
      size.nodes += inner->nodes;
      // Each inlined node's name starts with the call's.
      size.bytes += inner->bytes +
                    inner->nodes * static_cast<int64_t>(node.name().size());
      size.callDepth = std::max(size.callDepth, inner->callDepth + 1);
    }
    if (size.nodes > kMaxNodes)
      return makeError("the model has more than {0} nodes", kMaxNodes);
    if (size.bytes > kMaxModelBytes)
      return makeError("with its functions inlined, the model's nodes take "
                       "more than 2 GiB");
  }
  return measured[&body] = size;
}

llvm::Error Inliner::append(const Nodes &body, const Opsets &opsets,
                            const Call *call) {
  for (auto [index, original] : llvm::enumerate(body)) {
    onnx::NodeProto node = original;
    node.set_domain(normalizeDomain(node.domain()));
    if (node.name().empty())
      node.set_name(node.op_type() + "_" + std::to_string(index));
    if (call)
      call->bind(node);
    const onnx::FunctionProto *function = findFunction(node);
    if (!function) {
      int64_t opset = findOpset(opsets, node.domain());
      nodes.push_back({std::move(node), opset});
      continue;
    }
    if (node.input_size() > function->input_size() ||
        node.output_size() > function->output_size())
      return makeError("node '{0}' has more inputs or outputs than the "
                       "function '{1}'",
                       node.name(), function->name());
    Call inner(node, *function, calls++);
    if (llvm::Error error =
            append(function->node(), function->opset_import(), &inner))
      return error;
  }
  return llvm::Error::success();
}

llvm::Expected<std::vector<InlinedNode>> Inliner::run() {
  const Nodes &body = model.graph().node();
  if (llvm::Error error = measure(body, 0).takeError())
    return error;
  if (llvm::Error error = append(body, model.opset_import(), nullptr))
    return error;
  return std::move(nodes);
}

/// For each node, the nodes whose outputs it reads.
static llvm::Expected<std::vector<SmallVector<size_t>>>
findProducers(ArrayRef<InlinedNode> nodes, const onnx::GraphProto &graph) {
  llvm::StringMap<std::optional<size_t>> definitions;
  for (const onnx::TensorProto &initializer : graph.initializer())
    if (!definitions.try_emplace(initializer.name()).second)
      return makeError("initializer '{0}' is defined twice",
                       initializer.name());
  for (const onnx::ValueInfoProto &input : graph.input())
    definitions.try_emplace(input.name());
  for (auto [index, node] : llvm::enumerate(nodes))
    for (const std::string &output : node.proto.output())
      if (!output.empty() && !definitions.try_emplace(output, index).second)
        return makeError("node '{0}' defines '{1}', which is already defined",
                         node.proto.name(), output);
  for (const onnx::ValueInfoProto &output : graph.output())
    if (!definitions.contains(output.name()))
      return makeError("nothing defines the output '{0}'", output.name());

  std::vector<SmallVector<size_t>> producers(nodes.size());
  for (auto [index, node] : llvm::enumerate(nodes)) {
    for (const std::string &input : node.proto.input()) {
      if (!input.empty() && !definitions.contains(input))
        return makeError("node '{0}' reads '{1}', which nothing defines",
                         node.proto.name(), input);
      if (std::optional<size_t> producer = definitions.lookup(input))
        producers[index].push_back(*producer);
    }
  }
  return producers;
}

llvm::Expected<std::vector<InlinedNode>>
inlineAndSortNodes(const onnx::ModelProto &model) {
  llvm::Expected<std::vector<InlinedNode>> nodes = Inliner(model).run();
  if (!nodes)
    return nodes;
  auto producers = findProducers(*nodes, model.graph());
  if (!producers)
    return producers.takeError();

  // Taking the earliest ready node leaves a sorted graph as it is.
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  std::vector<SmallVector<size_t>> readers(nodes->size());
  std::vector<size_t> waitsFor;
  for (auto [index, sources] : llvm::enumerate(*producers)) {
    waitsFor.push_back(sources.size());
    if (sources.empty())
      ready.push(index);
    for (size_t source : sources)
      readers[source].push_back(index);
  }
  std::vector<InlinedNode> sorted;
  while (!ready.empty()) {
    size_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move((*nodes)[index]));
    for (size_t reader : readers[index])
      if (--waitsFor[reader] == 0)
        ready.push(reader);
  }
  if (sorted.size() == nodes->size())
    return sorted;

  // Going back through waiting nodes must come round to one on a cycle.
  auto isWaiting = [&](size_t index) { return waitsFor[index] != 0; };
  size_t index = *llvm::find_if(llvm::seq(nodes->size()), isWaiting);
  for (DenseSet<size_t> seen; seen.insert(index).second;)
    index = *llvm::find_if((*producers)[index], isWaiting);
  return makeError("the graph has a cycle through node '{0}'",
                   (*nodes)[index].proto.name());
}

} // namespace mlir::fuse::onnx_import
