// Finds the description of a target's instruction set.

#include "Architecture.h"
#include "AArch64/AArch64.h"
#include "X86/X86.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::fuse;
using ftensor::MicroKernelAttr;

Architecture Architecture::describe(const Target &target,
                                    MLIRContext *context) {
  if (llvm::Triple(target.triple).isX86())
    return describeX86(target, context);
  if (llvm::Triple(target.triple).isAArch64())
    return describeAArch64(target, context);
  return {};
}

const MicroKernel *Architecture::find(MicroKernelAttr signature,
                                      int64_t columns) const {
  auto withoutWidth = [](MicroKernelAttr each) {
    return std::tuple(each.getName(), each.getM(), each.getK(), each.getLhs(),
                      each.getRhs(), each.getSum());
  };
  const MicroKernel *widest = nullptr;
  for (const MicroKernel &each : microKernels) {
    int64_t n = each.signature.getN();
    if (withoutWidth(each.signature) == withoutWidth(signature) &&
        n <= signature.getN() && columns % n == 0 &&
        (!widest || n > widest->signature.getN()))
      widest = &each;
  }
  return widest;
}
