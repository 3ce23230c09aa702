// The registers and caches of AArch64. Vectors are NEON's, even where there is
// SVE.

#include "../Family.h"
#include "llvm/Config/Targets.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir::fuse;

static void registerBackend() {
#if LLVM_HAS_AARCH64_TARGET
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#endif
}

static void describeCore(Target &target) {
  target.vectorRegisters = 32;
  if (llvm::StringRef cpu = target.cpu;
      cpu.starts_with("neoverse-n") || cpu.starts_with("neoverse-v")) {
    target.l1Bytes = 64 << 10;
    target.l2Bytes = 1 << 20;
  }
}

Family mlir::fuse::getAArch64Family() {
  return {"aarch64-linux-gnu",     /*baseline=*/"generic",
          /*requiredFeatures=*/"", /*detectsAllExtensions=*/false,
          registerBackend,         describeCore};
}
