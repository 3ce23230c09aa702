// How long the blocks are that a loop is cut into.

#ifndef FUSE_LIB_CODEGEN_BLOCKS_H
#define FUSE_LIB_CODEGEN_BLOCKS_H

#include "Fuse/Codegen/Kernels.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// A register tile sums a depth of more than `kMaxUnblockedDepth` in blocks of
/// at most `kDepthPerSum`, each from zero.
inline constexpr int64_t kDepthPerSum = 128;
inline constexpr int64_t kMaxUnblockedDepth = kDepthPerSum * 3 / 2;

/// The fewest equal blocks that are small enough.
int64_t chooseBlock(int64_t extent, int64_t limit, int64_t multiple);

/// The rows of a product's task, whose register tile is `height` high.
int64_t chooseRowBlock(int64_t rows, int64_t height, bool isPacked);
/// The same if the task copies its rows.
int64_t chooseCopiedBlock(int64_t rows, int64_t columns, RegisterTile tile);
/// The height, at most `height`, of the register tiles that cover `rows`.
int64_t chooseHeight(int64_t rows, int64_t height);

/// Whether the op's only result is a sum of floats.
bool isFloatSum(linalg::LinalgOp op);

/// The sizes of a `compensated` level for a reduction that takes `steps` of its
/// loops at once. Empty unless it is a sum of floats that may be too long.
SmallVector<int64_t> chooseSumBlocks(linalg::LinalgOp op,
                                     ArrayRef<int64_t> steps);
/// The same for a product in register tiles.
SmallVector<int64_t> chooseProductSumBlocks(linalg::LinalgOp product);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_BLOCKS_H
