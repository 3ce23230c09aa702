// Inlines local functions, in the main graph and in all subgraphs.

#include "InlinedNodes.h"

#include "Limits.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::fuse::onnx_import {

// Fields that ONNX 1.12's headers do not have.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

struct Call;

/// Where a list of nodes was written: in the main graph, a function's body, or
/// a subgraph of either.
struct Scope {
  /// What the value `name` is called after inlining.
  std::string rename(const std::string &name) const;

  const Opsets &opsets;
  /// Null outside of functions.
  const Call *call = nullptr;
  /// For a subgraph, the scope around it and the values that it defines.
  const Scope *outer = nullptr;
  llvm::StringSet<> locals = {};
  /// Starts the names that nameless nodes get.
  std::string prefix = {};
};

/// A graph refers to the values where it was written, not where it is used.
struct ScopedAttribute {
  const onnx::AttributeProto *proto = nullptr;
  const Scope *scope = nullptr;
};

/// A call of a local function, as seen from its body.
struct Call {
  std::string name, localSuffix;
  llvm::StringMap<std::string> values = {};
  llvm::StringMap<ScopedAttribute> attributes = {};
};

/// What a list of nodes comes to, with the functions that it calls inlined.
struct InlinedSize {
  int64_t nodes = 0, bytes = 0, callDepth = 0;
};

class Inliner {
public:
  explicit Inliner(const onnx::ModelProto &model);
  llvm::Expected<InlinedModel> run();

private:
  const onnx::FunctionProto *findFunction(const onnx::NodeProto &node) const;
  llvm::Expected<InlinedSize> measure(const Nodes &body, int64_t depth);
  llvm::Error convert(const onnx::GraphProto &source, const Scope &scope,
                      InlinedGraph &graph);
  llvm::Error append(const Nodes &body, const Scope &scope,
                     InlinedGraph &graph);
  llvm::Error appendCall(const onnx::NodeProto &node,
                         const onnx::FunctionProto &function,
                         const llvm::StringMap<ScopedAttribute> &attributes,
                         InlinedGraph &graph);
  llvm::Error addSubgraph(InlinedNode &node, StringRef name,
                          const ScopedAttribute &attribute);

