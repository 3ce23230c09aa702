// Makes a program from a lowered module, and stores it as an image.

#include "Fuse/Execution/Program.h"

#include "Fuse/Dialect/Fuse/IR/Carried.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Execution/Weights.h"
#include "Fuse/Support/OutputFiles.h"
#include "Fuse/Target/CPU/Object.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <cstring>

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

Error Port::check(StringRef role, const TensorRef &tensor) const {
  if (tensor.type.empty())
    return createStringError(formatv("the {0} '{1}' is missing", role, name));
  if (tensor.type != type->name)
    return createStringError(
        formatv("the {0} '{1}' has type {2}, but the model takes {3}", role,
                name, tensor.type, type->name));
  return checkShape(role, tensor.shape);
}

Error Port::checkData(StringRef role, const TensorRef &tensor) const {
  if ((tensor.data || llvm::is_contained(tensor.shape, 0)) &&
      llvm::isAddrAligned(llvm::Align(type->bytes), tensor.data))
    return Error::success();
  return createStringError(
      formatv("the data of the {0} '{1}' is null or misaligned", role, name));
}

Error Port::fixShape(ArrayRef<int64_t> given) {
  SmallVector<int64_t> fixed(given);
  for (auto [size, own] : llvm::zip(fixed, shape))
    if (ShapedType::isDynamic(size))
      size = own;
  SmallVector<int64_t> sample = fixed;
  if (fixed.size() == shape.size())
    llvm::replace(sample, ShapedType::kDynamic, int64_t{1});
  if (Error error = checkShape("input", sample))
    return error;
  shape = fixed;
  return Error::success();
}

Expected<size_t> Program::findInput(StringRef name) const {
  SmallVector<std::string> names;
  for (auto [index, port] : llvm::enumerate(inputs)) {
    if (port.name == name)
      return index;
    names.push_back("'" + port.name + "'");
  }
  if (llvm::is_contained(constantInputs, name))
    return createStringError("the input '" + name +
                             "' has an initializer, so it was compiled as a "
                             "constant and cannot be fed; name it in the "
                             "option 'overridable'");
  return createStringError("the model has no input '" + name + "'; it takes " +
                           (names.empty() ? "none" : llvm::join(names, ", ")));
}

bool Program::suitsTeam() const { return fuse::suitsTeam(kernels); }

//===----------------------------------------------------------------------===//
// The manifest
//===----------------------------------------------------------------------===//

/// Reads what `module` says of all its entries. Failures are diagnostics.
static LogicalResult readModule(Program &program, ModuleOp module) {
  FailureOr<std::vector<MissInfo>> misses = readMisses(module);
  FailureOr<Target> target = Target::lookup(module);
  if (failed(misses) || failed(target))
    return failure();
  program.misses = std::move(*misses);
  program.target = std::move(*target);
  if (auto threads = module->getAttrOfType<IntegerAttr>(kThreadsAttr))
    program.threads = std::clamp<int64_t>(
        threads.getValue().trySExtValue().value_or(0), 0, FUSE_MAX_THREADS);
  if (auto names = module->getAttrOfType<ArrayAttr>(kConstantInputsAttr))
    for (StringRef name : names.getAsValueRange<StringAttr>())
      program.constantInputs.push_back(name.str());
  if (auto padding = module->getAttrOfType<PaddingAttr>(kPaddingAttr)) {
    for (StringAttr mask : padding.getMasks())
      program.padding.masks.push_back(mask.str());
    program.padding.zero = padding.getZero();
    if (padding.getNode() && padding.getReason()) {
      program.padding.node = padding.getNode().str();
      program.padding.reason = padding.getReason().str();
    }
  }
  return success();
}

