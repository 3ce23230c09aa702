// Wraps fuse::Model for C.

#include "Handles.h"

#include "Fuse/Deploy/Folder.h"
#include "Fuse/Execution/CrashReport.h"
#include "Fuse/Execution/Interrupt.h"
#include "Fuse/Execution/Report.h"
#include "Fuse/Execution/Weights.h"
#include "Fuse/Target/ONNX/Description.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemAlloc.h"

#include <cstring>

using namespace mlir;
using namespace mlir::fuse;

/// Has `make` turn `from`, a source or a program, into a model.
template <typename From, typename Make>
static FuseError *create(llvm::Expected<From> from, Make make,
                         ArrayRef<FuseOption> given, FuseModel **model) {
  *model = nullptr;
  if (!from)
    return toC(from.takeError());
  CompileOptions options;
  for (const FuseOption &option : given)
    if (llvm::Error error = options.set(option.name, option.value))
      return toC(std::move(error));
  llvm::Expected<std::unique_ptr<Model>> made = make(std::move(*from), options);
  if (!made)
    return toC(made.takeError());
  *model = new FuseModel(std::move(*made));
  return nullptr;
}

static auto compile(const Source &source, const CompileOptions &options) {
  return Model::compile(source, options);
}

static std::string describeCrash(StringRef model,
                                 ArrayRef<FuseOption> options) {
  SmallVector<std::string> command = {"fuse-run", model.str()};
  for (const FuseOption &option : options)
    command.push_back((Twine("--") + option.name + "=" + option.value).str());
  return describeCrash(command);
}

static llvm::Expected<Program> restore(const FuseSnapshot &snapshot) {
  auto refuse = [](const Twine &why) {
    return llvm::createStringError("cannot restore the model: " + why);
  };
  uint64_t id = 0;
  llvm::Expected<Program> program =
      Program::deserialize({snapshot.image, snapshot.imageBytes}, id);
  if (!program)
    return refuse(llvm::toString(program.takeError()));
  StringRef weights(static_cast<const char *>(snapshot.weights),
                    snapshot.weightsBytes);
  if (identifyWeights(weights) != id)
    return refuse("its weights are damaged");
  llvm::Expected<Buffer> copy = Buffer::allocate(weights.size(), "the weights");
  if (!copy)
    return copy.takeError();
  llvm::copy(weights, copy->data());
  program->setWeights(std::move(*copy));
  return program;
}

int32_t fuseGetApiVersion() { return FUSE_API_VERSION; }

const char *fuseErrorGetMessage(const FuseError *error) {
  return error->message.c_str();
}

void fuseErrorDestroy(FuseError *error) { delete error; }

FuseError *fuseModelCompileFile(const char *path, const FuseOption *options,
                                size_t optionCount, FuseModel **model) {
  CrashReport report(describeCrash(path, {options, optionCount}));
  return create(Source::open(path), compile, {options, optionCount}, model);
}

FuseError *fuseModelCompileBuffer(const void *data, size_t bytes,
                                  const char *name, const FuseOption *options,
                                  size_t optionCount, FuseModel **model) {
  CrashReport report(
      describeCrash("THE_MODEL_AS_A_FILE", {options, optionCount}));
  Source source{name, llvm::MemoryBuffer::getMemBuffer(
                          {static_cast<const char *>(data), bytes}, name,
                          /*RequiresNullTerminator=*/false)};
  return create<Source>(source, compile, {options, optionCount}, model);
}

void fuseModelDestroy(FuseModel *model) { delete model; }

FuseError *fuseModelDescribeFile(const char *path, char **json) {
  *json = nullptr;
  // Nothing would be left of a pipe to compile.
  if (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path))
    return toC(llvm::createStringError("'%s' is not a regular file", path));
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return toC(llvm::createStringError(Twine("cannot read '") + path +
                                       "': " + file.getError().message()));
  return fuseModelDescribeBuffer((*file)->getBufferStart(),
                                 (*file)->getBufferSize(), path, json);
}

FuseError *fuseModelDescribeBuffer(const void *data, size_t bytes,
                                   const char *name, char **json) {
  *json = nullptr;
  llvm::Expected<llvm::json::Value> description =
      describeONNX({static_cast<const char *>(data), bytes});
  if (!description)
    return toC(llvm::createStringError(
        Twine(name) + ": " + llvm::toString(description.takeError())));
  *json = strdup(llvm::formatv("{0}", *description).str().c_str());
  return nullptr;
}

