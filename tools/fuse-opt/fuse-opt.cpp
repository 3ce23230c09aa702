// Runs Fuse's passes and pipeline on MLIR files.

#include "Fuse/Execution/KernelTimer.h"
#include "Fuse/Registration.h"
#include "Fuse/Support/Text.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

/// What `MlirOptMain` does with two paths, but for preparing the text.
static mlir::LogicalResult optimize(llvm::StringRef inputPath,
                                    llvm::StringRef outputPath,
                                    mlir::DialectRegistry &registry,
                                    const mlir::MlirOptMainConfig &config) {
  std::string error;
  auto input = mlir::openInputFile(inputPath, &error);
  auto output = input ? mlir::openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << '\n';
    return mlir::failure();
  }
  if (auto text = mlir::fuse::decodeMarkedText(*input))
    input = std::move(text);
  if (llvm::Error nesting = mlir::fuse::checkNesting(*input)) {
    llvm::errs() << "error: " << llvm::toString(std::move(nesting)) << '\n';
    return mlir::failure();
  }
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return mlir::failure();
  output->keep();
  return mlir::success();
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::fuse::registerDialects(registry);
  mlir::fuse::registerKernelTimer(registry);
  mlir::fuse::registerPasses();
  mlir::registerTransformsPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Fuse optimizer driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, input, output, registry));
  llvm::InitLLVM init(argc, argv);
  return mlir::asMainReturnCode(optimize(input, output, registry, config));
}