static Error readPorts(ArrayRef<PortInfo> infos, std::vector<Port> &ports) {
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

static Error readEntry(Program &program, const EntryInfo &entry) {
  program.entry = entry.name;
  program.kernels = entry.kernels;
  if (Error error = readPorts(entry.inputs, program.inputs))
    return error;
  return readPorts(entry.outputs, program.outputs);
}

/// The runtime follows these numbers without a check.
static bool fits(const Carried &carried, const Program &program) {
  int64_t numDims = 0;
  for (const Port &port : program.inputs)
    numDims += llvm::size(port.shape);
  if (carried.input >= llvm::size(program.inputs) ||
      carried.output >= llvm::size(program.outputs) ||
      llvm::any_of(carried.like, [&](int64_t dim) { return dim >= numDims; }))
    return false;
  auto suits = [&](const Port &port) {
    return port.shape.size() == carried.sizes.size() &&
           port.type == program.inputs[carried.input].type;
  };
  return suits(program.inputs[carried.input]) &&
         (carried.output < 0 || suits(program.outputs[carried.output])) &&
         llvm::all_of(program.carried, [&](const Carried &earlier) {
           return earlier.input < carried.input &&
                  earlier.output != carried.output;
         });
}

static std::vector<Port> getOthers(ArrayRef<Port> ports,
                                   ArrayRef<Carried> carried,
                                   int64_t Carried::*side) {
  std::vector<Port> others;
  for (auto [position, port] : llvm::enumerate(ports))
    if (!llvm::is_contained(llvm::map_range(carried, std::mem_fn(side)),
                            static_cast<int64_t>(position)))
      others.push_back(port);
  return others;
}

static Error readCarried(Program &program, ModuleOp module) {
  for (fexec::CarriedAttr item : getCarried(module)) {
    Carried carried{getKind(item),
                    item.getInput(),
                    item.getOutput().value_or(-1),
                    item.getAxis().value_or(-1),
                    SmallVector<int64_t>(fexec::getItems(item.getSizes())),
                    SmallVector<int64_t>(fexec::getItems(item.getLike())),
                    item.getReason() ? item.getReason().str() : ""};
    if (!fits(carried, program))
      return createStringError("'" + kCarriedAttr + "' does not fit the ports");
    program.carried.push_back(std::move(carried));
  }
  if (program.carried.empty())
    return Error::success();
  program.stateInputs =
      getOthers(program.inputs, program.carried, &Carried::input);
  program.stateOutputs =
      getOthers(program.outputs, program.carried, &Carried::output);
  return Error::success();
}

/// `entry` is the one that `program` was read from.
static std::string printManifest(const Program &program, EntryInfo entry,
                                 ModuleOp source) {
  for (auto [info, port] : llvm::zip_equal(entry.inputs, program.inputs))
    info.type = info.type.clone(port.shape);
  entry.weights = {};

  Builder builder(source);
  OwningOpRef<ModuleOp> owner = ModuleOp::create(builder.getUnknownLoc());
  ModuleOp module = *owner;
  // It was read from valid attributes, and its shapes have been checked.
  (void)writeEntries(module, entry);
  appendMisses(module, program.misses);
  for (StringRef name : {kCarriedAttr, kPaddingAttr})
    if (Attribute value = source->getAttr(name))
      module->setAttr(name, value);
  program.target.attachTo(module);
  module->setAttr(kThreadsAttr, builder.getI64IntegerAttr(program.threads));
  module->setAttr(kConstantInputsAttr,
                  builder.getStrArrayAttr(
                      llvm::to_vector_of<StringRef>(program.constantInputs)));
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags().useLocalScope());
  return text;
}

static Error parseManifest(Program &program) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<FuseDialect>();
  std::string why = "its manifest has no entry";
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { why = diagnostic.str(); });
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(program.manifest, ParserConfig(&context));
  if (!module || failed(readModule(program, *module)))
    return createStringError(why);
  FailureOr<std::vector<EntryInfo>> entries = readEntries(*module);
  if (failed(entries) || entries->empty())
    return createStringError(why);
  if (Error error = readEntry(program, entries->front()))
    return error;
  return readCarried(program, *module);
}

//===----------------------------------------------------------------------===//
// From a module
//===----------------------------------------------------------------------===//

