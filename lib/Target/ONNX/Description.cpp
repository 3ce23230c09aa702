// Writes a model's metadata and declared ports as JSON.

#include "Fuse/Target/ONNX/Description.h"

#include "ModelFile.h"

#include "llvm/ADT/StringSet.h"

#include <set>

using namespace mlir;
using mlir::fuse::onnx_import::ModelFile;
namespace json = llvm::json;

static std::string toUTF8(const std::string &text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

static json::Value describe(const onnx::TensorShapeProto &shape) {
  json::Array sizes;
  for (const onnx::TensorShapeProto::Dimension &size : shape.dim()) {
    if (size.has_dim_value() && size.dim_value() >= 0)
      sizes.emplace_back(size.dim_value());
    else if (!size.dim_param().empty())
      sizes.emplace_back(toUTF8(size.dim_param()));
    else
      sizes.emplace_back(nullptr);
  }
  return sizes;
}

static json::Value describe(const onnx::ValueInfoProto &port) {
  const onnx::TypeProto::Tensor &type = port.type().tensor_type();
  return json::Object{
      {"name", toUTF8(port.name())},
      {"type", type.elem_type()},
      {"shape", type.has_shape() ? describe(type.shape()) : nullptr}};
}

static json::Value describeMetadata(const onnx::ModelProto &model) {
  json::Object custom;
  for (const onnx::StringStringEntryProto &entry : model.metadata_props())
    custom[toUTF8(entry.key())] = toUTF8(entry.value());
  return json::Object{{"producer_name", toUTF8(model.producer_name())},
                      {"graph_name", toUTF8(model.graph().name())},
                      {"domain", toUTF8(model.domain())},
                      {"description", toUTF8(model.doc_string())},
                      {"graph_description", toUTF8(model.graph().doc_string())},
                      {"version", model.has_model_version()
                                      ? json::Value(model.model_version())
                                      : nullptr},
                      {"custom_metadata_map", std::move(custom)}};
}

namespace {
/// What ONNX Runtime takes for initializers, in a graph and its subgraphs.
struct Constants {
  void add(const std::string &name, const onnx::TensorProto &tensor) {
    names.insert(toUTF8(name));
    // `ModelFile` gives an empty location to the data in the model's own file.
    hasExternalData |= llvm::any_of(tensor.external_data(), [](auto &entry) {
      return entry.key() == "location" && !entry.value().empty();
    });
  }

  void add(const onnx::GraphProto &graph) {
    for (const onnx::TensorProto &tensor : graph.initializer())
      add(tensor.name(), tensor);
    for (const onnx::NodeProto &node : graph.node())
      for (const onnx::AttributeProto &attribute : node.attribute()) {
        if (node.op_type() == "Constant" && node.output_size() == 1)
          add(node.output(0), attribute.t());
        if (attribute.has_g())
          add(attribute.g());
      }
  }

  std::set<std::string> names;
  bool hasExternalData = false;
};
} // namespace

llvm::Expected<json::Value> fuse::describeONNX(StringRef bytes) {
  llvm::Expected<ModelFile> model = ModelFile::parse(bytes, "");
  if (!model)
    return model.takeError();
  const onnx::GraphProto &graph = model->proto.graph();
  llvm::StringSet<> initializers;
  for (const onnx::TensorProto &tensor : graph.initializer())
    initializers.insert(tensor.name());

  json::Array inputs, initialized, outputs;
  for (const onnx::ValueInfoProto &input : graph.input())
    (initializers.contains(input.name()) ? initialized : inputs)
        .push_back(describe(input));
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.push_back(describe(output));
  Constants constants;
  constants.add(graph);
  return json::Object{{"ir_version", model->proto.ir_version()},
                      {"metadata", describeMetadata(model->proto)},
                      {"inputs", std::move(inputs)},
                      {"initialized_inputs", std::move(initialized)},
                      {"outputs", std::move(outputs)},
                      {"constants", json::Array(constants.names)},
                      {"has_external_data", constants.hasExternalData}};
}
