// Runs Fuse's passes and pipeline, and upstream's, on MLIR files.

#include "../InitTool.h"
#include "../ToolDialects.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Execution/InputFiles.h"
#include "Fuse/Execution/KernelTimer.h"
#include "Fuse/Registration.h"
#include "Fuse/Support/OutputFiles.h"
#include "Fuse/Support/Text.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::fuse;

/// Adds the files that the options of passes name, in whichever pipeline.
static void addOptionFiles(InputFiles &files, ArrayRef<char *> arguments) {
  llvm::Regex option(R"((rules|tune-file)=("[^"]*"|'[^']*'|\{[^}]*\}|[^ }]*))");
  for (StringRef rest : arguments) {
    for (SmallVector<StringRef> groups; option.match(rest, &groups);
         rest = rest.substr(groups[0].end() - rest.begin())) {
      StringRef path = groups[2].trim("\"'{}");
      if (groups[1] == "rules")
        files.addRules(path);
      else
        files.add(path);
    }
  }
}

/// `MlirOptMain` keeps its module to itself, and reports what does not parse.
static void addWeightFiles(InputFiles &files, StringRef source,
                           const DialectRegistry &registry) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler ignore(&context, [](Diagnostic &) {});
  if (auto root = parseSourceString(
          source, ParserConfig(&context, /*verifyAfterParse=*/false)))
    files.addWeights(*root);
}

static LogicalResult report(llvm::Error error) {
  if (!error)
    return success();
  llvm::errs() << "error: " << llvm::toString(std::move(error)) << '\n';
  return failure();
}

/// What `MlirOptMain` does with two paths, but for preparing the text and
/// sparing the files that were there.
static LogicalResult optimize(StringRef inputPath,
                              const std::string &outputPath,
                              ArrayRef<char *> arguments,
                              DialectRegistry &registry,
                              const MlirOptMainConfig &config) {
  std::string error;
  auto input = openInputFile(inputPath, &error);
  if (!input) {
    llvm::errs() << error << '\n';
    return failure();
  }
  if (auto text = decodeMarkedText(*input))
    input = std::move(text);
  if (failed(report(checkNesting(*input))))
    return failure();

  if (llvm::sys::fs::is_regular_file(outputPath)) {
    InputFiles inputs;
    inputs.add(inputPath);
    addOptionFiles(inputs, arguments);
    addWeightFiles(inputs, input->getBuffer(), registry);
    if (failed(report(inputs.checkOutputs(outputPath))))
      return failure();
  }

  OutputFiles files;
  LogicalResult result = success();
  llvm::Error written = files.add(outputPath, [&](raw_ostream &os) {
    result = MlirOptMain(os,
                         llvm::MemoryBuffer::getMemBuffer(
                             *input, /*RequiresNullTerminator=*/false),
                         registry, config);
  });
  if (failed(result) && isStaleDump(input->getBuffer()))
    llvm::errs() << "note: " << kStaleDumpMessage << '\n';
  if (failed(report(std::move(written))) || failed(result))
    return failure();
  return report(files.commit());
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerToolDialects(registry);
  registerKernelTimer(registry);
  registerAllPasses();
  registerPasses();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Fuse optimizer driver\n", registry);
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  InitTool init(argc, argv);
  return asMainReturnCode(
      optimize(input, output, ArrayRef(argv, argc), registry, config));
}
