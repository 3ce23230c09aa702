// Builds a model from a module, and checks and makes its calls.

#include "Fuse/Execution/Model.h"

#include "CarriedCode.h"
#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "Fuse/Execution/InputFiles.h"
#include "Fuse/Runtime/Features.h"
#include "Fuse/Runtime/Workspaces.h"
#include "Variants.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

static Error checkCount(StringRef role, size_t given, size_t wanted) {
  if (given == wanted)
    return Error::success();
  return createStringError(formatv(
      "the call has {0} {1}s, but the model has {2}", given, role, wanted));
}

Model::Model(Program program) : program(std::move(program)) {
  threads =
      this->program.threads ? this->program.threads : fuseDefaultThreads();
}

Model::~Model() { fuseDestroyState(state); }

Expected<std::unique_ptr<Model>> Model::load(Program program,
                                             const CompileOptions &options) {
  if (Error error = program.target.checkArchitecture())
    return error;
  if (const char *why = fuseCheckCpu(program.target.cpu.c_str(),
                                     program.target.features.c_str()))
    return createStringError(StringRef(why));
  program.threads = options.getThreads().value_or(program.threads);
  std::unique_ptr<Model> model(new Model(std::move(program)));
  if (Error error = LoadedCode::load(llvm::MemoryBuffer::getMemBufferCopy(
                                         model->program.object),
                                     model->program.entry, options.perfMap)
                        .moveInto(model->code))
    return error;
  if (!model->program.carried.empty())
    model->carriedCode =
        std::make_unique<CarriedCode>(model->program, model->code);
  model->state = fuseCreateState();
  if (!model->state)
    return createStringError("cannot allocate the model's state");

  // With fixed shapes, the report knows the workspace before any call.
  SmallVector<TensorRef> fixed;
  for (const Port &port : model->getInputs()) {
    if (ShapedType::isDynamicShape(port.shape))
      return model;
    fixed.push_back({port.type->name, port.shape});
  }
  if (Error error = model->plan(fixed).takeError())
    return error;
  return model;
}

Expected<std::unique_ptr<Model>> Model::compile(Compiler &compiler,
                                                ModuleOp module,
                                                const CompileOptions &options) {
  if (Error error = compiler.lower(module, options))
    return error;
  Expected<Program> program = Program::describe(compiler, module, options);
  if (!program)
    return program.takeError();
  if (!isFullyLowered(module)) {
    std::unique_ptr<Model> model(new Model(std::move(*program)));
    llvm::raw_string_ostream os(model->stoppedIR);
    module.print(os, OpPrintingFlags().enableDebugInfo());
    return model;
  }
  if (Error error = program->target.checkRunsOnHost())
    return error;
  if (Error error = program->generate(compiler, module, options))
    return error;
  return load(std::move(*program), options);
}

Expected<std::unique_ptr<Model>> Model::compile(const Source &source,
                                                const CompileOptions &options) {
  Expected<std::unique_ptr<Model>> model =
      [&]() -> Expected<std::unique_ptr<Model>> {
    Compiler compiler;
    Expected<OwningOpRef<ModuleOp>> module = compiler.load(source, options);
    if (!module)
      return module.takeError();
    if (!options.dumpObject.empty())
      if (Error error = InputFiles(source, options, **module)
                            .checkOutputs({options.dumpObject}))
        return error;
    std::unique_ptr<Variants> variants;
    if (hasGuards(**module) && source.isONNX())
      variants = std::make_unique<Variants>(source, options, **module);
    auto compiled = compile(compiler, **module, options);
    if (compiled)
      (*compiled)->variants = std::move(variants);
    return compiled;
  }();
  releaseFreedMemory();
  return model;
}

static Error refuseStopped() {
  return createStringError(
      "the model cannot run, because 'stop-after' left it without code");
}

Expected<const Program &> Model::getProgram() const {
  if (!code.run)
    return createStringError("the model cannot be stored, because 'stop-after' "
                             "left it without code");
  return program;
}

Expected<size_t> Model::findInput(StringRef name) const {
  if (program.inputs.empty() && !stoppedIR.empty())
    return refuseStopped();
  return program.findInput(name);
}

size_t Model::getVariantCount() const {
  return variants ? variants->getCount() : 0;
}

void Model::shareWeightsIfEqual(const Model &other) {
  if (program.weightsOwner == other.program.weightsOwner ||
      program.weights != other.program.weights)
    return;
  program.weights = other.program.weights;
  program.weightsOwner = other.program.weightsOwner;
}

void fuse::setExample(CompileOptions &options, const Model &model,
                      ArrayRef<TensorRef> given) {
  for (auto [port, tensor] : llvm::zip(model.getInputs(), given))
    options.import.example[port.name].assign(tensor.shape);
}

