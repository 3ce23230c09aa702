// One ONNX node as an operator's importer sees it, and the tables of operators.

#ifndef FUSE_LIB_TARGET_ONNX_NODE_H
#define FUSE_LIB_TARGET_ONNX_NODE_H

#include "InlinedNodes.h"
#include "OnnxBuilder.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::fuse::onnx_import {

struct Results;
class GraphImporter;

/// Accessors report a problem through the builder and return something
/// harmless. An input or attribute that the importer never asks for is an
/// error too, so nothing that changes a node's meaning can be overlooked.
class Node {
public:
  Node(const InlinedNode &node, SmallVector<std::optional<Tensor>> inputs,
       const ModelFile &model, OnnxBuilder &builder, GraphImporter &importer)
      : proto(node.proto), opset(node.opset), subgraphs(node.subgraphs),
        inputs(std::move(inputs)), model(model), builder(builder),
        importer(importer) {}
  /// A step of `whole`.
  Node(const InlinedNode &step, ArrayRef<std::optional<Tensor>> inputs,
       const Node &whole)
      : Node(step, llvm::to_vector_of<std::optional<Tensor>>(inputs),
             whole.model, whole.builder, whole.importer) {}

  GraphImporter &getImporter() { return importer; }
  size_t getNumInputs() const { return inputs.size(); }
  int64_t getOpset() const { return opset; }
  int64_t getNumOutputs() const { return proto.output_size(); }
  bool hasOutput(int index) const {
    return index < proto.output_size() && !proto.output(index).empty();
  }

  Tensor input(size_t index);
  std::optional<Tensor> optionalInput(size_t index);
  /// An input that must have one element, with rank 0.
  Tensor scalarInput(size_t index);
  /// At least one.
  SmallVector<Tensor> allInputs();
  /// The elements of an input. The call reads those that depend on data.
  SymbolicShape sizes(size_t index);
  /// The elements of an input that must be constant.
  std::optional<SmallVector<int64_t>> optionalIntegers(size_t index);
  /// A constant input with one element.
  int64_t integer(size_t index);
  /// The one element of `number`, rounded toward 0, as a size that is not
  /// negative. Messages call it `what`.
  Size toSize(const Tensor &number, const Twine &what);

  /// Reports that `tensors` must be known when compiling, with an input of the
  /// model whose values they depend on, if there is one.
  Tensor failAsUnknown(ArrayRef<Tensor> tensors, const Twine &message);
  /// Ends a message with an input of the model whose values set a size of this
  /// node, or is empty.
  std::string describeDataSizes();

  bool hasAttr(StringRef name) const;
  int64_t intAttr(StringRef name, std::optional<int64_t> fallback = {});
  bool flag(StringRef name, bool fallback = false) {
    return intAttr(name, fallback) != 0;
  }
  float floatAttr(StringRef name, float fallback);
  StringRef stringAttr(StringRef name, StringRef fallback);
  std::optional<SmallVector<int64_t>> intsAttr(StringRef name);
  SmallVector<float> floatsAttr(StringRef name);
  std::optional<Tensor> tensorAttr(StringRef name);
  Type typeAttr(StringRef name);
  /// Null after an error.
  const InlinedGraph *graphAttr(StringRef name);
  /// Accepts attributes that cannot change the result.
  void ignoreAttrs(ArrayRef<StringRef> names) { readAttrs.insert_range(names); }

  /// A list that is an attribute before `inputSince`, and an input from then.
  std::optional<SmallVector<int64_t>>
  attrOrInput(StringRef name, int64_t inputSince, size_t index) {
    return opset < inputSince ? intsAttr(name) : optionalIntegers(index);
  }

  /// Checks an axis, and makes it non-negative.
  int64_t toAxis(int64_t axis, int64_t rank);
  /// The same for several, which must differ.
  SmallVector<int64_t> toAxes(ArrayRef<int64_t> axes, int64_t rank);
  /// The attribute `axis`, as an axis of `tensor`.
  int64_t axisOf(const Tensor &tensor, std::optional<int64_t> fallback) {
    return toAxis(intAttr("axis", fallback), tensor.getRank());
  }

  /// Those of `names` that the node has, for `expand` to read.
  std::vector<onnx::AttributeProto> takeAttrs(ArrayRef<StringRef> names);
  /// Imports the operator `name`, in the newest opset, as one step of this
  /// node. It gives `numResults` tensors, also if it fails.
  Results expand(StringRef name, ArrayRef<std::optional<Tensor>> operands,
                 ArrayRef<onnx::AttributeProto> attributes = {},
                 int numResults = 1);

  void checkAllWasRead();

private:
  const onnx::AttributeProto *
  findAttr(StringRef name, onnx::AttributeProto::AttributeType type);

  const onnx::NodeProto &proto;
  int64_t opset;
  ArrayRef<InlinedGraph> subgraphs;
  SmallVector<std::optional<Tensor>> inputs;
  const ModelFile &model;
  OnnxBuilder &builder;
  GraphImporter &importer;
  /// The inputs whose elements the call reads as sizes.
  SmallVector<Value> readAsSizes;
  llvm::StringSet<> readAttrs;
  size_t readInputs = 0;
};

/// A node's outputs. Those at the end that it does not have may be left out.
struct Results : SmallVector<Tensor, 1> {
  using SmallVector::SmallVector;
  Results(Tensor only) { push_back(std::move(only)); }
};

struct Operator {
  /// With its domain, unless that is the standard one: `com.microsoft.Gelu`.
  llvm::StringLiteral name;
  /// The first opset whose meaning `import` implements.
  int64_t since;
  Results (*import)(Node &, OnnxBuilder &);
};

ArrayRef<Operator> getAttentionOperators();
ArrayRef<Operator> getBlockedOperators();
ArrayRef<Operator> getCacheOperators();
ArrayRef<Operator> getContractionOperators();
ArrayRef<Operator> getControlFlowOperators();
ArrayRef<Operator> getElementwiseOperators();
ArrayRef<Operator> getFusedAttentionOperators();
ArrayRef<Operator> getFusedNormOperators();
ArrayRef<Operator> getFusedOperators();
ArrayRef<Operator> getGridOperators();
ArrayRef<Operator> getIndexingOperators();
ArrayRef<Operator> getNormOperators();
ArrayRef<Operator> getPositionOperators();
ArrayRef<Operator> getQLinearOperators();
ArrayRef<Operator> getQuantizationOperators();
ArrayRef<Operator> getRandomOperators();
ArrayRef<Operator> getReductionOperators();
ArrayRef<Operator> getResizeOperators();
ArrayRef<Operator> getScatterOperators();
ArrayRef<Operator> getShapeOperators();
ArrayRef<Operator> getWindowOperators();

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_NODE_H
