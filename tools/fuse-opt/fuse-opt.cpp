// Runs Fuse's passes and pipeline on MLIR files.

#include "Fuse/Execution/KernelTimer.h"
#include "Fuse/Registration.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::fuse::registerDialects(registry);
  mlir::fuse::registerKernelTimer(registry);
  mlir::fuse::registerPasses();
  mlir::registerTransformsPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Fuse optimizer driver\n", registry));
}
