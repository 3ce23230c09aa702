// Translates into Fuse's IR from ONNX, and out of it to LLVM IR, an object or
// C.

#include "../CompileFlags.h"
#include "../InitTool.h"
#include "Fuse/Execution/InputFiles.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Execution/Weights.h"
#include "Fuse/Pipelines/Pipelines.h"
#include "Fuse/Support/OutputFiles.h"
#include "Fuse/Target/C/Export.h"
#include "Fuse/Target/CPU/Object.h"
#include "mlir/IR/AsmState.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

namespace {
enum class Translation : uint8_t { ImportONNX, LLVMIR, Object, C };

struct Flags {
  cl::OptionCategory category{"fuse-translate options"};
  cl::opt<Translation> translation{
      cl::desc("The translation:"), cl::Required, cl::cat(category),
      cl::values(clEnumValN(Translation::ImportONNX, "import-onnx",
                            "An ONNX model to the fgraph dialect"),
                 clEnumValN(Translation::LLVMIR, "mlir-to-llvmir",
                            "Any stage to LLVM IR, not yet optimized"),
                 clEnumValN(Translation::Object, "emit-object",
                            "Any stage to an object and its weights file"),
                 clEnumValN(Translation::C, "emit-c",
                            "A graph to one C99 file, weights included"))};
  cl::opt<std::string> input{cl::Positional, cl::desc("<input>"), cl::init("-"),
                             cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("The output"), cl::init("-"),
                              cl::value_desc("file"), cl::cat(category)};
  cl::opt<std::string> weights{
      "weights", cl::desc("The weights file; by default beside the object"),
      cl::value_desc("file"), cl::cat(category)};
  CompileFlags compile{category};
};
} // namespace

static Error printModule(ModuleOp module, const Flags &flags) {
  // Locations carry the nodes' names to the report.
  return writeFile(flags.output, [&](raw_ostream &os) {
    module.print(os, OpPrintingFlags().enableDebugInfo());
    os << '\n';
  });
}

/// Where --emit-object writes the weights.
static Expected<std::string> chooseWeightsPath(const Flags &flags) {
  if (!flags.weights.empty())
    return flags.weights.getValue();
  if (flags.output == "-")
    return llvm::createStringError("--emit-object needs -o or --weights");
  SmallString<128> path(flags.output);
  llvm::sys::path::replace_extension(path, "weights");
  // Nobody has named this file, so it may be another model's external data.
  if (llvm::sys::fs::is_regular_file(path)) {
    StringRef magic = FUSE_WEIGHTS_MAGIC;
    auto start = llvm::MemoryBuffer::getFileSlice(path, magic.size(), 0);
    if (!start || (*start)->getBuffer() != magic)
      return llvm::createStringError(
          "will not replace '" + path +
          "', which Fuse did not write; name another file with --weights");
  }
  return std::string(path);
}

static Error writeObject(Compiler &compiler, ModuleOp module,
                         const Target &target, const CompileOptions &options,
                         const Flags &flags, const InputFiles &inputs) {
  Expected<std::string> weightsPath = chooseWeightsPath(flags);
  if (!weightsPath)
    return weightsPath.takeError();
  if (*weightsPath == flags.output)
    return llvm::createStringError("the object and the weights need two files");
  if (Error error = inputs.checkOutputs(*weightsPath))
    return error;

  Expected<EntryInfo> entry = compiler.getEntry(module, options);
  if (!entry)
    return entry.takeError();
  Expected<Buffer> weights = buildWeights(compiler, module, *entry);
  if (!weights)
    return weights.takeError();
  uint64_t id = identifyWeights(*weights);
  std::string prefix = "fuse_" + entry->name;
  ObjectConstant constants[] = {{prefix + "_weights_id", id},
                                {prefix + "_cpu", target.cpu},
                                {prefix + "_features", target.features}};
  std::unique_ptr<llvm::MemoryBuffer> object;
  {
    auto step = compiler.getProgress().step("machine code");
    object =
        emitObject(module, target, getEntrySymbols(entry->name), constants);
  }
  if (!object)
    return compiler.takeError();

  OutputFiles files;
  if (Error error = files.add(*weightsPath, [&](raw_ostream &os) {
        writeWeightsFile(os, *weights, id);
      }))
    return error;
  if (Error error = files.add(
          flags.output, [&](raw_ostream &os) { os << object->getBuffer(); }))
    return error;
  return files.commit();
}

