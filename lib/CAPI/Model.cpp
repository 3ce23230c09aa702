// Wraps fuse::Model for C.

#include "Fuse-c/Model.h"

#include "Fuse/Execution/Report.h"

#include <cstring>
#include <deque>

using namespace mlir;
using namespace mlir::fuse;

struct FuseError {
  std::string message;
};

struct FuseModel {
  explicit FuseModel(std::unique_ptr<Model> compiled)
      : model(std::move(compiled)), inputs(describe(model->getInputs())),
        outputs(describe(model->getOutputs())) {}

  std::vector<FusePort> describe(ArrayRef<Port> ports) {
    std::vector<FusePort> described;
    for (const Port &port : ports) {
      std::vector<const char *> &names = dimNames.emplace_back();
      for (const std::string &name : port.dimNames)
        names.push_back(name.c_str());
      described.push_back({port.name.c_str(), port.type->name.begin(),
                           port.shape.size(), port.shape.data(), names.data()});
    }
    return described;
  }

  std::unique_ptr<Model> model;
  std::deque<std::vector<const char *>> dimNames;
  std::vector<FusePort> inputs, outputs;
};

static FuseError *toC(llvm::Error error) {
  return error ? new FuseError{llvm::toString(std::move(error))} : nullptr;
}

static SmallVector<TensorRef, 8> fromC(const FuseTensor *tensors,
                                       size_t count) {
  return llvm::map_to_vector<8>(
      ArrayRef(tensors, count), [](const FuseTensor &tensor) {
        return TensorRef{tensor.type, {tensor.dims, tensor.rank}, tensor.data};
      });
}

static llvm::Error compile(llvm::Expected<Source> source,
                           ArrayRef<FuseOption> given, FuseModel **model) {
  *model = nullptr;
  if (!source)
    return source.takeError();
  CompileOptions options;
  for (const FuseOption &option : given)
    if (llvm::Error error = options.set(option.name, option.value))
      return error;
  llvm::Expected<std::unique_ptr<Model>> compiled =
      Model::compile(*source, options);
  if (!compiled)
    return compiled.takeError();
  *model = new FuseModel(std::move(*compiled));
  return llvm::Error::success();
}

int32_t fuseGetApiVersion() { return FUSE_API_VERSION; }

const char *fuseErrorGetMessage(const FuseError *error) {
  return error->message.c_str();
}

void fuseErrorDestroy(FuseError *error) { delete error; }

FuseError *fuseModelCompileFile(const char *path, const FuseOption *options,
                                size_t optionCount, FuseModel **model) {
  return toC(compile(Source::open(path), {options, optionCount}, model));
}

FuseError *fuseModelCompileBuffer(const void *data, size_t bytes,
                                  const char *name, const FuseOption *options,
                                  size_t optionCount, FuseModel **model) {
  Source source{name, llvm::MemoryBuffer::getMemBuffer(
                          {static_cast<const char *>(data), bytes}, name,
                          /*RequiresNullTerminator=*/false)};
  return toC(compile(source, {options, optionCount}, model));
}

void fuseModelDestroy(FuseModel *model) { delete model; }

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
  llvm::Expected<SmallVector<int64_t>> dims =
      model->model->plan(fromC(inputs, inputCount));
  if (!dims)
    return toC(dims.takeError());
  llvm::copy(*dims, outputDims);
  return nullptr;
}

FuseError *fuseModelRun(const FuseModel *model, const FuseTensor *inputs,
                        size_t inputCount, const FuseTensor *outputs,
                        size_t outputCount, FuseKernelProfile *profile) {
  return toC(model->model->run(fromC(inputs, inputCount),
                               fromC(outputs, outputCount), profile));
}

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
