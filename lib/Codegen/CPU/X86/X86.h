// The x86-64 instruction set.

#ifndef FUSE_LIB_CODEGEN_CPU_X86_X86_H
#define FUSE_LIB_CODEGEN_CPU_X86_X86_H

#include "../Architecture.h"

namespace mlir::fuse {

/// No other maker's cores have SSE4a.
inline bool isAmd(const Target &target) { return target.hasFeature("sse4a"); }

Architecture describeX86(const Target &target, MLIRContext *context);

/// Needs AVX512-BF16.
void populateBFloat16RoundingPatterns(RewritePatternSet &patterns);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_CPU_X86_X86_H
