// The registers and caches of x86-64.

#include "../Family.h"
#include "llvm/Config/Targets.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir::fuse;

static void registerBackend() {
#if LLVM_HAS_X86_TARGET
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
#endif
}

static void describeCore(Target &target) {
  if (target.hasFeature("avx512f")) {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
    target.l2Bytes = 1 << 20;
  } else if (target.hasFeature("avx")) {
    target.vectorBytes = 32;
  }
}

Family mlir::fuse::getX86Family() {
  return {"x86_64-linux-gnu",
          /*baseline=*/"x86-64",
          /*requiredFeatures=*/"+64bit",
          /*detectsAllExtensions=*/true,
          registerBackend,
          describeCore};
}
