// Copies the constants that kernels read as they are, and has the module's own
// `prepare` entry pack the rest.

#include "Fuse/Execution/Weights.h"

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Execution/Interrupt.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Target/CPU/Object.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/xxhash.h"

#include <map>

using namespace mlir;
using namespace mlir::fuse;
using fgraph::ConstantData;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The manifest does not give the ranks of the prepared weights.
static constexpr size_t kMaxPreparedRank = 64;

namespace {
/// A call of `prepare` that holds a source from a file only while it is needed.
/// Each has its address from the start, but takes no memory until it is read.
class Preparation : public FuseCall {
public:
  Preparation(Compiler &compiler, Location loc)
      : FuseCall(), compiler(compiler), loc(loc) {}

  Error addSource(TypedAttr value, WeightsInfo::Lifetime lifetime);
  /// Runs `code`, which must have been linked against `launch`.
  Error run(const LoadedCode &code, ArrayRef<void *> places);
  static int32_t launch(FuseCall *call, int64_t kernel, FuseTask task,
                        const void *arguments, int64_t tasks,
                        int64_t scratchBytes, int64_t flops, int64_t bytes);

private:
  /// Frees and reads sources, now that `finished` launches have.
  LogicalResult updateSources();

  Compiler &compiler;
  Location loc;
  std::vector<const void *> pointers;
  std::vector<int64_t> dims;
  std::vector<ConstantData> borrowed;
  /// Both go by the number of finished launches at which they are due.
  std::multimap<int64_t, std::pair<TypedAttr, char *>> toRead;
  std::multimap<int64_t, Buffer> toFree;
  int64_t finished = 0;
  bool hasFailedToRead = false;
};
} // namespace

Error Preparation::addSource(TypedAttr value, WeightsInfo::Lifetime lifetime) {
  if (auto type = dyn_cast<ShapedType>(value.getType()))
    llvm::append_range(dims, type.getShape());
  if (!isa<fgraph::FileAttr>(value)) {
    FailureOr<ConstantData> data = ConstantData::load(value, loc);
    if (failed(data))
      return compiler.takeError();
    const ElementType *type = ElementType::get(getElementTypeOrSelf(value));
    const char *start = data->bytes().data();
    if (type && llvm::isAddrAligned(llvm::Align(type->bytes), start)) {
      pointers.push_back(start);
      borrowed.push_back(std::move(*data));
      return Error::success();
    }
  }

  FailureOr<int64_t> bytes = ConstantData::countBytes(value, loc);
  if (failed(bytes))
    return compiler.takeError();
  Expected<Buffer> buffer = Buffer::allocate(*bytes, "a constant");
  if (!buffer)
    return buffer.takeError();
  pointers.push_back(buffer->data());
  if (lifetime.begin < lifetime.end)
    toRead.emplace(lifetime.begin, std::pair(value, buffer->data()));
  toFree.emplace(lifetime.end, std::move(*buffer));
  return Error::success();
}

LogicalResult Preparation::updateSources() {
  toFree.erase(finished);
  for (auto [value, place] :
       llvm::make_second_range(llvm::make_range(toRead.equal_range(finished))))
    if (failed(ConstantData::read(value, place, loc))) {
      hasFailedToRead = true;
      return failure();
    }
  return success();
}

int32_t Preparation::launch(FuseCall *call, int64_t kernel, FuseTask task,
                            const void *arguments, int64_t tasks,
                            int64_t scratchBytes, int64_t flops,
                            int64_t bytes) {
  int32_t status = fuseLaunch(call, kernel, task, arguments, tasks,
                              scratchBytes, flops, bytes);
  if (status != FUSE_OK)
    return status;
  auto *preparation = static_cast<Preparation *>(call);
  ++preparation->finished;
  return failed(preparation->updateSources()) ? FUSE_BAD_VALUE : FUSE_OK;
}

