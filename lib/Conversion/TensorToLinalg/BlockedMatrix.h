// Reads a matrix of `fgraph.dequantize_blocks` from its fields: by the element,
// or packed for a dense layer.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDMATRIX_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDMATRIX_H

#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Lowering.h"

namespace mlir::fuse {

/// Words [..., panel, block, word, lane], whose fields have no sign, and scales
/// and zero points [..., panel, block, lane].
struct PackedBlocks {
  ftensor::Access words, scales;
  /// None if they are all the same.
  std::optional<ftensor::Access> zeros;
};

PackedBlocks packBlocks(const ftensor::BlockedWeights &weights,
                        ftensor::BlockedProductStrategyAttr strategy,
                        Lowering &lowering);

/// The field without a sign that stands for 0, if that is one for all blocks.
std::optional<double> getCommonZero(fgraph::DequantizeBlocksOp op);
/// The same for any block, as an f32. `stored` is its zero point in register
/// form, or null if there is a common one.
Value emitZeroPoint(ImplicitLocOpBuilder &b, fgraph::DequantizeBlocksOp op,
                    Value stored);

/// Fills `lowering.blockPackers` from the kernels of `entry`.
void findBlockPackers(func::FuncOp entry, Lowering &lowering);

/// Single elements of the op's result, inside a kernel's function. If a dense
/// layer packs the matrix, they come from its panels, so that it is held once.
class BlockedMatrix {
public:
  BlockedMatrix(KernelFunction &function, fgraph::DequantizeBlocksOp op,
                Lowering &lowering);

  /// The element at `indices`, with the matrix seen in the shape `sizes`.
  Value read(ImplicitLocOpBuilder &b, ValueRange indices,
             ValueRange sizes) const;

private:
  fgraph::DequantizeBlocksOp op;
  /// That of the panels, or 0 for the op's own operands.
  int64_t width = 0;
  LoopTensor fields, scales, zeros;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDMATRIX_H
