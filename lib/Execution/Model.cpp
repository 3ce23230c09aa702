// Builds a model from a module, and checks and makes its calls.

#include "Fuse/Execution/Model.h"

#include "Fuse/Execution/OutputFiles.h"
#include "Fuse/Execution/Weights.h"
#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Target/CPU/Object.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

Error Port::checkShape(StringRef role, ArrayRef<int64_t> given) const {
  auto fits = [](int64_t wanted, int64_t size) {
    return size == wanted || ShapedType::isDynamic(wanted);
  };
  if (!llvm::equal(shape, given, fits))
    return createStringError(
        formatv("the {0} '{1}' has shape {2}, but the model takes {3}", role,
                name, formatShape(given), formatShape(shape, dimNames)));
  if (!countBytes(*type, given))
    return createStringError(formatv("the {0} '{1}' cannot have shape {2}",
                                     role, name, formatShape(given)));
  return Error::success();
}

static Error checkTensor(const Port &port, StringRef role,
                         const TensorRef &tensor) {
  if (tensor.type.empty())
    return createStringError(
        formatv("the {0} '{1}' is missing", role, port.name));
  if (tensor.type != port.type->name)
    return createStringError(
        formatv("the {0} '{1}' has type {2}, but the model takes {3}", role,
                port.name, tensor.type, port.type->name));
  return port.checkShape(role, tensor.shape);
}

static Error checkData(const Port &port, StringRef role,
                       const TensorRef &tensor) {
  if ((tensor.data || llvm::is_contained(tensor.shape, 0)) &&
      llvm::isAddrAligned(llvm::Align(port.type->bytes), tensor.data))
    return Error::success();
  return createStringError(formatv(
      "the data of the {0} '{1}' is null or misaligned", role, port.name));
}

static Error checkCount(StringRef role, size_t given, size_t wanted) {
  if (given == wanted)
    return Error::success();
  return createStringError(formatv(
      "the call has {0} {1}s, but the model has {2}", given, role, wanted));
}

static Error describePorts(ArrayRef<PortInfo> infos, std::vector<Port> &ports) {
  for (const PortInfo &info : infos) {
    const ElementType *type = ElementType::get(info.type.getElementType());
    if (!type)
      return createStringError(
          formatv("'{0}' has the unsupported type {1}", info.name, info.type));
    ports.push_back({info.name, type, llvm::to_vector(info.type.getShape()),
                     info.dimNames, !info.type.hasStaticShape()});
    ports.back().dimNames.resize(info.type.getRank());
  }
  return Error::success();
}

/// A few kernels may all be too small to wake the pool for.
static bool suitsTeam(ArrayRef<KernelInfo> kernels) {
  return kernels.size() > 3 &&
         llvm::all_of(kernels, [](const KernelInfo &kernel) {
           return kernel.backend == "generated";
         });
}

Error Model::describe(const EntryInfo &entry, const CompileOptions &options) {
  if (Error error = describePorts(entry.inputs, inputs))
    return error;
  if (Error error = describePorts(entry.outputs, outputs))
    return error;
  kernels = entry.kernels;
  // The importer has applied these already. IR keeps its dynamic dimensions.
  for (const auto &[name, shape] : options.import.shapes) {
    Expected<size_t> index = findInput(name);
    if (!index)
      return index.takeError();
    if (Error error = inputs[*index].checkShape("input", shape))
      return error;
    inputs[*index].shape = shape;
  }
  return Error::success();
}

static int64_t chooseThreads(ModuleOp module, const CompileOptions &options) {
  int64_t threads = 0;
  if (auto given = options.pipeline.find("threads");
      given != options.pipeline.end())
    llvm::to_integer(given->second, threads);
  else if (auto stored = module->getAttrOfType<IntegerAttr>(kThreadsAttr))
    threads = stored.getValue().trySExtValue().value_or(0);
  return threads > 0 ? std::min<int64_t>(threads, FUSE_MAX_THREADS)
                     : fuseDefaultThreads();
}