Error Preparation::run(const LoadedCode &code, ArrayRef<void *> places) {
  std::vector<int64_t> plannedDims(places.size() * kMaxPreparedRank);
  inputDims = dims.data();
  threads = 1;
  outputDims = plannedDims.data();
  inputs = pointers.data();
  outputs = places.data();
  if (code.plan(this) == FUSE_OK) {
    Expected<Buffer> memory =
        Buffer::allocate(workspaceBytes, "preparing the weights");
    if (!memory)
      return memory.takeError();
    workspace = memory->data();
    if (succeeded(updateSources()) && code.run(this) == FUSE_OK)
      return Error::success();
  }
  if (hasFailedToRead)
    return compiler.takeError();
  return createStringError(Twine("cannot prepare the weights: ") + message);
}

static Expected<LoadedCode> compileForHost(Compiler &compiler, ModuleOp module,
                                           StringRef entry) {
  Expected<Target> host = Target::describe("native");
  if (!host)
    return host.takeError();
  std::unique_ptr<llvm::MemoryBuffer> object =
      emitObject(module, *host, getEntrySymbols(entry));
  if (!object)
    return compiler.takeError();
  return LoadedCode::load(std::move(object), entry, /*perfMap=*/false,
                          Preparation::launch);
}

static Error prepare(Compiler &compiler, ModuleOp module,
                     const EntryInfo &entry, const Buffer &weights) {
  SmallVector<void *> outputs;
  for (int64_t offset : entry.weights.preparedOffsets)
    outputs.push_back(weights.data() + offset);
  Expected<LoadedCode> code =
      compileForHost(compiler, module, entry.name + "_prepare");
  if (!code)
    return code.takeError();
  releaseFreedMemory();

  Preparation preparation(compiler, module.getLoc());
  ArrayRef<WeightsInfo::Lifetime> lifetimes = entry.weights.lifetimes;
  constexpr WeightsInfo::Lifetime kThroughout = {0, INT64_MAX};
  for (auto [index, value] : llvm::enumerate(entry.weights.sources))
    if (Error error = preparation.addSource(
            value, lifetimes.empty() ? kThroughout : lifetimes[index]))
      return error;
  return preparation.run(*code, outputs);
}

Expected<Buffer> fuse::buildWeights(Compiler &compiler, ModuleOp module,
                                    const EntryInfo &entry) {
  auto step = compiler.getProgress().step("weights");
  if (Error error = Interrupt::get().check())
    return error;
  Expected<Buffer> weights =
      Buffer::allocate(entry.weights.bytes, "the weights");
  if (!weights)
    return weights;
  // First, so that its sources are gone before the copies take up memory.
  if (!entry.weights.preparedOffsets.empty())
    if (Error error = prepare(compiler, module, entry, *weights))
      return error;

  for (const WeightsInfo::Copy &copy : entry.weights.copies) {
    FailureOr<int64_t> bytes =
        ConstantData::countBytes(copy.value, module.getLoc());
    if (failed(bytes))
      return compiler.takeError();
    if (*bytes > weights->size() - copy.offset)
      return createStringError("the manifest puts a constant at " +
                               Twine(copy.offset) +
                               ", which is outside the weights");
    if (failed(ConstantData::read(copy.value, weights->data() + copy.offset,
                                  module.getLoc())))
      return compiler.takeError();
  }
  return weights;
}

uint64_t fuse::identifyWeights(StringRef weights) {
  return llvm::xxh3_64bits(weights);
}

void fuse::writeWeightsFile(raw_ostream &os, StringRef weights, uint64_t id) {
  FuseWeightsHeader header = {};
  llvm::copy(StringRef(FUSE_WEIGHTS_MAGIC), header.magic);
  header.version = FUSE_WEIGHTS_VERSION;
  header.id = id;
  header.bytes = weights.size();
  os.write(reinterpret_cast<const char *>(&header), sizeof header);
  os << weights;
}