static Error writeC(Compiler &compiler, ModuleOp module, CompileOptions options,
                    const Flags &flags) {
  for (const char *fixed :
       {"abi", "stop-after", "vectorize", "offload", "padding"})
    if (options.pipeline.count(fixed))
      return llvm::createStringError(Twine("--emit-c does not take --") +
                                     fixed);
  if (options.pipeline.count("carry") || module->hasAttr(kCarriedAttr))
    return llvm::createStringError(
        "C source has no carried state: use --emit-object");
  if (auto stage = module->getAttrOfType<StringAttr>(kStageAttr);
      stage && stage != "normalize" && stage != "fuse")
    return llvm::createStringError(
        "--emit-c takes a graph, but this has been through the stage " +
        stage.getValue());
  options.pipeline["vectorize"] = "false";
  options.pipeline["offload"] = "none";
  CompileOptions scalarLoops = options;
  scalarLoops.pipeline["stop-after"] = "vectorize";
  if (Error error = compiler.lower(module, scalarLoops))
    return error;

  // Preparing the weights takes machine code, which a copy is compiled to.
  OwningOpRef<ModuleOp> native = module.clone();
  options.pipeline.erase("slice");
  if (Error error = compiler.lower(*native, options))
    return error;
  Expected<EntryInfo> entry = compiler.getEntry(*native, options);
  if (!entry)
    return entry.takeError();
  Expected<Buffer> weights = buildWeights(compiler, *native, *entry);
  if (!weights)
    return weights.takeError();
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(exportC(module, *entry, ArrayRef(weights->data(), weights->size()),
                     stream)))
    return compiler.takeError();
  return writeFile(flags.output, [&](raw_ostream &os) { os << text; });
}

static Error translate(const Flags &flags) {
  Expected<CompileOptions> options = flags.compile.get();
  if (!options)
    return options.takeError();
  Expected<Source> source = Source::open(flags.input);
  if (!source)
    return source.takeError();

  Compiler compiler;
  bool importing = flags.translation == Translation::ImportONNX;
  if (importing && !options->pipeline.empty())
    return llvm::createStringError("--import-onnx runs no pipeline, so --" +
                                   options->pipeline.begin()->first +
                                   " would have no effect");
  Expected<OwningOpRef<ModuleOp>> loaded =
      importing ? compiler.loadONNX(*source, *options)
                : compiler.load(*source, *options);
  if (!loaded)
    return loaded.takeError();
  ModuleOp module = **loaded;
  InputFiles inputs(*source, *options, module);
  if (Error error = inputs.checkOutputs(flags.output.getValue()))
    return error;
  if (flags.translation == Translation::C)
    return writeC(compiler, module, *options, flags);
  if (!importing)
    if (Error error = compiler.lower(module, *options))
      return error;
  if (!isFullyLowered(module))
    return printModule(module, flags);

  FailureOr<Target> target = Target::lookup(module);
  if (failed(target))
    return compiler.takeError();
  if (flags.translation == Translation::Object)
    return writeObject(compiler, module, *target, *options, flags, inputs);
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(printLLVMIR(module, *target, stream)))
    return compiler.takeError();
  return writeFile(flags.output, [&](raw_ostream &os) { os << text; });
}

int main(int argc, char **argv) {
  InitTool init(argc, argv);
  Flags flags;
  registerAsmPrinterCLOptions();
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Translates into and out of Fuse\n");
  return finishTool("fuse-translate", translate(flags));
}