Expected<Program> Program::describe(Compiler &compiler, ModuleOp module,
                                    const CompileOptions &options) {
  Program program;
  FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
  if (failed(entries) || failed(readModule(program, module)))
    return compiler.takeError();
  program.threads = options.getThreads().value_or(program.threads);
  if (entries->empty() && !isFullyLowered(module))
    return program;

  Expected<EntryInfo> entry = compiler.getEntry(module, options);
  if (!entry)
    return entry.takeError();
  if (Error error = readEntry(program, *entry))
    return error;
  // The importer has applied these already. IR keeps its dynamic dimensions.
  for (const auto &[name, shape] : options.import.shapes) {
    Expected<size_t> index = program.findInput(name);
    if (!index)
      return index.takeError();
    if (Error error = program.inputs[*index].fixShape(shape))
      return error;
  }
  for (StringRef name : options.import.overridable)
    if (Error error = program.findInput(name).takeError())
      return error;
  if (Error error = readCarried(program, module))
    return error;
  program.manifest = printManifest(program, std::move(*entry), module);
  return program;
}

Error Program::generate(Compiler &compiler, ModuleOp module,
                        const CompileOptions &options) {
  std::unique_ptr<llvm::MemoryBuffer> code;
  {
    auto step = compiler.getProgress().step("machine code");
    code = emitObject(module, target, getEntrySymbols(entry));
  }
  if (!code)
    return compiler.takeError();
  object = code->getBuffer();
  if (!options.dumpObject.empty())
    if (Error error = writeFile(options.dumpObject,
                                [&](raw_ostream &os) { os << object; }))
      return error;

  Expected<EntryInfo> info = compiler.getEntry(module, options);
  if (!info)
    return info.takeError();
  Expected<Buffer> built = buildWeights(compiler, module, *info);
  if (!built)
    return built.takeError();
  setWeights(std::move(*built));
  return Error::success();
}

void Program::setWeights(Buffer buffer) {
  weights = buffer;
  weightsOwner = std::make_shared<Buffer>(std::move(buffer));
}

//===----------------------------------------------------------------------===//
// The image
//===----------------------------------------------------------------------===//

namespace {
constexpr StringLiteral kImageMagic = "FUSEIMAG";
/// Goes up with any change to the layout, or to what an object expects of the
/// runtime.
constexpr uint64_t kImageVersion = 1;

/// The manifest and then the object follow it.
struct ImageHeader {
  char magic[8];
  uint64_t version;
  /// Of all that follows this field.
  uint64_t hash;
  uint64_t weightsId, manifestBytes;
};
} // namespace

static uint64_t hashImage(StringRef image) {
  return llvm::xxh3_64bits(image.drop_front(offsetof(ImageHeader, weightsId)));
}

std::string Program::serialize(uint64_t weightsId) const {
  ImageHeader header = {{}, kImageVersion, 0, weightsId, manifest.size()};
  llvm::copy(kImageMagic, header.magic);
  std::string image(reinterpret_cast<const char *>(&header), sizeof header);
  image += manifest + object;
  header.hash = hashImage(image);
  std::memcpy(image.data(), &header, sizeof header);
  return image;
}

Expected<Program> Program::deserialize(StringRef image, uint64_t &weightsId) {
  ImageHeader header = {};
  if (image.size() < sizeof header || !image.starts_with(kImageMagic))
    return createStringError("it is not a compiled model");
  std::memcpy(&header, image.data(), sizeof header);
  if (header.version != kImageVersion)
    return createStringError(
        formatv("its format has version {0}, but this Fuse reads version {1}",
                header.version, kImageVersion));
  if (header.hash != hashImage(image))
    return createStringError("it is damaged");

  Program program;
  StringRef rest = image.drop_front(sizeof header);
  program.manifest = rest.substr(0, header.manifestBytes);
  program.object = rest.substr(header.manifestBytes);
  weightsId = header.weightsId;
  if (Error error = parseManifest(program))
    return error;
  return program;
}
