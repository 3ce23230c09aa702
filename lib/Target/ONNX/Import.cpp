// Drives an import: checks the operators, then builds `@main` node by node.

#include "Fuse/Target/ONNX/Import.h"

#include "EqualWeights.h"
#include "GraphImporter.h"
#include "Signature.h"

#include "Fuse/Analysis/Sizes/Assumptions.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fuse {
namespace onnx_import {

namespace {

/// What all attempts to import a model have in common.
struct Job {
  MLIRContext *context;
  const ImportOptions &options;
  LoadedModel &model;
  std::vector<PortInfo> inputs;
};

/// One attempt.
class FunctionImporter {
public:
  FunctionImporter(const Job &job, ArrayRef<Choice> route);

  /// Adds the nodes and the outputs, and tells `attempt` how that went.
  llvm::Error import(Attempt &attempt);
  /// Makes those dimensions of `ports` static that have one size in every
  /// valid call. Returns whether there are any.
  bool inferSizes(std::vector<PortInfo> &ports);
  /// Whether a dynamic one has turned out constant, perhaps by an assumption.
  bool hasConstantDimension();

private:
  void addInputs(bool trustsNames);
  llvm::Error addOutputs();

  const Job &job;
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  OnnxBuilder builder;
  GraphImporter graphs;
};

} // namespace

static func::FuncOp createMain(ModuleOp module, ArrayRef<PortInfo> inputs) {
  SmallVector<Type> types = llvm::map_to_vector(
      inputs, [](const PortInfo &input) -> Type { return input.type; });
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  return func::FuncOp::create(builder, module.getLoc(), "main",
                              builder.getFunctionType(types, {}));
}

FunctionImporter::FunctionImporter(const Job &job, ArrayRef<Choice> route)
    : job(job), module(ModuleOp::create(UnknownLoc::get(job.context))),
      function(createMain(*module, job.inputs)),
      builder(*function.addEntryBlock(), route, !job.options.example.empty()),
      graphs(job.model, builder) {}

void FunctionImporter::addInputs(bool trustsNames) {
  Builder &attrs = builder.getTypes();
  SizeChecks &checks = builder.getChecks();
  graphs.enter(job.model.graph);
  Reads reads = Reads::of(job.model.graph);
  // In the IR, dimensions of one name are equal in every call.
  DenseSet<StringRef> seen, taken;
  for (const PortInfo &input : job.inputs)
    if (!reads.isConditional(input.name))
      taken.insert_range(input.dimNames);
  SmallVector<DictionaryAttr> argAttrs;
  for (auto [input, argument] :
       llvm::zip(job.inputs, function.getArguments())) {
    argument.setLoc(NameLoc::get(attrs.getStringAttr(input.name)));
    SmallVector<int64_t> example = job.options.example.lookup(input.name);
    auto names = llvm::to_vector_of<StringRef>(input.dimNames);
    SymbolicShape shape(input.type.getShape());
    for (auto [axis, size, name] : llvm::enumerate(shape, names)) {
      if (size != ShapedType::kDynamic)
        continue;
      bool isNew = !name.empty() && seen.insert(name).second;
      size = builder.getSizeTable().addDimension(
          argument, static_cast<int64_t>(axis),
          isNew ? name.str()
                : llvm::formatv("dimension {0} of '{1}'", axis, input.name),
          axis < example.size() ? std::optional(example[axis]) : std::nullopt);
      if (name.empty() || !trustsNames)
        continue;
      bool isConditional = reads.isConditional(input.name);
      if (isConditional)
        graphs.deferName(input.name, name, size);
      if (isConditional ? !taken.insert(name).second
                        : !graphs.assumeName(name, size))
        name = "";
    }
    checks.getAnalysis().setShape(argument, shape);
    graphs.define(input.name, argument);

    NamedAttrList list;
    list.set(kNameAttr, attrs.getStringAttr(input.name));
    if (!input.type.hasStaticShape())
      list.set(kDimsAttr, attrs.getStrArrayAttr(names));
    argAttrs.push_back(list.getDictionary(attrs.getContext()));
  }
  function.setAllArgAttrs(argAttrs);

  SmallVector<StringRef> constants;
  for (const onnx::ValueInfoProto &input : job.model.file.proto.graph().input())
    if (job.model.graph.initializers.contains(input.name()) &&
        !llvm::is_contained(job.options.overridable, input.name()))
      constants.push_back(input.name());
  if (!constants.empty())
    (*module)->setAttr(kConstantInputsAttr, attrs.getStrArrayAttr(constants));
}

llvm::Error FunctionImporter::addOutputs() {
  OpBuilder end = OpBuilder::atBlockEnd(&function.front());
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> resultAttrs;
  for (const onnx::ValueInfoProto &output :
       job.model.file.proto.graph().output()) {
    Tensor tensor = graphs.lookup(output.name());
    builder.blame("output '" + output.name() + "'");
    if (builder.hasFailed())
      return llvm::Error::success();
    // Declared shapes are often stale, so only the element type is held to.
    if (int64_t declared = output.type().tensor_type().elem_type()) {
      llvm::Expected<Type> type = convertElementType(declared, job.context);
      if (!type)
        return makeError("output '{0}': {1}", output.name(),
                         llvm::toString(type.takeError()));
      if (*type != tensor.getElementType())
        return makeError("output '{0}' is declared as {1}, but is {2}",
                         output.name(), *type, tensor.getElementType());
    }
    results.push_back(tensor.value);
    NamedAttrList list;
    list.set(kNameAttr, end.getStringAttr(output.name()));
    if (SmallVector<StringRef> names =
            getDimensionNames(output, cast<ShapedType>(tensor.value.getType()));
        !names.empty())
      list.set(kDimsAttr, end.getStrArrayAttr(names));
    resultAttrs.push_back(list.getDictionary(job.context));
  }
  if (results.empty())
    return makeError("the graph has no outputs");
  func::ReturnOp::create(end, function.getLoc(), results);
  function.setType(end.getFunctionType(function.getArgumentTypes(),
                                       ValueRange(results).getTypes()));
  function.setAllResultAttrs(resultAttrs);
  return llvm::Error::success();
}

llvm::Error FunctionImporter::import(Attempt &attempt) {
  addInputs(/*trustsNames=*/true);
  for (const InlinedNode &node : job.model.graph.nodes) {
    graphs.addNode(node);
    if (builder.hasFailed())
      break;
    ++attempt.progress;
  }
  attempt.choices.assign(builder.getChecks().getChoices());
  if (!builder.hasFailed())
    if (llvm::Error error = addOutputs())
      return error;
  if (!builder.hasFailed()) {
    attempt.module = std::move(module);
    return llvm::Error::success();
  }
  // Any error may come of a rank that was assumed.
  attempt.sizesDisagree = builder.hasFailedOnSizes() || graphs.assumesRanks();
  if (llvm::Error unsupported = graphs.listUnsupported())
    return unsupported;
  return makeError("{0}", builder.takeError());
}

bool FunctionImporter::hasConstantDimension() {
  return llvm::any_of(function.getArguments(), [&](Value argument) {
    return !llvm::equal(builder.getShape(argument),
                        cast<ShapedType>(argument.getType()).getShape(),
                        [](const Size &size, int64_t declared) {
                          return size.getConstant().value_or(
                                     ShapedType::kDynamic) == declared;
                        });
  });
}

/// Stops at the first assumption, since later sizes may rest on it.
bool FunctionImporter::inferSizes(std::vector<PortInfo> &ports) {
  addInputs(/*trustsNames=*/false);
  bool hasChanged = false;
  for (const InlinedNode &node : job.model.graph.nodes) {
    graphs.addNode(node);
    if (builder.hasFailed() || !builder.getChecks().getChoices().empty())
      break;
    for (auto [port, argument] : llvm::zip(ports, function.getArguments())) {
      if (port.type.hasStaticShape())
        continue;
      SmallVector<int64_t> shape;
      for (auto [size, name] :
           llvm::zip(builder.getShape(argument), port.dimNames)) {
        shape.push_back(size.getConstant().value_or(ShapedType::kDynamic));
        if (size.getConstant())
          name.clear();
      }
      hasChanged |= ArrayRef(shape) != port.type.getShape();
      port.type = port.type.clone(shape);
    }
  }
  return hasChanged;
}

/// `mayInfer` tells whether `inferSizes` could find anything.
static llvm::Expected<OwningOpRef<ModuleOp>> importGraph(const Job &job,
                                                         bool &mayInfer) {
  std::string firstError;
  OwningOpRef<ModuleOp> module = findAssumptions([&](ArrayRef<Choice> route) {
    Attempt attempt;
    FunctionImporter importer(job, route);
    std::string message = llvm::toString(importer.import(attempt));
    if (route.empty()) {
      firstError = message;
      mayInfer = importer.hasConstantDimension();
    }
    return attempt;
  });
  if (!module)
    return makeError("{0}", firstError);
  return module;
}

static llvm::Expected<OwningOpRef<ModuleOp>> importWithInferredSizes(Job job) {
  bool mayInfer = false;
  llvm::Expected<OwningOpRef<ModuleOp>> module = importGraph(job, mayInfer);
  if (!module || !mayInfer)
    return module;
  // An example would settle sizes that other calls need not have.
  ImportOptions general = job.options;
  general.example.clear();
  Job probe{job.context, general, job.model, job.inputs};
  if (!FunctionImporter(probe, {}).inferSizes(job.inputs))
    return module;
  return importGraph(job, mayInfer);
}

static llvm::Expected<OwningOpRef<ModuleOp>>
importModel(StringRef bytes, StringRef path, MLIRContext *context,
            const ImportOptions &options) {
  llvm::Expected<ModelFile> file = ModelFile::parse(bytes, path);
  if (!file)
    return file.takeError();
  llvm::Expected<InlinedModel> inlined = inlineAndSortNodes(file->proto);
  if (!inlined)
    return inlined.takeError();
  LoadedModel model{*file, inlined->graph};
  // A subgraph is refused only once it turns out that it may run.
  if (!llvm::all_of(model.graph.nodes, [&](const InlinedNode &node) {
        return model.operators.find(node);
      }))
    return model.operators.check(model.graph);
  context->loadDialect<cf::ControlFlowDialect, fgraph::GraphDialect,
                       func::FuncDialect, math::MathDialect, scf::SCFDialect,
                       tensor::TensorDialect>();
  auto inputs = getInputs(file->proto.graph(), options, context);
  if (!inputs)
    return inputs.takeError();
  llvm::Expected<OwningOpRef<ModuleOp>> module =
      importWithInferredSizes({context, options, model, std::move(*inputs)});
  if (!module)
    return module.takeError();

  // This is where evaluated shape arithmetic goes away.
  (*module)->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (!isa<ModuleOp, func::FuncOp>(op) && isOpTriviallyDead(op))
      op->erase();
  });
  if (llvm::any_of(model.graph.nodes, [](const InlinedNode &node) {
        return !node.subgraphs.empty();
      }))
    shareEqualWeights(**module);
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
