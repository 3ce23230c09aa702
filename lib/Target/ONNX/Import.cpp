// Drives an import: checks the operators, then builds `@main` node by node.

#include "Fuse/Target/ONNX/Import.h"

#include "OperatorTable.h"
#include "Signature.h"

#include "Fuse/Analysis/Sizes/Assumptions.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fuse {
namespace onnx_import {

namespace {

struct Initializer {
  const onnx::TensorProto *proto;
  /// Null until its first use, and only then is its data read.
  TypedAttr value = nullptr;
};
using Initializers = llvm::StringMap<Initializer>;

class FunctionImporter {
public:
  /// `initializers` may be shared by several imports of `model`.
  FunctionImporter(const ModelFile &model, Initializers &initializers,
                   func::FuncOp function, ArrayRef<Choice> route)
      : model(model), initializers(initializers), function(function),
        builder(*function.addEntryBlock(), route) {}

  void addInputs(ArrayRef<PortInfo> inputs, const ImportOptions &options);
  /// Adds the nodes and the outputs, and tells `attempt` how that went.
  llvm::Error addBody(ArrayRef<InlinedNode> nodes,
                      const OperatorTable &operators, Attempt &attempt);

private:
  llvm::Error addNode(const InlinedNode &node, const Operator &op);
  llvm::Error addOutputs();
  llvm::Expected<Tensor> lookup(StringRef name);
  Location getLocation(StringRef name) {
    return NameLoc::get(builder.getTypes().getStringAttr(name));
  }

