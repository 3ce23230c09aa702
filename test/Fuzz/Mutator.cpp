// Mutates any field by reflection, and wires graphs together.

#include "Mutator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringMap.h"

#include <array>
#include <limits>

using namespace mlir::fuse;

void Mutator::collect(Message &message) {
  messages.push_back(&message);
  const auto *access = message.GetReflection();
  std::vector<const Field *> fields;
  access->ListFields(message, &fields);
  for (const Field *field : fields) {
    bool isList = field->is_repeated();
    for (int i : llvm::seq(isList ? access->FieldSize(message, field) : 1)) {
      if (field->cpp_type() == Field::CPPTYPE_MESSAGE)
        collect(isList ? *access->MutableRepeatedMessage(&message, field, i)
                       : *access->MutableMessage(&message, field));
      else if (field->cpp_type() == Field::CPPTYPE_STRING)
        strings.push_back(isList ? access->GetRepeatedString(message, field, i)
                                 : access->GetString(message, field));
    }
  }
}

int64_t Mutator::mutateInteger(int64_t old) {
  // Without a sign, so that it wraps.
  uint64_t near = below(3) - 1;
  switch (below(6)) {
  case 0:
    return static_cast<int64_t>(old + near);
  case 1:
    return static_cast<int64_t>(below(32));
  case 2: {
    uint64_t power = uint64_t{1}
                     << pick(std::array{8, 16, 20, 31, 32, 39, 40, 62, 63, 63});
    return static_cast<int64_t>((oneIn(2) ? power : -power) + near);
  }
  default:
    return static_cast<int64_t>(below(8)) - 2;
  }
}

double Mutator::pickReal() {
  using Limits = std::numeric_limits<float>;
  constexpr double kReals[] = {0,
                               0.5,
                               1,
                               3,
                               0x1p31,
                               0x1p40,
                               0x1p63,
                               Limits::denorm_min(),
                               Limits::max(),
                               Limits::infinity(),
                               Limits::quiet_NaN()};
  return oneIn(3) ? -pick(kReals) : pick(kReals);
}

std::string Mutator::mutateString(std::string old) {
  if (old.empty() || oneIn(2))
    return strings.empty() || oneIn(8) ? "" : pick(strings);
  size_t at = below(old.size());
  if (oneIn(3))
    return old.erase(at, 1);
  if (oneIn(2))
    return old.insert(at, old.substr(below(old.size()), 1 + below(4)));
  old[at] = oneIn(2) ? pick(old) : static_cast<char>(random());
  return old;
}