Error Model::load(Compiler &compiler, ModuleOp module, const EntryInfo &entry,
                  const CompileOptions &options) {
  FailureOr<Target> target = Target::lookup(module);
  if (failed(target))
    return compiler.takeError();
  if (Error error = target->checkRunsOnHost())
    return error;
  cpu = target->cpu;

  std::unique_ptr<llvm::MemoryBuffer> object =
      emitObject(module, *target, getEntrySymbols(entry.name));
  if (!object)
    return compiler.takeError();
  if (!options.dumpObject.empty())
    if (Error error = writeFile(options.dumpObject, [&](raw_ostream &os) {
          os << object->getBuffer();
        }))
      return error;
  if (Error error =
          LoadedCode::load(std::move(object), entry.name, options.perfMap)
              .moveInto(code))
    return error;
  if (Error error = buildWeights(compiler, module, entry).moveInto(weights))
    return error;
  state = fuseCreateState();
  if (!state)
    return createStringError("cannot allocate the model's state");

  // With fixed shapes, the report knows the workspace before any call.
  SmallVector<TensorRef> fixed;
  for (const Port &port : inputs) {
    if (ShapedType::isDynamicShape(port.shape))
      return Error::success();
    fixed.push_back({port.type->name, port.shape});
  }
  return plan(fixed).takeError();
}

Expected<std::unique_ptr<Model>> Model::compile(Compiler &compiler,
                                                ModuleOp module,
                                                const CompileOptions &options) {
  if (Error error = compiler.lower(module, options))
    return error;
  std::unique_ptr<Model> model(new Model);
  model->threads = chooseThreads(module, options);
  FailureOr<std::vector<MissInfo>> misses = readMisses(module);
  FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
  if (failed(misses) || failed(entries))
    return compiler.takeError();
  model->misses = std::move(*misses);

  bool stopped = !isFullyLowered(module);
  if (stopped) {
    llvm::raw_string_ostream os(model->stoppedIR);
    module.print(os, OpPrintingFlags().enableDebugInfo());
    if (entries->empty())
      return model;
  }
  Expected<EntryInfo> entry = compiler.getEntry(module, options);
  if (!entry)
    return entry.takeError();
  if (Error error = model->describe(*entry, options))
    return error;
  if (!stopped)
    if (Error error = model->load(compiler, module, *entry, options))
      return error;
  return model;
}

Expected<std::unique_ptr<Model>> Model::compile(const Source &source,
                                                const CompileOptions &options) {
  Expected<std::unique_ptr<Model>> model =
      [&]() -> Expected<std::unique_ptr<Model>> {
    Compiler compiler;
    Expected<OwningOpRef<ModuleOp>> module = compiler.load(source, options);
    if (!module)
      return module.takeError();
    return compile(compiler, **module, options);
  }();
#ifdef __GLIBC__
  // Otherwise the allocator keeps the compiler's memory.
  malloc_trim(0);
#endif
  return model;
}

Model::~Model() {
  for (std::atomic<Buffer *> &slot : idleWorkspaces)
    delete slot.load();
  fuseDestroyState(state);
}

static Error refuseStopped() {
  return createStringError(
      "the model cannot run, because 'stop-after' left it without code");
}

Expected<size_t> Model::findInput(StringRef name) const {
  if (inputs.empty() && !stoppedIR.empty())
    return refuseStopped();
  SmallVector<std::string> names;
  for (auto [index, port] : llvm::enumerate(inputs)) {
    if (port.name == name)
      return index;
    names.push_back("'" + port.name + "'");
  }
  return createStringError("the model has no input '" + name + "'; it takes " +
                           (names.empty() ? "none" : llvm::join(names, ", ")));
}

struct Model::Call : FuseCall {
  Call() : FuseCall() {}
  SmallVector<int64_t, 32> inputSizes, outputSizes;
};