  const onnx::ModelProto &model;
  /// By domain and name. Those that share both are overloads.
  std::map<std::pair<std::string, std::string>,
           std::map<SmallVector<std::string>, const onnx::FunctionProto *>>
      functions;
  DenseMap<const Nodes *, InlinedSize> measured;
  InlinedModel result;
  /// So far. Measuring misses the graphs that are passed to functions.
  InlinedSize total;
  int64_t calls = 0, subgraphDepth = 0;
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

std::string Scope::rename(const std::string &name) const {
  if (!call || name.empty())
    return name;
  for (const Scope *scope = this; scope; scope = scope->outer)
    if (scope->locals.contains(name))
      return name + call->localSuffix;
  return call->values.contains(name) ? call->values.at(name)
                                     : name + call->localSuffix;
}

Inliner::Inliner(const onnx::ModelProto &model) : model(model) {
  for (const onnx::FunctionProto &function : model.functions()) {
    SmallVector<std::string> overload =
        getFields(function, kFunctionOverloadField);
    llvm::erase(overload, "");
    functions[{normalizeDomain(function.domain()), function.name()}][overload] =
        &function;
    for (const std::string &bytes : getFields(function, kFunctionDefaultsField))
      if (onnx::AttributeProto attribute; attribute.ParseFromString(bytes))
        result.defaults[&function].push_back(std::move(attribute));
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

static llvm::Error checkSize(const InlinedSize &size) {
  if (size.nodes > kMaxNodes)
    return makeError("the model has more than {0} nodes", kMaxNodes);
  if (size.bytes > kMaxModelBytes)
    return makeError("with its functions inlined, the model's nodes take "
                     "more than 2 GiB");
  if (size.callDepth > kMaxCallDepth)
    return makeError("local functions are recursive, or nest deeper than {0}",
                     kMaxCallDepth);
  return llvm::Error::success();
}

/// Measuring first refuses a model that inlining would blow up, at no cost.
llvm::Expected<InlinedSize> Inliner::measure(const Nodes &body, int64_t depth) {
  if (llvm::Error error =
          checkSize({0, 0, depth + measured.lookup(&body).callDepth}))
    return error;
  if (measured.contains(&body))
    return measured.at(&body);
  InlinedSize size{body.size()};
  for (const onnx::NodeProto &node : body) {
    size.bytes += static_cast<int64_t>(node.ByteSizeLong());
    auto add = [&](const Nodes &nodes, int64_t deeper) -> llvm::Error {
      llvm::Expected<InlinedSize> inner = measure(nodes, depth + deeper);
      if (!inner)
        return inner.takeError();
      size.nodes += inner->nodes;
      // Each inlined node's name starts with the call's.
      size.bytes += inner->bytes +
                    inner->nodes * static_cast<int64_t>(node.name().size());
      size.callDepth = std::max(size.callDepth, inner->callDepth + deeper);
      return checkSize(size);
    };
    if (const onnx::FunctionProto *function = findFunction(node))
      if (llvm::Error error = add(function->node(), 1))
        return error;
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        if (llvm::Error error = add(attribute.g().node(), 0))
          return error;
  }
  if (llvm::Error error = checkSize(size))
    return error;
  return measured[&body] = size;
}

llvm::Error Inliner::appendCall(
    const onnx::NodeProto &node, const onnx::FunctionProto &function,
    const llvm::StringMap<ScopedAttribute> &attributes, InlinedGraph &graph) {
  if (node.input_size() > function.input_size() ||
      node.output_size() > function.output_size())
    return makeError("node '{0}' has more inputs or outputs than the "
                     "function '{1}'",
                     node.name(), function.name());
  Call call{node.name(), " (call " + std::to_string(calls++) + ")"};
  Scope body{function.opset_import(), &call};
  for (int i = 0; i < function.input_size(); ++i)
    call.values[function.input(i)] = i < node.input_size() ? node.input(i) : "";
  for (auto [formal, actual] : llvm::zip(function.output(), node.output()))
    if (!actual.empty())
      call.values.try_emplace(formal, actual);
  call.attributes = attributes;
  for (const onnx::AttributeProto &fallback : result.defaults[&function])
    call.attributes.try_emplace(fallback.name(),
                                ScopedAttribute{&fallback, &body});
  llvm::SaveAndRestore deeper(total.callDepth, total.callDepth + 1);
  return append(function.node(), body, graph);
}

llvm::Error Inliner::addSubgraph(InlinedNode &node, StringRef name,
                                 const ScopedAttribute &attribute) {
  if (subgraphDepth == kMaxSubgraphDepth)
    return makeError("subgraphs nest deeper than {0}", kMaxSubgraphDepth);
  llvm::SaveAndRestore deeper(subgraphDepth, subgraphDepth + 1);
  const onnx::GraphProto &source = attribute.proto->g();
  Scope scope{attribute.scope->opsets, attribute.scope->call, attribute.scope};
  StringRef owner = node.proto.name();
  if (scope.call)
    owner.consume_front(scope.call->name + "/");
  scope.prefix = (owner + "/" + name + "/").str();
  for (const onnx::ValueInfoProto &input : source.input())
    scope.locals.insert(input.name());
  for (const onnx::TensorProto &initializer : source.initializer())
    scope.locals.insert(initializer.name());
  for (const onnx::NodeProto &inner : source.node())
    scope.locals.insert_range(inner.output());
  InlinedGraph &graph = node.subgraphs.emplace_back();
  graph.attribute = name;
  return convert(source, scope, graph);
}

llvm::Error Inliner::append(const Nodes &body, const Scope &scope,
                            InlinedGraph &graph) {
  for (auto [index, original] : llvm::enumerate(body)) {
    InlinedNode inlined{
        original, findOpset(scope.opsets, normalizeDomain(original.domain()))};
    onnx::NodeProto &node = inlined.proto;
    node.set_domain(normalizeDomain(node.domain()));
    if (node.name().empty())
      node.set_name(scope.prefix + node.op_type() + "_" +
                    std::to_string(index));
    if (scope.call)
      node.set_name(scope.call->name + "/" + node.name());
    for (auto *names : {node.mutable_input(), node.mutable_output()})
      for (std::string &value : *names)
        value = scope.rename(value);

    const onnx::FunctionProto *function = findFunction(node);
    llvm::StringMap<ScopedAttribute> passed;
    node.clear_attribute();
    for (const onnx::AttributeProto &own : original.attribute()) {
      ScopedAttribute bound{&own, &scope};
      if (scope.call && !own.ref_attr_name().empty())
        bound = scope.call->attributes.lookup(own.ref_attr_name());
      if (!bound.proto)
        continue;
      total.bytes += static_cast<int64_t>(bound.proto->ByteSizeLong());
      if (llvm::Error error = checkSize(total))
        return error;
      if (function) {
        passed[own.name()] = bound;
        continue;
      }
      onnx::AttributeProto &copy = *node.add_attribute();
      if (bound.proto->has_g()) {
        copy.set_type(bound.proto->type());
        if (llvm::Error error = addSubgraph(inlined, own.name(), bound))
          return error;
      } else {
        copy = *bound.proto;
      }
      copy.set_name(own.name());
    }

    ++total.nodes;
    total.bytes += static_cast<int64_t>(node.name().size());
    if (llvm::Error error = checkSize(total))
      return error;
    if (!function) {
      // A copy leaves the memory of the cleared attributes behind.
      graph.nodes.push_back(
          {node, inlined.opset, std::move(inlined.subgraphs)});
    } else if (llvm::Error error = appendCall(node, *function, passed, graph)) {
      return error;
    }
  }
  return llvm::Error::success();
}

llvm::Error Inliner::convert(const onnx::GraphProto &source, const Scope &scope,
                             InlinedGraph &graph) {
  for (const onnx::TensorProto &tensor : source.initializer())
    if (!graph.initializers.try_emplace(scope.rename(tensor.name()), &tensor)
             .second)
      return makeError("initializer '{0}' is defined twice", tensor.name());
  for (const onnx::SparseTensorProto &sparse : source.sparse_initializer())
    graph.initializers.try_emplace(scope.rename(sparse.values().name()));
  for (const onnx::ValueInfoProto &input : source.input())
    if (std::string name = scope.rename(input.name());
        !graph.initializers.contains(name))
      graph.inputs.push_back(name);
  for (const onnx::ValueInfoProto &output : source.output())
    graph.outputs.push_back(scope.rename(output.name()));
  return append(source.node(), scope, graph);
}

llvm::Expected<InlinedModel> Inliner::run() {
  if (llvm::Error error = measure(model.graph().node(), 0).takeError())
    return error;
  if (llvm::Error error =
          convert(model.graph(), {model.opset_import()}, result.graph))
    return error;
  return std::move(result);
}

llvm::Expected<InlinedModel> inlineAndSortNodes(const onnx::ModelProto &model) {
  llvm::Expected<InlinedModel> inlined = Inliner(model).run();
  if (inlined)
    if (llvm::Error error = sortNodes(inlined->graph))
      return error;
  return inlined;
}

} // namespace mlir::fuse::onnx_import
