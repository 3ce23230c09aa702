// Reads sources, checks options and runs the pipeline.

#include "Fuse/Execution/Compiler.h"

#include "Fuse/Dialect/DNNL/Transforms/Backend.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Execution/CrashReport.h"
#include "Fuse/Execution/Interrupt.h"
#include "Fuse/Execution/KernelTimer.h"
#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Registration.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Provenance.h"
#include "Fuse/Support/Text.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The header of any binary format has a zero among this many bytes.
constexpr size_t kSniffedBytes = 64;

static Expected<std::shared_ptr<llvm::MemoryBuffer>> readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return createStringError("cannot read '" + path +
                             "': " + buffer.getError().message());
  return std::shared_ptr<llvm::MemoryBuffer>(std::move(*buffer));
}

Expected<Source> Source::open(StringRef path) {
  Source source{path == "-" ? kStandardInput.str() : path.str(), nullptr};
  // A pipe can be read only once.
  if (path == "-" || !llvm::sys::fs::is_regular_file(path))
    if (Error error = readFile(path).moveInto(source.bytes))
      return error;
  return source;
}

bool Source::isONNX() const {
  if (StringRef(name).ends_with_insensitive(".onnx"))
    return true;
  std::shared_ptr<llvm::MemoryBuffer> contents =
      bytes ? bytes
            : llvm::expectedToOptional(readFile(name)).value_or(nullptr);
  StringRef start = contents ? contents->getBuffer() : "";
  // No MLIR starts as a ModelProto does, or as a Git LFS pointer.
  return start.starts_with("\x08") || start.starts_with("version https://");
}

static Error refuseValue(StringRef name, StringRef value, const Twine &wanted) {
  return createStringError("the option '" + name + "' must be " + wanted +
                           ", not '" + value + "'");
}

static Error checkFlag(StringRef name, StringRef value) {
  if (value == "true" || value == "false")
    return Error::success();
  return refuseValue(name, value, "true or false");
}

template <typename Option>
static Error checkChoice(Option &option, StringRef value) {
  SmallVector<StringRef> choices;
  for (unsigned index : llvm::seq(option.getParser().getNumOptions()))
    choices.push_back(option.getParser().getOption(index));
  if (llvm::is_contained(choices, value))
    return Error::success();
  return refuseValue(option.getArgStr(), value,
                     "one of " + llvm::join(choices, ", "));
}

/// LLVM's parsers complain to the standard error, where a caller of a library
/// cannot see it, so they get only values that they accept.
static Error checkValue(PipelineOptions &options, StringRef name,
                        StringRef value) {
  if (name == options.stopAfter.getArgStr())
    return checkChoice(options.stopAfter, value);
  if (name == options.abi.getArgStr())
    return checkChoice(options.abi, value);
  if (name == options.offload.getArgStr())
    return checkChoice(options.offload, value);
  if (name == options.padding.getArgStr())
    return checkChoice(options.padding, value);
  if (name == options.precision.getArgStr())
    return checkChoice(options.precision, value);
  if (name == options.fusion.getArgStr() || name == options.tune.getArgStr() ||
      name == options.vectorize.getArgStr())
    return checkFlag(name, value);
  if (unsigned threads = 0;
      name == options.threads.getArgStr() &&
      (value.getAsInteger(10, threads) || threads > FUSE_MAX_THREADS))
    return refuseValue(name, value, "from 0 to " + Twine(FUSE_MAX_THREADS));
  if (value.contains('"'))
    return refuseValue(name, value, "free of double quotes");
  return Error::success();
}

static Error setPipelineOption(PipelineOptions &options, StringRef name,
                               StringRef value) {
  if (Error error = checkValue(options, name, value))
    return error;
  if (name.empty() || name.contains('=') ||
      failed(options.parseFromString((name + "=\"" + value + "\"").str(),
                                     llvm::nulls())))
    return createStringError("there is no option '" + name + "'");
  return Error::success();
}

