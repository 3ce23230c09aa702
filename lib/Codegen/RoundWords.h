// Makes the bf16 words of a dot by the target's own conversion.

#ifndef FUSE_LIB_CODEGEN_ROUNDWORDS_H
#define FUSE_LIB_CODEGEN_ROUNDWORDS_H

#include "Fuse/Target/CPU/Target.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fuse {

void populateRoundWordsPatterns(RewritePatternSet &patterns,
                                const Target &target);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_ROUNDWORDS_H