struct Model::Call : FuseCall {
  explicit Call(FuseCarry *owner = nullptr) : FuseCall() { carry = owner; }
  SmallVector<int64_t, 32> inputSizes, outputSizes;
  /// What was planned, if the model's own code cannot serve the call.
  std::shared_ptr<const Model> variant;
};

int32_t Model::planOwnCode(ArrayRef<TensorRef> given, Call &call) const {
  call.inputSizes.clear();
  call.outputSizes.clear();
  for (const TensorRef &tensor : given)
    llvm::append_range(call.inputSizes, tensor.shape);
  for (const Port &port : getOutputs(call.carry))
    call.outputSizes.append(port.shape);
  call.inputDims = call.inputSizes.data();
  call.outputDims = call.outputSizes.data();
  call.threads = threads;
  call.state = state;
  return carriedCode ? fuseCarryPlan(carriedCode.get(), &call)
                     : code.plan(&call);
}

bool Model::breaksGuard(ArrayRef<TensorRef> given) const {
  Call call;
  return planOwnCode(given, call) != FUSE_OK && isGuardMessage(call.message);
}

/// The types and shapes of all inputs in the call that `carry` has just
/// planned.
SmallVector<TensorRef> Model::addCarried(ArrayRef<TensorRef> given,
                                         FuseCarry *carry) const {
  if (!carry)
    return SmallVector<TensorRef>(given);
  SmallVector<TensorRef> all;
  const int64_t *dims = fuseCarryGetPlannedDims(carry);
  for (const Port &port : program.inputs) {
    all.push_back({port.type->name, {dims, port.shape.size()}});
    dims += port.shape.size();
  }
  return all;
}

Error Model::plan(ArrayRef<TensorRef> given, Call &call) const {
  if (!code.plan)
    return refuseStopped();
  if (Error error =
          checkCount("input", given.size(), getInputs(call.carry).size()))
    return error;
  for (auto [port, tensor] : llvm::zip_equal(getInputs(call.carry), given))
    if (Error error = port.check("input", tensor))
      return error;

  auto refuse = [&](const Twine &why) {
    SmallVector<std::string> shapes;
    for (auto [port, tensor] : llvm::zip_equal(getInputs(call.carry), given))
      if (port.isDynamic)
        shapes.push_back("'" + port.name + "' is " + formatShape(tensor.shape));
    if (call.carry)
      shapes.push_back("the state's length is " +
                       std::to_string(fuseCarryGetLength(call.carry)));
    return createStringError(
        why + (shapes.empty() ? "" : " (" + llvm::join(shapes, ", ") + ")"));
  };
  int32_t status = planOwnCode(given, call);
  if (status != FUSE_OK && variants && isGuardMessage(call.message)) {
    if (Error error = variants->get(*this, addCarried(given, call.carry))
                          .moveInto(call.variant))
      return refuse(llvm::toString(std::move(error)));
    status = call.variant->planOwnCode(given, call);
  }
  if (status != FUSE_OK)
    return refuse(call.message);
  workspaceBytes.store(call.workspaceBytes, std::memory_order_relaxed);
  return Error::success();
}

Expected<SmallVector<int64_t>> Model::plan(ArrayRef<TensorRef> given,
                                           FuseCarry *carry) const {
  Call call(carry);
  if (Error error = plan(given, call))
    return error;
  SmallVector<int64_t> sizes(ArrayRef(call.outputSizes));
  if (variants && variants->mayBeNeededLate()) {
    int64_t *size = sizes.begin();
    for (const Port &port : getOutputs(carry))
      for (int64_t declared : port.shape)
        *size++ = ShapedType::isDynamic(declared) ? -1 : declared;
  }
  return sizes;
}

static bool dependsOnData(ArrayRef<int64_t> planned) {
  return llvm::is_contained(planned, -1);
}

static Error checkOutput(const Port &port, const TensorRef &tensor,
                         ArrayRef<int64_t> shape) {
  if (tensor.type != port.type->name || tensor.shape != shape)
    return createStringError(
        formatv("the output '{0}' must be {1}{2} in this call", port.name,
                port.type->name, formatShape(shape)));
  return port.checkData("output", tensor);
}

static Error refuseProfile() {
  return createStringError("these shapes run other kernels than the report's; "
                           "to profile them, compile with --shape");
}

/// Only the running call checks a guard in a branch, or one on data. A variant
/// then starts the call again, and hands all of its results over.
Error Model::retryInVariant(Error failure, ArrayRef<TensorRef> given,
                            FuseKernelProfile *profile,
                            std::vector<Tensor> &handedOver,
                            FuseCarry *carry) const {
  if (!failure || !variants)
    return failure;
  std::string message = llvm::toString(std::move(failure));
  if (!isGuardMessage(message))
    return createStringError(message);
  return profile ? refuseProfile()
                 : variants->run(*this, given, carry).moveInto(handedOver);
}

