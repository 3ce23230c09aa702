// Copies the constants that kernels read as they are, and has the module's own
// `prepare` entry pack the rest.

#include "Fuse/Execution/Weights.h"

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Execution/Interrupt.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Target/CPU/Object.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fuse;
using fgraph::ConstantData;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The manifest does not give the ranks of the prepared weights.
static constexpr size_t kMaxPreparedRank = 64;

namespace {
/// The inputs of `prepare`, in place where their alignment allows it.
struct Sources {
  Error add(Compiler &compiler, TypedAttr value, Location loc);

  std::vector<const void *> pointers;
  std::vector<int64_t> dims;
  std::vector<ConstantData> loaded;
  std::vector<Buffer> copied;
};
} // namespace

Error Sources::add(Compiler &compiler, TypedAttr value, Location loc) {
  FailureOr<ConstantData> data = ConstantData::load(value, loc);
  if (failed(data))
    return compiler.takeError();
  if (auto type = dyn_cast<ShapedType>(value.getType()))
    llvm::append_range(dims, type.getShape());

  ArrayRef<char> bytes = data->bytes();
  const ElementType *type = ElementType::get(getElementTypeOrSelf(value));
  if (type && llvm::isAddrAligned(llvm::Align(type->bytes), bytes.data())) {
    pointers.push_back(bytes.data());
    loaded.push_back(std::move(*data));
    return Error::success();
  }
  if (Error error =
          Buffer::allocate(static_cast<int64_t>(bytes.size()), "a constant")
              .moveInto(copied.emplace_back()))
    return error;
  llvm::copy(bytes, copied.back().data());
  pointers.push_back(copied.back().data());
  return Error::success();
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
  return LoadedCode::load(std::move(object), entry);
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
  Sources sources;
  for (TypedAttr value : entry.weights.sources)
    if (Error error = sources.add(compiler, value, module.getLoc()))
      return error;

  std::vector<int64_t> outputDims(outputs.size() * kMaxPreparedRank);
  FuseCall call = {};
  call.inputDims = sources.dims.data();
  call.threads = 1;
  call.outputDims = outputDims.data();
  call.inputs = sources.pointers.data();
  call.outputs = outputs.data();
  if (code->plan(&call) == FUSE_OK) {
    Expected<Buffer> workspace =
        Buffer::allocate(call.workspaceBytes, "preparing the weights");
    if (!workspace)
      return workspace.takeError();
    call.workspace = workspace->data();
    if (code->run(&call) == FUSE_OK)
      return Error::success();
  }
  return createStringError(Twine("cannot prepare the weights: ") +
                           call.message);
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
    FailureOr<ConstantData> data =
        ConstantData::load(copy.value, module.getLoc());
    if (failed(data))
      return compiler.takeError();
    if (static_cast<int64_t>(data->bytes().size()) >
        weights->size() - copy.offset)
      return createStringError("the manifest puts a constant at " +
                               Twine(copy.offset) +
                               ", which is outside the weights");
    llvm::copy(data->bytes(), weights->data() + copy.offset);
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