void Mutator::mutateValue(Message &message, const Field *field, int index) {
  const auto *access = message.GetReflection();
  bool isList = field->is_repeated();
  // Reflection has four methods for each type. An index past the end adds.
  bool isNew = isList && index == access->FieldSize(message, field);
#define UPDATE(Name, Type, change)                                             \
  if (isNew)                                                                   \
    return access->Add##Name(&message, field,                                  \
                             static_cast<Type>((change)(Type())));             \
  if (isList)                                                                  \
    return access->SetRepeated##Name(                                          \
        &message, field, index,                                                \
        static_cast<Type>(                                                     \
            (change)(access->GetRepeated##Name(message, field, index))));      \
  return access->Set##Name(                                                    \
      &message, field,                                                         \
      static_cast<Type>((change)(access->Get##Name(message, field))))
  auto integer = [&](int64_t old) { return mutateInteger(old); };
  auto real = [&](double) { return pickReal(); };
  auto text = [&](std::string old) { return mutateString(std::move(old)); };
  auto choice = [&](int) {
    const auto *type = field->enum_type();
    return type->value(static_cast<int>(below(type->value_count())))->number();
  };
  switch (field->cpp_type()) {
  case Field::CPPTYPE_INT32:
    UPDATE(Int32, int32_t, integer);
  case Field::CPPTYPE_INT64:
    UPDATE(Int64, int64_t, integer);
  case Field::CPPTYPE_UINT64:
    UPDATE(UInt64, uint64_t, integer);
  case Field::CPPTYPE_FLOAT:
    UPDATE(Float, float, real);
  case Field::CPPTYPE_DOUBLE:
    UPDATE(Double, double, real);
  case Field::CPPTYPE_STRING:
    UPDATE(String, std::string, text);
  case Field::CPPTYPE_ENUM:
    UPDATE(EnumValue, int, choice);
  case Field::CPPTYPE_MESSAGE:
    break;
  default: // ONNX has no others.
    return;
  }
#undef UPDATE

  // A message becomes a copy of another of its kind.
  std::vector<Message *> peers;
  llvm::copy_if(messages, std::back_inserter(peers), [&](Message *peer) {
    return peer->GetDescriptor() == field->message_type();
  });
  std::string copy = peers.empty() ? "" : pick(peers)->SerializeAsString();
  Message *child = isNew ? access->AddMessage(&message, field)
                   : isList
                       ? access->MutableRepeatedMessage(&message, field, index)
                       : access->MutableMessage(&message, field);
  (void)child->ParseFromString(copy);
}

void Mutator::mutateField(Message &message, const Field *field) {
  const auto *access = message.GetReflection();
  if (oneIn(16))
    return access->ClearField(&message, field);
  int size = field->is_repeated() ? access->FieldSize(message, field) : 0;
  if (size == 0 || oneIn(5))
    return mutateValue(message, field, size);
  int index = static_cast<int>(below(size));
  if (!oneIn(4))
    return mutateValue(message, field, index);
  access->SwapElements(&message, field, index, size - 1);
  if (!oneIn(3))
    access->RemoveLast(&message, field);
}

std::string Mutator::pickValue(const onnx::GraphProto &graph) {
  std::vector<std::string> names;
  for (const onnx::ValueInfoProto &input : graph.input())
    names.push_back(input.name());
  for (const onnx::TensorProto &initializer : graph.initializer())
    names.push_back(initializer.name());
  for (const onnx::NodeProto &node : graph.node())
    llvm::append_range(names, node.output());
  return names.empty() ? "" : pick(names);
}

void Mutator::mutate(onnx::ModelProto &model) {
  onnx::GraphProto &graph = *model.mutable_graph();
  if (!graph.node().empty() && oneIn(8)) {
    auto &inputs = *pick(*graph.mutable_node()).mutable_input();
    (inputs.empty() || oneIn(8) ? *inputs.Add() : pick(inputs)) =
        pickValue(graph);
    return;
  }
  collect(model);
  Message &message = *pick(messages);
  std::vector<const Field *> fields;
  message.GetReflection()->ListFields(message, &fields);
  // A changed name mostly leaves an edge dangling, which ends the import early.
  if (!oneIn(8))
    llvm::erase_if(fields, [](const Field *field) {
      return field->name() == "name" || field->name() == "output";
    });
  if (fields.empty() || oneIn(8))
    for (int i : llvm::seq(message.GetDescriptor()->field_count()))
      fields.push_back(message.GetDescriptor()->field(i));
  mutateField(message, pick(fields));
}

/// Some inputs and constants of `other` become values of `graph`.
void Mutator::append(onnx::GraphProto &graph, onnx::GraphProto &other) {
  std::string suffix = std::to_string(below(1000));
  llvm::StringMap<std::string> wired;
  auto wireSome = [&](const auto &sources) {
    for (const auto &source : sources)
      if (oneIn(sources.size() + 1) || wired.empty())
        wired[source.name()] = pickValue(graph);
  };
  wireSome(other.input());
  wireSome(other.initializer());

  auto rename = [&](std::string &name) {
    if (!name.empty())
      name = wired.contains(name) ? wired.at(name) : name + suffix;
  };
  auto moveRest = [&](auto &from, auto &to) {
    for (auto &value : from)
      if (!wired.contains(value.name()))
        rename(*(*to.Add() = std::move(value)).mutable_name());
  };
  moveRest(*other.mutable_input(), *graph.mutable_input());
  moveRest(*other.mutable_initializer(), *graph.mutable_initializer());
  moveRest(*other.mutable_output(), *graph.mutable_output());
  for (onnx::NodeProto &node : *other.mutable_node()) {
    llvm::for_each(*node.mutable_input(), rename);
    llvm::for_each(*node.mutable_output(), rename);
    *graph.add_node() = std::move(node);
  }
}

void Mutator::cross(onnx::ModelProto &model, onnx::ModelProto &other) {
  onnx::GraphProto &graph = *model.mutable_graph();
  if (graph.node().empty() || other.graph().node().empty() || oneIn(2)) {
    model.mutable_functions()->MergeFrom(other.functions());
    return append(graph, *other.mutable_graph());
  }
  onnx::NodeProto &node = pick(*graph.mutable_node());
  const onnx::NodeProto &donor = pick(other.graph().node());
  if (oneIn(2) && !donor.attribute().empty()) {
    *node.add_attribute() = pick(donor.attribute());
    return;
  }
  node.set_op_type(donor.op_type());
  *node.mutable_attribute() = donor.attribute();
  while (node.input_size() > donor.input_size())
    node.mutable_input()->RemoveLast();
  while (node.input_size() < donor.input_size())
    node.add_input(pickValue(graph));
}