/// Ignores the `results` whose shapes depend on data. If there are any,
/// `handedOver` gets a tensor for each output, and only those have a type.
Error Model::execute(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                     FuseKernelProfile *profile,
                     std::vector<Tensor> &handedOver, FuseCarry *carry) const {
  Call call(carry);
  if (Error error = plan(given, call))
    return error;
  if (call.variant && profile)
    return refuseProfile();
  if (call.variant)
    return retryInVariant(
        call.variant->execute(given, results, nullptr, handedOver, carry),
        given, profile, handedOver, carry);
  if (Error error =
          checkCount("output", results.size(), getOutputs(carry).size()))
    return error;

  SmallVector<const void *> inputData;
  for (auto [port, tensor] : llvm::zip_equal(getInputs(carry), given)) {
    if (Error error = port.checkData("input", tensor))
      return error;
    inputData.push_back(tensor.data);
  }
  SmallVector<void *> outputData, allocated(results.size());
  ArrayRef<int64_t> sizes = call.outputSizes;
  for (auto [port, tensor, place] :
       llvm::zip_equal(getOutputs(carry), results, allocated)) {
    ArrayRef<int64_t> shape = sizes.take_front(port.shape.size());
    sizes = sizes.drop_front(shape.size());
    if (dependsOnData(shape)) {
      outputData.push_back(static_cast<void *>(&place));
      continue;
    }
    if (Error error = checkOutput(port, tensor, shape))
      return error;
    outputData.push_back(tensor.data);
  }

  FuseWorkspace *workspace = fuseTakeWorkspace(state, call.workspaceBytes);
  if (!workspace)
    return createStringError("cannot allocate " + Twine(call.workspaceBytes) +
                             " bytes for the workspace");
  call.inputs = inputData.data();
  call.outputs = outputData.data();
  call.weights = program.weights.data();
  call.workspace = workspace->data;
  call.profile = profile;
  int32_t status = carriedCode ? fuseCarryRun(carriedCode.get(), &call)
                   : threads > 1 && program.suitsTeam()
                       ? fuseRunWithTeam(code.run, &call)
                       : code.run(&call);
  fuseReturnWorkspace(state, workspace);
  if (status != FUSE_OK)
    return retryInVariant(createStringError(StringRef(call.message)), given,
                          profile, handedOver, carry);

  sizes = call.outputSizes;
  for (auto [position, port] : llvm::enumerate(getOutputs(carry))) {
    ArrayRef<int64_t> shape = sizes.take_front(port.shape.size());
    sizes = sizes.drop_front(shape.size());
    if (!allocated[position])
      continue;
    handedOver.resize(results.size());
    // The count overflows only for an empty tensor.
    handedOver[position] = {
        port.type, SmallVector<int64_t>(shape),
        Buffer::adopt(allocated[position],
                      countBytes(*port.type, shape).value_or(0))};
  }
  return Error::success();
}

Error Model::run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                 FuseKernelProfile *profile, FuseCarry *carry) const {
  std::vector<Tensor> handedOver;
  if (Error error = execute(given, results, profile, handedOver, carry))
    return error;
  for (auto [port, result, tensor] :
       llvm::zip(getOutputs(carry), results, handedOver)) {
    if (!tensor.type)
      continue;
    if (Error error = checkOutput(port, result, tensor.shape))
      return error;
    llvm::copy(StringRef(tensor.buffer), static_cast<char *>(result.data));
  }
  return Error::success();
}

Expected<std::vector<Tensor>> Model::run(ArrayRef<TensorRef> given,
                                         FuseKernelProfile *profile,
                                         FuseCarry *carry) const {
  Call planned(carry);
  if (Error error = plan(given, planned))
    return error;
  std::vector<Tensor> results(getOutputs(carry).size()), handedOver;
  ArrayRef<int64_t> sizes = planned.outputSizes;
  for (auto [port, result] : llvm::zip_equal(getOutputs(carry), results)) {
    ArrayRef<int64_t> shape = sizes.take_front(port.shape.size());
    sizes = sizes.drop_front(shape.size());
    if (dependsOnData(shape))
      continue;
    if (Error error = Tensor::allocate(*port.type, shape).moveInto(result))
      return error;
  }
  if (Error error =
          execute(given, getRefs(results), profile, handedOver, carry))
    return error;
  for (auto [result, tensor] : llvm::zip(results, handedOver))
    if (tensor.type)
      result = std::move(tensor);
  return results;
}