Error CompileOptions::set(StringRef name, StringRef value) {
  if (name == "shape")
    return import.addShape(value);
  if (name == "perf-map" || name == "progress") {
    (name == "progress" ? progress : perfMap) = value == "true";
    return checkFlag(name, value);
  }
  if (name == "entry") {
    entry = value;
  } else if (name == "outputs") {
    for (StringRef output : llvm::split(value, ','))
      outputs.push_back(output.str());
  } else if (name == "overridable") {
    import.overridable.push_back(value.str());
  } else if (name == "dump-object") {
    dumpObject = value;
  } else {
    PipelineOptions trial;
    if (Error error = setPipelineOption(trial, name, value))
      return error;
    std::string &text = pipeline[name.str()];
    // Each of these is about another output.
    bool repeats = name == "slice" || name == "carry";
    text = (repeats && !text.empty() ? text + "," : "") + value.str();
  }
  return Error::success();
}

std::optional<int64_t> CompileOptions::getThreads() const {
  auto given = pipeline.find("threads");
  int64_t threads = 0;
  if (given == pipeline.end() || !llvm::to_integer(given->second, threads, 10))
    return std::nullopt;
  return std::clamp<int64_t>(threads, 0, FUSE_MAX_THREADS);
}

static void printDiagnostic(raw_ostream &os, const Diagnostic &diagnostic) {
  Location loc = diagnostic.getLocation();
  auto file = dyn_cast<FileLineColLoc>(loc);
  SmallVector<std::string> nodes = getSourceNodes(loc);
  if (file && file.getLine())
    os << file.getFilename().getValue() << ':' << file.getLine() << ':'
       << file.getColumn() << ": ";
  else if (file)
    os << file.getFilename().getValue() << ": ";
  else if (!nodes.empty())
    os << llvm::join(nodes, ", ") << ": ";
  if (diagnostic.getSeverity() == DiagnosticSeverity::Note)
    os << "note: ";
  os << diagnostic << '\n';
}

Compiler::Compiler(const DialectRegistry &extensions) {
  DialectRegistry registry;
  registerDialects(registry);
  dnnl::registerBackend(registry);
  registerKernelTimer(registry);
  context.appendDialectRegistry(registry);
  context.appendDialectRegistry(extensions);
  context.printOpOnDiagnostic(false);
  // The report holds what remarks would say.
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    llvm::raw_string_ostream os(errors);
    printDiagnostic(os, diagnostic);
    for (const Diagnostic &note : diagnostic.getNotes())
      printDiagnostic(os, note);
  });
}

Error Compiler::takeError() {
  std::string text = std::exchange(errors, {});
  return createStringError(text.empty() ? "compilation failed"
                                        : StringRef(text).rtrim());
}

/// Drops the other results of an imported model. What only they needed is then
/// dead code.
static Error keepOutputs(ModuleOp module, ArrayRef<std::string> wanted) {
  auto function = module.lookupSymbol<func::FuncOp>("main");
  SmallVector<StringRef> names;
  BitVector dropped;
  for (unsigned index : llvm::seq(function.getNumResults())) {
    names.push_back(
        function.getResultAttrOfType<StringAttr>(index, kNameAttr).getValue());
    dropped.push_back(!llvm::is_contained(wanted, names.back()));
  }
  for (StringRef name : wanted)
    if (!llvm::is_contained(names, name))
      return createStringError(
          "the option 'outputs' names '" + name +
          "', but the outputs are: " + llvm::join(names, ", "));
  function.front().getTerminator()->eraseOperands(dropped);
  (void)function.eraseResults(dropped);
  return Error::success();
}

Expected<OwningOpRef<ModuleOp>>
Compiler::loadONNX(const Source &source, const CompileOptions &options) {
  if (options.progress)
    progress.enable();
  auto step = progress.step("import");
  OwningOpRef<ModuleOp> module =
      source.bytes ? importONNXBuffer(source.bytes->getBuffer(), source.name,
                                      &context, options.import)
                   : importONNXFile(source.name, &context, options.import);
  if (!module)
    return takeError();
  if (!options.outputs.empty())
    if (Error error = keepOutputs(*module, options.outputs))
      return error;
  return module;
}