void fuseWatchInterrupt(const volatile sig_atomic_t *flag) {
  Interrupt::watch(flag);
}

FuseError *fuseModelSave(const FuseModel *model, const char *folder,
                         const char *name) {
  llvm::Expected<const Program &> program = model->model->getProgram();
  return toC(program ? saveProgram(*program, folder,
                                   name ? name : kDefaultModelName.data())
                     : program.takeError());
}

FuseError *fuseModelLoad(const char *folder, const char *name,
                         const FuseOption *options, size_t optionCount,
                         FuseModel **model) {
  *model = nullptr;
  bool mapWeights = false;
  SmallVector<FuseOption> rest;
  for (const FuseOption &option : ArrayRef(options, optionCount)) {
    StringRef key = option.name, value = option.value;
    if (key == "threads" || key == "perf-map")
      rest.push_back(option);
    else if (key != "map-weights")
      return toC(llvm::createStringError("a compiled model has no option '" +
                                         key + "'"));
    else if (value == "true" || value == "false")
      mapWeights = value == "true";
    else
      return toC(llvm::createStringError(
          "the option 'map-weights' must be true or false, not '" + value +
          "'"));
  }
  return create(loadProgram(folder, name, mapWeights), Model::load, rest,
                model);
}

FuseError *fuseModelGetSnapshot(const FuseModel *model,
                                FuseSnapshot *snapshot) {
  llvm::Expected<const Program &> program = model->model->getProgram();
  if (!program)
    return toC(program.takeError());
  StringRef weights = program->weights;
  std::string image = program->serialize(identifyWeights(weights));
  *snapshot = {static_cast<char *>(llvm::safe_malloc(image.size())),
               image.size(), weights.data(), weights.size()};
  llvm::copy(image, snapshot->image);
  return nullptr;
}

FuseError *fuseModelRestore(const FuseSnapshot *snapshot, FuseModel **model) {
  return create(restore(*snapshot), Model::load, {}, model);
}

const FusePort *fuseModelGetInputs(const FuseModel *model, size_t *count) {
  *count = model->inputs.size();
  return model->inputs.data();
}

const FusePort *fuseModelGetOutputs(const FuseModel *model, size_t *count) {
  *count = model->outputs.size();
  return model->outputs.data();
}

FuseError *fuseModelFindInput(const FuseModel *model, const char *name,
                              size_t *index) {
  return toC(model->model->findInput(name).moveInto(*index));
}

FuseError *fuseModelPlan(const FuseModel *model, const FuseTensor *inputs,
                         size_t inputCount, int64_t *outputDims) {
  return toC(model->model->plan(fromC(inputs, inputCount)), outputDims);
}

FuseError *fuseModelRun(const FuseModel *model, const FuseTensor *inputs,
                        size_t inputCount, const FuseTensor *outputs,
                        size_t outputCount, FuseKernelProfile *profile) {
  return toC(model->model->run(fromC(inputs, inputCount),
                               fromC(outputs, outputCount), profile));
}

FuseError *fuseModelRunAllocating(const FuseModel *model,
                                  const FuseTensor *inputs, size_t inputCount,
                                  FuseKernelProfile *profile,
                                  FuseOutputs **outputs) {
  return toC(model->model->run(fromC(inputs, inputCount), profile), outputs);
}

const FuseTensor *fuseOutputsGetTensors(const FuseOutputs *outputs,
                                        size_t *count) {
  *count = outputs->tensors.size();
  return outputs->tensors.data();
}

void fuseOutputsDestroy(FuseOutputs *outputs) { delete outputs; }

size_t fuseModelGetKernelCount(const FuseModel *model) {
  return model->model->getKernels().size();
}

char *fuseModelGetReport(const FuseModel *model) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printReportJSON(os, *model->model);
  return strdup(text.c_str());
}

void fuseStringDestroy(char *text) { free(text); }

const char *fuseModelGetStoppedIR(const FuseModel *model) {
  const std::string &text = model->model->getStoppedIR();
  return text.empty() ? nullptr : text.c_str();
}
