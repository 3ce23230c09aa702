// A kernel is timed as a module of its own. That module's text also identifies
// it, so equal layers are timed once.

#include "Tuning.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Support/OutputFiles.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using llvm::createStringError;
using llvm::Error;
namespace json = llvm::json;

constexpr int64_t kVersion = 1;

/// Ones, because zeros or random bits might be faster or slower than real data.
static Value createOnes(OpBuilder &builder, RankedTensorType type) {
  Type element = type.getElementType();
  Attribute one = isa<FloatType>(element)
                      ? Attribute(builder.getFloatAttr(element, 1))
                      : builder.getIntegerAttr(element, 1);
  return fgraph::ConstantOp::create(builder, builder.getUnknownLoc(), type,
                                    DenseElementsAttr::get(type, one));
}

/// The target as a dictionary, which is also read as `fuse.target`. The keys of
/// stored tuning files are hashes of this spelling.
static DictionaryAttr spellTarget(Builder &builder, const Target &target) {
  return builder.getDictionaryAttr(
      {{"cpu", builder.getStringAttr(target.cpu)},
       {"triple", builder.getStringAttr(target.triple)},
       {"features", builder.getStringAttr(target.features)},
       {"vector_bytes", builder.getI64IntegerAttr(target.vectorBytes)},
       {"vector_registers", builder.getI64IntegerAttr(target.vectorRegisters)},
       {"l1_bytes", builder.getI64IntegerAttr(target.l1Bytes)},
       {"l2_bytes", builder.getI64IntegerAttr(target.l2Bytes)}});
}

/// A module that runs `op` at typical sizes, and has none of its weights.
static std::string isolate(KernelOp op, const Target &target, int64_t threads) {
  OpBuilder builder(op.getContext());
  Location loc = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  (*module)->setAttr(kTargetAttr, spellTarget(builder, target));
  (*module)->setAttr(kStageAttr, builder.getStringAttr("fuse"));
  (*module)->setAttr(kThreadsAttr, builder.getI64IntegerAttr(threads));
  builder.setInsertionPointToEnd(module->getBody());
  auto function = func::FuncOp::create(builder, loc, "main",
                                       builder.getFunctionType({}, {}));
  Block *body = function.addEntryBlock();
  builder.setInsertionPointToEnd(body);

  Kernel kernel(op);
  for (Loop &loop : kernel.loops)
    loop.extent = loop.extent.getTypical();
  for (Access *access : kernel.getAccesses()) {
    SmallVector<int64_t> shape;
    for (Dim &dim : access->dims) {
      shape.push_back(dim.extent.getTypical());
      dim.extent = shape.back();
    }
    auto type = RankedTensorType::get(shape, access->elementType);
    if (isConstantOperand(access->buffer))
      access->buffer = createOnes(builder, type);
    else if (access->buffer.getDefiningOp() != op)
      access->buffer = body->addArgument(type, loc);
  }
  KernelOp copy = kernel.create(
      builder, loc, ValueRange(op.getAnchorValues()).getTypes(),
      [&](OpBuilder &nested, ValueRange arguments) {
        return inlineBody(nested, op.getPrologue(), arguments);
      },
      [&](OpBuilder &nested, ValueRange arguments) {
        return inlineBody(nested, op.getEpilogue(), arguments);
      });
  func::ReturnOp::create(builder, loc, copy.getResults());
  function.setType(
      builder.getFunctionType(body->getArgumentTypes(), copy.getResultTypes()));

  std::string text;
  llvm::raw_string_ostream os(text);
  module->print(os, OpPrintingFlags().enableDebugInfo(false));
  return text;
}

Error Tuning::read() {
  auto refuse = [&](const Twine &why) {
    return createStringError("cannot use the tuning file '" + path +
                             "': " + why);
  };
  auto bytes = llvm::MemoryBuffer::getFile(path);
  if (bytes.getError() == std::errc::no_such_file_or_directory)
    return Error::success();
  if (!bytes)
    return refuse(bytes.getError().message());
  llvm::Expected<json::Value> file = json::parse((*bytes)->getBuffer());
  if (!file)
    return refuse(llvm::toString(file.takeError()));
  const json::Object *root = file->getAsObject();
  if (!root || root->getInteger("version") != kVersion ||
      !root->getObject("kernels"))
    return refuse("it is no tuning file of version " + Twine(kVersion));

  for (const auto &[key, value] : *root->getObject("kernels")) {
    Timing timing = {};
    json::Path::Root where;
    json::ObjectMapper fields(value, where);
    if (!fields || !fields.map("generated_seconds", timing.generatedSeconds) ||
        !fields.map("offloaded_seconds", timing.offloadedSeconds))
      return refuse("the kernel '" + key.str() + "' lacks its times");
    timings.try_emplace(key.str(), timing);
  }
  return Error::success();
}

llvm::Expected<Tuning> Tuning::open(StringRef path, KernelTimer timer) {
  SmallString<128> chosen(path);
  if (path.empty()) {
    if (!llvm::sys::path::cache_directory(chosen))
      return createStringError("there is no cache folder: set 'tune-file'");
    llvm::sys::path::append(chosen, "fuse");
    if (std::error_code code = llvm::sys::fs::create_directories(chosen))
      return llvm::createFileError(chosen, code);
    llvm::sys::path::append(chosen, "tuning.json");
  }
  Tuning tuning;
  tuning.path = chosen.str();
  tuning.timer = timer;
  if (Error error = tuning.read())
    return error;
  return tuning;
}

llvm::Expected<Timing> Tuning::measure(KernelOp kernel, const Backend &backend,
                                       const Target &target, int64_t threads) {
  std::string source = isolate(kernel, target, threads);
  std::string identity =
      llvm::join_items('\n', source, llvm::sys::getHostCPUName(),
                       backend.getName(), backend.getVersion());
  std::string key = (stringifyAnchor(kernel.getAnchor()) + "-" +
                     llvm::utohexstr(llvm::xxh3_64bits(identity)))
                        .str();
  if (auto known = timings.find(key); known != timings.end())
    return known->second;
  if (!timer)
    return createStringError("this tool cannot run kernels, so it cannot tune");
  llvm::Expected<Timing> timing =
      timer(source, kernel.getContext()->getDialectRegistry());
  if (!timing)
    return createStringError("cannot tune: " +
                             llvm::toString(timing.takeError()));
  isChanged = true;
  return timings[key] = *timing;
}

Error Tuning::save() {
  if (!isChanged)
    return Error::success();
  // Keeps what other compilations have added meanwhile.
  if (Error error = read())
    return error;
  json::Object kernels;
  for (const auto &[key, timing] : timings)
    kernels[key] = json::Object{{"generated_seconds", timing.generatedSeconds},
                                {"offloaded_seconds", timing.offloadedSeconds}};
  return writeFile(path, [&](raw_ostream &os) {
    json::OStream(os, /*IndentSize=*/2)
        .value(json::Object{{"version", kVersion},
                            {"kernels", std::move(kernels)}});
    os << '\n';
  });
}