Expected<OwningOpRef<ModuleOp>> Compiler::load(const Source &source,
                                               const CompileOptions &options) {
  if (source.isONNX())
    return loadONNX(source, options);
  if (!options.outputs.empty())
    return createStringError("the option 'outputs' is for ONNX models, and '" +
                             source.name + "' is none");
  std::shared_ptr<llvm::MemoryBuffer> bytes = source.bytes;
  if (!bytes)
    if (Error error = readFile(source.name).moveInto(bytes))
      return error;

  if (std::unique_ptr<llvm::MemoryBuffer> text = decodeMarkedText(*bytes))
    bytes = std::move(text);
  if (!isBytecode(*bytes) &&
      bytes->getBuffer().take_front(kSniffedBytes).contains('\0'))
    return createStringError("'" + source.name +
                             "' is neither ONNX nor MLIR; a framework's "
                             "checkpoint must be exported to ONNX first");
  if (Error error = checkNesting({bytes->getBuffer(), source.name}))
    return error;
  // The lexer needs a terminator, and blobs in bytecode need alignment.
  auto manager = std::make_shared<llvm::SourceMgr>();
  manager->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(bytes->getBuffer(), source.name),
      SMLoc());
  bytes.reset();
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(manager, ParserConfig(&context));
  if (!module) {
    if (isStaleDump(
            manager->getMemoryBuffer(manager->getMainFileID())->getBuffer()))
      errors = (source.name + ": " + kStaleDumpMessage).str();
    return takeError();
  }
  if (module->getBody()->empty())
    return createStringError("'" + source.name + "' is empty");
  return module;
}

/// Whether `module` is past the stages that may refuse a model.
static bool isAccepted(ModuleOp module) {
  auto stage = module->getAttrOfType<StringAttr>(kStageAttr);
  // The last stage of `abi=memref` bufferizes ops that are not Fuse's.
  return stage && stage != "normalize" && stage != "fuse" &&
         stage != "partition" && !module->hasAttr(kAbiAttr);
}

Error Compiler::lower(ModuleOp module, const CompileOptions &options) {
  PipelineOptions pipeline;
  for (const auto &[name, value] : options.pipeline)
    if (Error error = setPipelineOption(pipeline, name, value))
      return error;
  if (pipeline.abi == Abi::MemRef && !options.pipeline.count("stop-after"))
    return createStringError(
        "abi=memref leaves the rest of the module to your own passes, so Fuse "
        "can neither run it nor write its code: add stop-after=llvm to get the "
        "IR, or use fuse-opt");
  PassManager manager(&context, ModuleOp::getOperationName());
  buildTransformerPipeline(manager, pipeline);
  if (options.progress)
    progress.enable();
  progress.follow(manager);
  CrashReport::follow(manager);
  Interrupt interrupt = Interrupt::get();
  interrupt.follow(manager);
  bool wasAccepted = isAccepted(module);
  if (succeeded(manager.run(module)))
    return Error::success();
  if (interrupt.isSet())
    return interrupt.check();
  if (!wasAccepted && isAccepted(module))
    errors += "This is a bug in Fuse, which had accepted the model: please "
              "report it there, with the model and the options.";
  return takeError();
}

static Expected<size_t> selectEntry(ArrayRef<StringRef> names,
                                    StringRef wanted) {
  if (names.empty())
    return createStringError("the module has no public function");
  if (wanted.empty() && names.size() == 1)
    return 0;
  const auto *found = llvm::find(names, wanted.empty() ? "main" : wanted);
  if (found != names.end())
    return found - names.begin();
  return createStringError("the option 'entry' must name one of the module's "
                           "public functions: " +
                           llvm::join(names, ", "));
}

Expected<EntryInfo> Compiler::getEntry(ModuleOp module,
                                       const CompileOptions &options) {
  FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
  if (failed(entries))
    return takeError();
  Expected<size_t> index = selectEntry(
      llvm::map_to_vector(
          *entries, [](const EntryInfo &info) { return StringRef(info.name); }),
      options.entry);
  if (!index)
    return index.takeError();
  return std::move((*entries)[*index]);
}

void fuse::releaseFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

func::FuncOp fuse::getSourceGraph(ModuleOp module,
                                  const CompileOptions &options) {
  if (module->hasAttr(kStageAttr))
    return nullptr;
  SmallVector<StringRef> names;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      names.push_back(function.getName());
  std::optional<size_t> index =
      llvm::expectedToOptional(selectEntry(names, options.entry));
  return index ? module.lookupSymbol<func::FuncOp>(names[*index]) : nullptr;
}

bool fuse::isFullyLowered(ModuleOp module) {
  auto stage = module->getAttrOfType<StringAttr>(kStageAttr);
  return stage && stage == "llvm" && !module->hasAttr(kAbiAttr);
}
