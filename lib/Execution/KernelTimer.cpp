// Compiles one kernel both ways, and times the two in turns, so that a drift of
// the machine falls on both.

#include "Fuse/Execution/KernelTimer.h"

#include "Fuse/Execution/Model.h"
#include "Fuse/Partition/Backend.h"

#include <chrono>

using namespace mlir;
using namespace mlir::fuse;
using llvm::Error;
using llvm::Expected;

/// Each side gets at least this many calls, and both together this much time.
constexpr size_t kMinCalls = 7;
constexpr double kMinSeconds = 0.1;

static Expected<std::unique_ptr<Model>>
compile(StringRef text, StringRef offload, const DialectRegistry &registry) {
  Compiler compiler(registry);
  CompileOptions options;
  options.pipeline["offload"] = offload;
  Expected<OwningOpRef<ModuleOp>> module = compiler.load(
      {"<kernel>", llvm::MemoryBuffer::getMemBuffer(
                       text, "", /*RequiresNullTerminator=*/false)},
      options);
  if (!module)
    return module.takeError();
  return Model::compile(compiler, **module, options);
}

/// Written, because pages that never were all share one in the cache.
static Expected<std::vector<Tensor>> allocateOnes(ArrayRef<Port> ports) {
  std::vector<Tensor> tensors(ports.size());
  for (auto [port, tensor] : llvm::zip_equal(ports, tensors)) {
    if (Error error = Tensor::allocate(*port.type, port.shape).moveInto(tensor))
      return error;
    for (int64_t index : llvm::seq(tensor.getNumElements()))
      tensor.set(index, 1);
  }
  return tensors;
}

static Expected<Timing> timeKernel(StringRef text,
                                   const DialectRegistry &registry) {
  std::array<std::unique_ptr<Model>, 2> models;
  if (Error error = compile(text, "none", registry).moveInto(models[0]))
    return error;
  if (Error error = compile(text, "all", registry).moveInto(models[1]))
    return error;
  std::vector<Tensor> inputs, outputs;
  if (Error error = allocateOnes(models[0]->getInputs()).moveInto(inputs))
    return error;
  SmallVector<TensorRef> given = getRefs(inputs);
  if (Error error = models[0]->run(given).moveInto(outputs))
    return error;
  SmallVector<TensorRef> results = getRefs(outputs);

  using Clock = std::chrono::steady_clock;
  std::array<std::vector<double>, 2> times;
  for (double total = 0; times[0].size() < kMinCalls || total < kMinSeconds;) {
    for (auto [model, seconds] : llvm::zip_equal(models, times)) {
      Clock::time_point start = Clock::now();
      if (Error error = model->run(given, results))
        return error;
      seconds.push_back(
          std::chrono::duration<double>(Clock::now() - start).count());
      total += seconds.back();
    }
  }
  auto median = [](std::vector<double> &seconds) {
    llvm::sort(seconds);
    return seconds[seconds.size() / 2];
  };
  return Timing{median(times[0]), median(times[1])};
}

void fuse::registerKernelTimer(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, ftensor::FTensorDialect *dialect) {
    Backends::extend(dialect).timer = timeKernel;
  });
}
