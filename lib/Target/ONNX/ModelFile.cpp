// Parses a model without copying its weights. A first pass over the wire format
// swaps each large `raw_data` for its position, and protobuf parses the rest.

#include "ModelFile.h"

#include "Limits.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace mlir::fuse::onnx_import {

namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  int number;
  /// The whole encoding, and the payload if the field is a string or message.
  StringRef encoding;
  std::optional<StringRef> payload;
};

/// The messages on the way from a model to its tensors.
enum class Message : uint8_t { Model, Graph, Node, Attribute, Tensor };

} // namespace

/// Fails if the message is malformed, or if `visit` does.
static LogicalResult
forEachField(StringRef message,
             function_ref<LogicalResult(const Field &)> visit) {
  int size = static_cast<int>(message.size());
  google::protobuf::io::CodedInputStream input(message.bytes_begin(), size);
  while (input.CurrentPosition() < size) {
    int start = input.CurrentPosition();
    uint32_t tag = input.ReadTag();
    uint64_t value = 0;
    std::optional<StringRef> payload;
    bool isRead = false;
    switch (tag & 7) {
    case kVarint:
      isRead = tag != 0 && input.ReadVarint64(&value);
      break;
    case kFixed64:
      isRead = input.Skip(8);
      break;
    case kFixed32:
      isRead = input.Skip(4);
      break;
    case kBytes:
      isRead = input.ReadVarint64(&value) && value <= message.size();
      payload = message.substr(input.CurrentPosition(), value);
      isRead = isRead && input.Skip(static_cast<int>(value));
      break;
    default:
      break;
    }
    StringRef encoding = message.slice(start, input.CurrentPosition());
    if (!isRead ||
        failed(visit({static_cast<int>(tag >> 3), encoding, payload})))
      return failure();
  }
  return success();
}

static std::optional<Message> getChild(Message parent, int field) {
  if (parent == Message::Model && field == onnx::ModelProto::kGraphFieldNumber)
    return Message::Graph;
  if (parent == Message::Graph && field == onnx::GraphProto::kNodeFieldNumber)
    return Message::Node;
  if (parent == Message::Graph &&
      field == onnx::GraphProto::kInitializerFieldNumber)
    return Message::Tensor;
  if (parent == Message::Node &&
      field == onnx::NodeProto::kAttributeFieldNumber)
    return Message::Attribute;
  if (parent == Message::Attribute &&
      field == onnx::AttributeProto::kTFieldNumber)
    return Message::Tensor;
  if (parent == Message::Attribute &&
      field == onnx::AttributeProto::kGFieldNumber)
    return Message::Graph;
  return std::nullopt;
}

/// The fields by which a tensor says that its data is this part of `file`.
static std::string encodePosition(StringRef data, StringRef file) {
  onnx::TensorProto tensor;
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  auto add = [&](const char *key, const std::string &value) {
    onnx::StringStringEntryProto *entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  };
  add("location", "");
  add("offset", std::to_string(data.begin() - file.begin()));
  add("length", std::to_string(data.size()));
  return tensor.SerializeAsString();
}

/// Appends `message`, which is a part of `file`, without its weights.
static LogicalResult stripWeights(StringRef message, Message kind,
                                  StringRef file, std::string &stripped,
                                  int depth = 0) {
  if (depth >
      google::protobuf::io::CodedInputStream::GetDefaultRecursionLimit())
    return failure();
  return forEachField(message, [&](const Field &field) {
    bool isLarge = field.payload && field.payload->size() > kMaxInlineBytes;
    if (isLarge && kind == Message::Tensor &&
        field.number == onnx::TensorProto::kRawDataFieldNumber) {
      stripped += encodePosition(*field.payload, file);
      return success();
    }
    // Spelled out, the default location would override that position.
    if (kind == Message::Tensor &&
        field.number == onnx::TensorProto::kDataLocationFieldNumber &&
        field.encoding.back() == onnx::TensorProto::DEFAULT)
      return success();
    std::optional<Message> child = getChild(kind, field.number);
    if (!isLarge || !child) {
      stripped += field.encoding;
      return success();
    }
    std::string payload;
    if (failed(stripWeights(*field.payload, *child, file, payload, depth + 1)))
      return failure();
    google::protobuf::io::StringOutputStream stream(&stripped);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.WriteTag(field.number << 3 | kBytes);
    output.WriteVarint64(payload.size());
    output.WriteString(payload);
    return success();
  });
}

llvm::Expected<ModelFile> ModelFile::parse(StringRef bytes, StringRef path) {
  if (bytes.empty())
    return makeError("the file is empty");
  if (bytes.starts_with("version https://git-lfs."))
    return makeError("this is a Git LFS pointer, not the model that it points "
                     "to; run 'git lfs pull'");
  if (bytes.size() > kMaxModelBytes)
    return makeError("an ONNX file holds at most 2 GiB; a larger model keeps "
                     "its weights in external data");
  ModelFile model{{}, bytes, path.str()};
  std::string stripped;
  if (failed(stripWeights(bytes, Message::Model, bytes, stripped)) ||
      !model.proto.ParseFromString(stripped))
    return makeError("the file is truncated, or is not an ONNX model with "
                     "subgraphs at most {0} deep",
                     kMaxSubgraphDepth);
  if (!model.proto.has_graph())
    return makeError("the file has no graph: it is truncated, or is not an "
                     "ONNX model");
  if (model.proto.opset_import().empty())
    return makeError("the model names no opset, so it may be truncated");
  return model;
}

SmallVector<std::string> getFields(const google::protobuf::MessageLite &message,
                                   int number) {
  SmallVector<std::string> payloads;
  (void)forEachField(message.SerializeAsString(), [&](const Field &field) {
    if (field.number == number && field.payload)
      payloads.push_back(field.payload->str());
    return success();
  });
  return payloads;
}

} // namespace mlir::fuse::onnx_import
