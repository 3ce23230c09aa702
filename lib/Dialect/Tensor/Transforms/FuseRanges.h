// The rule of FuseRanges.pdll.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_FUSERANGES_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_FUSERANGES_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::ftensor {

void populateRangeRules(RewritePatternSet &patterns);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_FUSERANGES_H
