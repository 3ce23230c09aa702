// The AArch64 instruction set.

#ifndef FUSE_LIB_CODEGEN_CPU_AARCH64_AARCH64_H
#define FUSE_LIB_CODEGEN_CPU_AARCH64_AARCH64_H

#include "../Architecture.h"

namespace mlir::fuse {

Architecture describeAArch64(const Target &target, MLIRContext *context);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_CPU_AARCH64_AARCH64_H
