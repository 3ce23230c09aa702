// Steps that share narrow sums, for weights that have been found small enough.

#ifndef FUSE_LIB_CODEGEN_VECTOR_NARROWSUMS_H
#define FUSE_LIB_CODEGEN_VECTOR_NARROWSUMS_H

#include "OuterProduct.h"

namespace mlir::fuse {

/// Turns a row of the narrow sums of `instruction` into ordinary ones.
Value widenRow(ImplicitLocOpBuilder &b, const MicroKernel &instruction,
               Value sums);

/// `first`, and the unrolled steps that continue its block.
SmallVector<OuterProduct> findBlock(vector::ContractionOp first);

/// Sums `steps` narrowly from zero, and adds that to the tile. Each row takes
/// two steps in turn, so that a block of two needs no tile of narrow sums.
void lowerBlock(MutableArrayRef<OuterProduct> steps,
                const MicroKernel &instruction);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_VECTOR_NARROWSUMS_H