Error Model::plan(ArrayRef<TensorRef> given, Call &call) const {
  if (!code.plan)
    return refuseStopped();
  if (Error error = checkCount("input", given.size(), inputs.size()))
    return error;
  for (auto [port, tensor] : llvm::zip_equal(inputs, given)) {
    if (Error error = checkTensor(port, "input", tensor))
      return error;
    llvm::append_range(call.inputSizes, tensor.shape);
  }
  for (const Port &port : outputs)
    call.outputSizes.append(port.shape);

  call.inputDims = call.inputSizes.data();
  call.outputDims = call.outputSizes.data();
  call.threads = threads;
  call.state = state;
  if (code.plan(&call) != FUSE_OK) {
    SmallVector<std::string> shapes;
    for (auto [port, tensor] : llvm::zip_equal(inputs, given))
      if (port.isDynamic)
        shapes.push_back("'" + port.name + "' is " + formatShape(tensor.shape));
    return createStringError(
        call.message +
        (shapes.empty() ? "" : " (" + llvm::join(shapes, ", ") + ")"));
  }
  workspaceBytes.store(call.workspaceBytes, std::memory_order_relaxed);
  return Error::success();
}

Expected<SmallVector<int64_t>> Model::plan(ArrayRef<TensorRef> given) const {
  Call call;
  if (Error error = plan(given, call))
    return error;
  return SmallVector<int64_t>(ArrayRef(call.outputSizes));
}

Expected<std::unique_ptr<Buffer>> Model::takeWorkspace(int64_t bytes) const {
  std::unique_ptr<Buffer> workspace;
  for (std::atomic<Buffer *> &slot : idleWorkspaces) {
    workspace.reset(slot.exchange(nullptr));
    if (workspace)
      break;
  }
  if (workspace && bytes >= 0 && workspace->size() >= bytes)
    return workspace;
  workspace = std::make_unique<Buffer>();
  if (Error error =
          Buffer::allocate(bytes, "the workspace").moveInto(*workspace))
    return error;
  return workspace;
}

void Model::returnWorkspace(std::unique_ptr<Buffer> workspace) const {
  // Whatever a slot held moves on to the next.
  for (std::atomic<Buffer *> &slot : idleWorkspaces)
    if (workspace)
      workspace.reset(slot.exchange(workspace.release()));
}

Error Model::run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                 FuseKernelProfile *profile) const {
  Call call;
  if (Error error = plan(given, call))
    return error;
  if (Error error = checkCount("output", results.size(), outputs.size()))
    return error;

  SmallVector<const void *> inputData;
  for (auto [port, tensor] : llvm::zip_equal(inputs, given)) {
    if (Error error = checkData(port, "input", tensor))
      return error;
    inputData.push_back(tensor.data);
  }
  SmallVector<void *> outputData;
  ArrayRef<int64_t> sizes = call.outputSizes;
  for (auto [port, tensor] : llvm::zip_equal(outputs, results)) {
    ArrayRef<int64_t> shape = sizes.take_front(port.shape.size());
    sizes = sizes.drop_front(shape.size());
    if (tensor.type != port.type->name || tensor.shape != shape)
      return createStringError(
          formatv("the output '{0}' must be {1}{2} in this call", port.name,
                  port.type->name, formatShape(shape)));
    if (Error error = checkData(port, "output", tensor))
      return error;
    outputData.push_back(tensor.data);
  }

  Expected<std::unique_ptr<Buffer>> workspace =
      takeWorkspace(call.workspaceBytes);
  if (!workspace)
    return workspace.takeError();
  call.inputs = inputData.data();
  call.outputs = outputData.data();
  call.weights = weights.data();
  call.workspace = (*workspace)->data();
  call.profile = profile;
  int32_t status = threads > 1 && suitsTeam(kernels)
                       ? fuseRunWithTeam(code.run, &call)
                       : code.run(&call);
  returnWorkspace(std::move(*workspace));
  if (status != FUSE_OK)
    return createStringError(StringRef(call.message));
  return Error::success();
}

Expected<std::vector<Tensor>> Model::run(ArrayRef<TensorRef> given) const {
  Expected<SmallVector<int64_t>> planned = plan(given);
  if (!planned)
    return planned.takeError();
  std::vector<Tensor> results(outputs.size());
  ArrayRef<int64_t> sizes = *planned;
  for (auto [port, result] : llvm::zip_equal(outputs, results)) {
    if (Error error =
            Tensor::allocate(*port.type, sizes.take_front(port.shape.size()))
                .moveInto(result))
      return error;
    sizes = sizes.drop_front(port.shape.size());
  }
  if (Error error = run(given, getRefs(results)))
    return error;
  return results;
}
