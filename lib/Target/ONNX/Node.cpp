// Checked access to a node's inputs and attributes.

#include "Node.h"

#include "Limits.h"
#include "OperatorTable.h"
#include "Refusals.h"

namespace mlir::fuse::onnx_import {

using onnx::AttributeProto;

std::optional<Tensor> Node::optionalInput(size_t index) {
  readInputs = std::max(readInputs, index + 1);
  return index < inputs.size() ? inputs[index] : std::nullopt;
}

Tensor Node::input(size_t index) {
  if (std::optional<Tensor> tensor = optionalInput(index))
    return *tensor;
  return builder.fail("input {0} is missing", index);
}

Tensor Node::scalarInput(size_t index) {
  Tensor tensor = input(index);
  if (builder.getSizeTable().isCertain(!equal(product(tensor.shape), 1)))
    return builder.failOnSizes("input {0} must be one number, not {1}", index,
                               builder.getSizeTable().print(tensor.shape));
  return builder.reshape(tensor, {});
}

SmallVector<Tensor> Node::allInputs() {
  SmallVector<Tensor> tensors = {input(0)};
  for (size_t index = 1; index < inputs.size(); ++index)
    tensors.push_back(input(index));
  return tensors;
}

Tensor Node::failAsUnknown(ArrayRef<Tensor> tensors, const Twine &message) {
  if (builder.hasFailed())
    return builder.wrap(nullptr);
  Origin origin = findOrigin(llvm::to_vector_of<Value>(tensors), {});
  if (origin.input)
    return builder.fail("{0}, but that {1}", message.str(),
                        origin.describeInput());
  return builder.fail("{0}{1}", message.str(),
                      origin.isDynamic ? "; fix the inputs' shapes" : "");
}

std::string Node::describeDataSizes() {
  const std::optional<std::string> &error = builder.getError();
  if (!error || builder.hasFailedForEveryCall() || namesInput(*error))
    return "";
  SmallVector<Value> shaped;
  for (const std::optional<Tensor> &tensor : inputs)
    if (tensor && tensor->value)
      shaped.push_back(tensor->value);
  Origin origin = findOrigin(readAsSizes, shaped);
  return origin.input ? "; a size here " + origin.describeInput() : "";
}

SymbolicShape Node::sizes(size_t index) {
  Tensor tensor = input(index);
  if (builder.hasFailed())
    return {};
  std::string name = "'" + proto.input(static_cast<int>(index)) + "'";
  if (!tensor.getElementType().isInteger()) {
    builder.fail("{0} sets a shape, so it must be integers", name);
    return {};
  }
  if (std::optional<SymbolicShape> elements = builder.getElements(tensor))
    return *elements;
  readAsSizes.push_back(tensor);
  if (std::optional<SymbolicShape> read = builder.readElements(tensor, name))
    return *read;
  failAsUnknown(tensor, name + " sets a shape, so it must be a short list of "
                               "a known length");
  return {};
}

std::optional<SmallVector<int64_t>> Node::optionalIntegers(size_t index) {
  std::optional<Tensor> tensor = optionalInput(index);
  if (!tensor)
    return std::nullopt;
  std::optional<SymbolicShape> elements;
  if (tensor->getElementType().isInteger())
    elements = builder.getElements(*tensor);
  SmallVector<int64_t> integers;
  if (!elements) {
    failAsUnknown(*tensor, "'" + proto.input(static_cast<int>(index)) +
                               "' must be integers that follow from constants "
                               "and the inputs' shapes");
    return integers;
  }
  for (const Size &size : *elements) {
    std::optional<int64_t> settled = builder.getChecks().settle(size);
    if (!settled)
      builder.fail("'{0}' must be constant, but holds {1}; fix the inputs' "
                   "shapes",
                   proto.input(static_cast<int>(index)),
                   builder.getSizeTable().print(size));
    integers.push_back(settled.value_or(0));
  }
  return integers;
}

int64_t Node::integer(size_t index) {
  std::optional<SmallVector<int64_t>> integers = optionalIntegers(index);
  if (integers && integers->size() == 1)
    return integers->front();
  builder.fail("input {0} must be one integer", index);
  return 0;
}

Size Node::toSize(const Tensor &number, const Twine &what) {
  Tensor whole = builder.cast(number, builder.getTypes().getI64Type());
  Size size = builder.readSize(whole, what);
  builder.requireNonNegative(size, what);
  return size;
}

bool Node::hasAttr(StringRef name) const {
  return llvm::any_of(proto.attribute(), [&](const AttributeProto &attribute) {
    return attribute.name() == name;
  });
}

const AttributeProto *Node::findAttr(StringRef name,
                                     AttributeProto::AttributeType type) {
  readAttrs.insert(name);
  for (const AttributeProto &attribute : proto.attribute()) {
    if (attribute.name() != name)
      continue;
    if (attribute.type() == type)
      return &attribute;
    builder.fail("the attribute '{0}' has type {1}, not {2}", name,
                 AttributeProto::AttributeType_Name(attribute.type()),
                 AttributeProto::AttributeType_Name(type));
  }
  return nullptr;
}

int64_t Node::intAttr(StringRef name, std::optional<int64_t> fallback) {
  if (const AttributeProto *attribute = findAttr(name, AttributeProto::INT))
    return attribute->i();
  if (!fallback)
    builder.fail("the attribute '{0}' is missing", name);
  return fallback.value_or(0);
}

float Node::floatAttr(StringRef name, float fallback) {
  const AttributeProto *attribute = findAttr(name, AttributeProto::FLOAT);
  return attribute ? attribute->f() : fallback;
}

StringRef Node::stringAttr(StringRef name, StringRef fallback) {
  const AttributeProto *attribute = findAttr(name, AttributeProto::STRING);
  return attribute ? StringRef(attribute->s()) : fallback;
}

std::optional<SmallVector<int64_t>> Node::intsAttr(StringRef name) {
  if (const AttributeProto *attribute = findAttr(name, AttributeProto::INTS))
    return llvm::to_vector_of<int64_t>(attribute->ints());
  return std::nullopt;
}

SmallVector<float> Node::floatsAttr(StringRef name) {
  if (const AttributeProto *attribute = findAttr(name, AttributeProto::FLOATS))
    return llvm::to_vector_of<float>(attribute->floats());
  return {};
}

std::optional<Tensor> Node::tensorAttr(StringRef name) {
  const AttributeProto *attribute = findAttr(name, AttributeProto::TENSOR);
  if (!attribute)
    return std::nullopt;
  llvm::Expected<TypedAttr> value =
      convertTensor(attribute->t(), model, builder.getTypes().getContext());
  return value ? builder.fromData(attribute->t(), *value)
               : builder.fail(value.takeError());
}

Type Node::typeAttr(StringRef name) {
  llvm::Expected<Type> type =
      convertElementType(intAttr(name), builder.getTypes().getContext());
  return type ? *type : builder.fail(type.takeError()).getElementType();
}

const InlinedGraph *Node::graphAttr(StringRef name) {
  if (findAttr(name, AttributeProto::GRAPH))
    for (const InlinedGraph &graph : subgraphs)
      if (graph.attribute == name)
        return &graph;
  builder.fail("the attribute '{0}' is missing", name);
  return nullptr;
}

int64_t Node::toAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return axis < 0 ? axis + rank : axis;
  builder.fail("axis {0} is out of range for rank {1}", axis, rank);
  return 0;
}

