// Lets a stock mlir-opt load Fuse's dialects, passes and pipeline.

#include "Fuse/Dialect/DNNL/Transforms/Backend.h"
#include "Fuse/Registration.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Fuse", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            mlir::fuse::registerDialects(*registry);
            mlir::dnnl::registerBackend(*registry);
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Fuse", LLVM_VERSION_STRING,
          mlir::fuse::registerPasses};
}
