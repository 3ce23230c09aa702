// Finds or compiles the variant for a call.

#include "Variants.h"

#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "Fuse/Execution/CrashReport.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The IR has a hash of each weight that stays in its file.
static uint64_t takeFingerprint(ModuleOp module) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  (void)writeBytecodeToFile(module, os);
  return llvm::xxh3_64bits(bytes);
}

/// The process may change its directory before it needs a variant.
static void makeAbsolute(std::string &path) {
  SmallString<256> absolute(path);
  if (!path.empty() && !llvm::sys::fs::make_absolute(absolute))
    path = absolute.str();
}

/// The command that compiles the same variant.
static std::vector<std::string> getCommand(const Source &source,
                                           const CompileOptions &options) {
  std::vector<std::string> command = {"fuse-run", source.name, "--dynamic"};
  for (const std::string &name : options.import.overridable)
    command.push_back("--overridable=" + name);
  for (const auto &[name, shape] : options.import.example)
    command.push_back(
        llvm::formatv("--shape={0}:{1:$[x]}", name,
                      llvm::make_range(shape.begin(), shape.end())));
  for (const std::string &output : options.outputs)
    command.push_back("--outputs=" + output);
  for (const auto &[name, value] : options.pipeline)
    command.push_back(llvm::formatv("--{0}={1}", name, value));
  return command;
}

Variants::Variants(const Source &given, CompileOptions original,
                   ModuleOp module)
    : source(given), options(std::move(original)) {
  module.walk([&](Operation *op) {
    readsData |= isControlFlow(op) || isa<tensor::ExtractOp>(op);
  });
  options.dumpObject.clear();
  for (auto &[name, value] : options.pipeline)
    if (name == "rules" || name == "tune-file")
      makeAbsolute(value);
  if (source.bytes) {
    source.bytes = llvm::MemoryBuffer::getMemBufferCopy(
        source.bytes->getBuffer(), source.name);
  } else {
    makeAbsolute(source.name);
    fingerprint = takeFingerprint(module);
  }
}

size_t Variants::getCount() {
  std::scoped_lock lock(listing);
  return models.size();
}

std::shared_ptr<const Model> Variants::find(Filter serves) {
  std::scoped_lock lock(listing);
  auto found = llvm::find_if(models, serves);
  if (found == models.end())
    return nullptr;
  std::rotate(models.begin(), found, std::next(found));
  return models.front().model;
}

Error Variants::checkSourceIsUnchanged(Compiler &compiler) const {
  if (source.bytes)
    return Error::success();
  std::optional<OwningOpRef<ModuleOp>> module =
      llvm::expectedToOptional(compiler.loadONNX(source, options));
  if (module && takeFingerprint(**module) == fingerprint)
    return Error::success();
  return createStringError("these shapes need another compilation, but '" +
                           source.name +
                           "' has changed or is gone; compile the model again");
}

Expected<std::unique_ptr<Model>> Variants::compile(const Model &base,
                                                   ArrayRef<TensorRef> given) {
  CompileOptions varied = options;
  setExample(varied, base, given);
  CrashReport report(describeCrash(getCommand(source, varied)));
  Compiler compiler;
  Expected<OwningOpRef<ModuleOp>> module = compiler.loadONNX(source, varied);
  // Afterwards, so that a change during the import shows too.
  if (Error error = checkSourceIsUnchanged(compiler)) {
    llvm::consumeError(module.takeError());
    return error;
  }
  if (!module)
    return module.takeError();
  Expected<std::unique_ptr<Model>> variant =
      Model::compile(compiler, **module, varied);
  if (!variant)
    return variant;
  // Callers make room for the outputs' dimensions by the base's ranks.
  for (auto [port, other] :
       llvm::zip_equal(base.getOutputs(), (*variant)->getOutputs()))
    if (port.shape.size() != other.shape.size())
      return createStringError("these shapes give the output '" + port.name +
                               "' another rank; compile with --shape");
  auto isAlike = [](const Carried &a, const Carried &b) {
    return std::tie(a.kind, a.input, a.output, a.axis) ==
           std::tie(b.kind, b.input, b.output, b.axis);
  };
  if (!llvm::equal(base.getCarried(), (*variant)->getCarried(), isAlike))
    return createStringError("these shapes carry other tensors, or carry them "
                             "otherwise; compile with --shape");
  return variant;
}

static SmallVector<int64_t> listDimensions(ArrayRef<TensorRef> given) {
  SmallVector<int64_t> dimensions;
  for (const TensorRef &tensor : given)
    llvm::append_range(dimensions, tensor.shape);
  return dimensions;
}

Expected<std::shared_ptr<const Model>>
Variants::findOrCompile(const Model &base, ArrayRef<TensorRef> given,
                        Filter serves) {
  if (std::shared_ptr<const Model> model = find(serves))
    return model;
  std::scoped_lock turn(compiling);
  if (std::shared_ptr<const Model> model = find(serves))
    return model;
  Expected<std::unique_ptr<Model>> variant = compile(base, given);
  releaseFreedMemory();
  if (!variant)
    return variant.takeError();

  (*variant)->shareWeightsIfEqual(base);
  std::scoped_lock lock(listing);
  for (const Variant &other : models)
    (*variant)->shareWeightsIfEqual(*other.model);
  if (models.size() == kMaxCount)
    models.pop_back();
  models.push_front({std::move(*variant), listDimensions(given)});
  return models.front().model;
}

Expected<std::shared_ptr<const Model>>
Variants::get(const Model &base, ArrayRef<TensorRef> given) {
  return findOrCompile(base, given, [&](const Variant &variant) {
    return !variant.model->breaksGuard(given);
  });
}

Expected<std::vector<Tensor>>
Variants::run(const Model &base, ArrayRef<TensorRef> fed, FuseCarry *carry) {
  SmallVector<TensorRef> given = base.addCarried(fed, carry);
  std::unique_lock lock(listing);
  std::deque<Variant> candidates = models;
  lock.unlock();
  for (const Variant &candidate : candidates) {
    if (candidate.model->breaksGuard(given))
      continue;
    Expected<std::vector<Tensor>> results =
        candidate.model->run(fed, nullptr, carry);
    if (results) {
      // It becomes the most recently used.
      find([&](const Variant &own) { return own.model == candidate.model; });
      return results;
    }
    if (std::string message = llvm::toString(results.takeError());
        !isGuardMessage(message))
      return createStringError(message);
  }
  // If the variant for these very shapes fails, so would any other.
  Expected<std::shared_ptr<const Model>> exact =
      findOrCompile(base, given, [&](const Variant &variant) {
        return variant.example == listDimensions(given);
      });
  if (!exact)
    return exact.takeError();
  return (*exact)->run(fed, nullptr, carry);
}