SmallVector<int64_t> Node::toAxes(ArrayRef<int64_t> axes, int64_t rank) {
  SmallVector<int64_t> checked;
  for (int64_t axis : axes) {
    int64_t normalized = toAxis(axis, rank);
    if (llvm::is_contained(checked, normalized))
      builder.fail("axis {0} is listed twice", normalized);
    if (builder.hasFailed())
      return {};
    checked.push_back(normalized);
  }
  return checked;
}

std::vector<AttributeProto> Node::takeAttrs(ArrayRef<StringRef> names) {
  readAttrs.insert_range(names);
  std::vector<AttributeProto> taken;
  for (const AttributeProto &attribute : proto.attribute())
    if (llvm::is_contained(names, attribute.name()))
      taken.push_back(attribute);
  return taken;
}

Results Node::expand(StringRef name, ArrayRef<std::optional<Tensor>> operands,
                     ArrayRef<AttributeProto> attributes, int numResults) {
  static const OperatorTable operators;
  const Operator *op = operators.find(name);
  if (!op)
    builder.fail("the operator {0} is not supported", name);
  Results results;
  if (op && !builder.hasFailed()) {
    InlinedNode step;
    step.opset = kNewestOpset;
    for (size_t index : llvm::seq(operands.size()))
      step.proto.add_input(
          llvm::formatv("input {0} of {1}", index, name).str());
    for (int index : llvm::seq(numResults))
      step.proto.add_output(
          llvm::formatv("output {0} of {1}", index, name).str());
    step.proto.mutable_attribute()->Add(attributes.begin(), attributes.end());
    Node inner(step, operands, *this);
    results = op->import(inner, builder);
    inner.checkAllWasRead();
  }
  results.resize(numResults, builder.wrap(nullptr));
  return results;
}

void Node::checkAllWasRead() {
  for (const AttributeProto &attribute : proto.attribute())
    if (!readAttrs.contains(attribute.name()))
      builder.fail("the attribute '{0}' is not supported in opset {1}",
                   attribute.name(), opset);
  for (size_t index = readInputs; index < inputs.size(); ++index)
    if (inputs[index])
      builder.fail("input {0} is one too many for opset {1}", index, opset);
}

} // namespace mlir::fuse::onnx_import