  const ModelFile &model;
  Initializers &initializers;
  func::FuncOp function;
  OnnxBuilder builder;
  llvm::StringMap<Value> values;
};

} // namespace

void FunctionImporter::addInputs(ArrayRef<PortInfo> inputs,
                                 const ImportOptions &options) {
  Builder &attrs = builder.getTypes();
  SizeChecks &checks = builder.getChecks();
  llvm::StringMap<Size> named;
  SmallVector<DictionaryAttr> argAttrs;
  for (auto [input, argument] : llvm::zip(inputs, function.getArguments())) {
    argument.setLoc(getLocation(input.name));
    SmallVector<int64_t> example = options.example.lookup(input.name);
    auto names = llvm::to_vector_of<StringRef>(input.dimNames);
    SymbolicShape shape(input.type.getShape());
    for (auto [axis, size, name] : llvm::enumerate(shape, names)) {
      if (size != ShapedType::kDynamic)
        continue;
      bool isNew = !name.empty() && !named.contains(name);
      size = builder.getSizeTable().addDimension(
          argument, static_cast<int64_t>(axis),
          isNew ? name.str()
                : llvm::formatv("dimension {0} of '{1}'", axis, input.name),
          axis < example.size() ? std::optional(example[axis]) : std::nullopt);
      // Exporters reuse names for sizes that can differ.
      if (isNew)
        named[name] = size;
      else if (!name.empty() && !checks.assume(equal(size, named[name])))
        name = "";
    }
    checks.getAnalysis().setShape(argument, shape);
    values[input.name] = argument;

    NamedAttrList list;
    list.set(kNameAttr, attrs.getStringAttr(input.name));
    if (!input.type.hasStaticShape())
      list.set(kDimsAttr, attrs.getStrArrayAttr(names));
    argAttrs.push_back(list.getDictionary(attrs.getContext()));
  }
  function.setAllArgAttrs(argAttrs);

  SmallVector<StringRef> constants;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    if (initializers.contains(input.name()))
      constants.push_back(input.name());
  if (!constants.empty())
    function->getParentOp()->setAttr(kConstantInputsAttr,
                                     attrs.getStrArrayAttr(constants));
}

llvm::Expected<Tensor> FunctionImporter::lookup(StringRef name) {
  // A weight is not a node, so it has no name to show in a kernel's report.
  builder.setLocation(builder.getTypes().getUnknownLoc());
  Value &value = values[name];
  if (!value) {
    Initializer &initializer = initializers.find(name)->second;
    if (!initializer.value)
      if (llvm::Error error =
              convertTensor(*initializer.proto, model, function.getContext())
                  .moveInto(initializer.value))
        return makeError("initializer '{0}': {1}", name,
                         llvm::toString(std::move(error)));
    value = builder.constant(initializer.value).value;
  }
  Tensor tensor = builder.wrap(value);
  value = tensor.value;
  return tensor;
}

llvm::Error FunctionImporter::addNode(const InlinedNode &inlined,
                                      const Operator &op) {
  const onnx::NodeProto &proto = inlined.proto;
  SmallVector<std::optional<Tensor>> inputs(proto.input_size());
  for (auto [input, name] : llvm::zip_equal(inputs, proto.input()))
    if (!name.empty())
      if (llvm::Error error = lookup(name).moveInto(input))
        return error;

  builder.setLocation(getLocation(proto.name()),
                      "node '" + proto.name() + "': ");
  Node node(inlined, std::move(inputs), model, builder);
  Results results = op.import(node, builder);
  node.checkAllWasRead();
  for (auto [index, name] : llvm::enumerate(proto.output())) {
    if (name.empty())
      continue;
    if (index < results.size())
      values[name] = results[index].value;
    else
      builder.fail("output {0} is one too many", index);
  }
  if (const std::optional<std::string> &error = builder.getError())
    return makeError("node '{0}' ({1}): {2}", proto.name(), op.name, *error);
  return llvm::Error::success();
}

llvm::Error FunctionImporter::addOutputs() {
  OpBuilder end = OpBuilder::atBlockEnd(&function.front());
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> resultAttrs;
  for (const onnx::ValueInfoProto &output : model.proto.graph().output()) {
    llvm::Expected<Tensor> tensor = lookup(output.name());
    if (!tensor)
      return tensor.takeError();
    if (const std::optional<std::string> &error = builder.getError())
      return makeError("output '{0}': {1}", output.name(), *error);
    // Declared shapes are often stale, so only the element type is held to.
    if (int64_t declared = output.type().tensor_type().elem_type()) {
      llvm::Expected<Type> type =
          convertElementType(declared, end.getContext());
      if (!type)
        return makeError("output '{0}': {1}", output.name(),
                         llvm::toString(type.takeError()));
      if (*type != tensor->getElementType())
        return makeError("output '{0}' is declared as {1}, but is {2}",
                         output.name(), *type, tensor->getElementType());
    }
    results.push_back(tensor->value);
    resultAttrs.push_back(end.getDictionaryAttr(
        NamedAttribute(kNameAttr, end.getStringAttr(output.name()))));
  }
  if (results.empty())
    return makeError("the graph has no outputs");
  func::ReturnOp::create(end, function.getLoc(), results);
  function.setType(end.getFunctionType(function.getArgumentTypes(),
                                       ValueRange(results).getTypes()));
  function.setAllResultAttrs(resultAttrs);
  return llvm::Error::success();
}

llvm::Error FunctionImporter::addBody(ArrayRef<InlinedNode> nodes,
                                      const OperatorTable &operators,
                                      Attempt &attempt) {
  llvm::scope_exit report([&] {
    attempt.sizesDisagree = builder.hasFailedOnSizes();
    attempt.choices.assign(builder.getChecks().getChoices());
  });
  for (const InlinedNode &node : nodes) {
    if (llvm::Error error = addNode(node, *operators.find(node)))
      return error;
    ++attempt.progress;
  }
  return addOutputs();
}

static llvm::Expected<OwningOpRef<ModuleOp>>
importModel(StringRef bytes, StringRef path, MLIRContext *context,
            const ImportOptions &options) {
  llvm::Expected<ModelFile> model = ModelFile::parse(bytes, path);
  if (!model)
    return model.takeError();
  if (model->proto.graph().sparse_initializer_size() > 0)
    return makeError("sparse initializers are not supported");
  llvm::Expected<std::vector<InlinedNode>> nodes =
      inlineAndSortNodes(model->proto);
  if (!nodes)
    return nodes.takeError();
  OperatorTable operators;
  if (llvm::Error error = operators.check(*nodes))
    return error;
  context->loadDialect<cf::ControlFlowDialect, fgraph::GraphDialect,
                       func::FuncDialect, math::MathDialect>();
  auto inputs = getInputs(model->proto.graph(), options, context);
  if (!inputs)
    return inputs.takeError();

  Initializers initializers;
  for (const onnx::TensorProto &tensor : model->proto.graph().initializer())
    initializers[tensor.name()] = {&tensor};
  SmallVector<Type> types = llvm::map_to_vector(
      *inputs, [](const PortInfo &input) -> Type { return input.type; });

  std::string firstError;
  OwningOpRef<ModuleOp> module = findAssumptions([&](ArrayRef<Choice> route) {
    OpBuilder builder(context);
    Attempt attempt;
    attempt.module = ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToEnd(attempt.module->getBody());
    auto function =
        func::FuncOp::create(builder, builder.getUnknownLoc(), "main",
                             builder.getFunctionType(types, {}));
    FunctionImporter importer(*model, initializers, function, route);
    importer.addInputs(*inputs, options);
    if (llvm::Error error = importer.addBody(*nodes, operators, attempt)) {
      std::string message = llvm::toString(std::move(error));
      if (route.empty())
        firstError = message;
      attempt.module = nullptr;
    }
    return attempt;
  });
  if (!module)
    return makeError("{0}", firstError);

  // This is where evaluated shape arithmetic goes away.
  Block &body = cast<func::FuncOp>(module->getBody()->front()).front();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  return module;
}

static OwningOpRef<ModuleOp>
diagnose(llvm::Expected<OwningOpRef<ModuleOp>> module, StringRef name,
         MLIRContext *context) {
  if (module)
    return std::move(*module);
  // With a file location, handlers would quote a line of the binary file.
  emitError(UnknownLoc::get(context))
      << name << ": " << llvm::toString(module.takeError());
  return nullptr;
}

} // namespace onnx_import

OwningOpRef<ModuleOp> importONNXBuffer(StringRef bytes, StringRef name,
                                       MLIRContext *context,
                                       const ImportOptions &options) {
  using namespace onnx_import;
  return diagnose(importModel(bytes, "", context, options), name, context);
}

OwningOpRef<ModuleOp> importONNXFile(StringRef path, MLIRContext *context,
                                     const ImportOptions &options) {
  using namespace onnx_import;
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return diagnose(
        makeError("cannot read the file: {0}", file.getError().message()), path,
        context);
  // A pipe cannot be read again, so its weights are kept as a buffer's are.
  SmallString<256> absolute(path);
  if (!llvm::sys::fs::is_regular_file(path) ||
      llvm::sys::fs::make_absolute(absolute))
    absolute.clear();
  return diagnose(importModel((*file)->getBuffer(), absolute, context, options),
                  path, context);
}

} // namespace mlir::fuse
