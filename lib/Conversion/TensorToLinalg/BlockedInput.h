// The left factor of a dense layer whose weights are quantized in blocks.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDINPUT_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDINPUT_H

#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "KernelFunction.h"

namespace mlir::fuse {

/// The loops of such a layer, with four more that stand for its depth. From the
/// outside, they walk the blocks, the places in a group, the groups that a word
/// holds, and the words of a block.
struct BlockLoops {
  BlockLoops(const ftensor::BlockedProduct &blocked,
             ftensor::MicroKernelAttr microKernel);

  int64_t getExtent(unsigned loop) const {
    return all[loop].extent.getStatic();
  }
  /// A size for each loop of `domain`: `rest`, but for those that are `chosen`.
  ftensor::Tile makeTile(ArrayRef<unsigned> domain, int64_t rest,
                         ArrayRef<std::pair<size_t, int64_t>> chosen) const {
    return ftensor::projectTile(ftensor::makeTile(all.size(), rest, chosen),
                                domain);
  }

  SmallVector<ftensor::Loop, 4> all;
  unsigned block, place, group, word;
};

/// Each task makes these of its rows.
struct BlockedInput {
  /// Floats, or groups of integers.
  LoopTensor factor;
  /// Only for integers: each block's scale, and their sum as an f32.
  LoopTensor scales, sums;
  /// Whether those sums are multiplied by the one zero point of all weights.
  bool includesZero = false;
};

BlockedInput readBlockedInput(KernelFunction &function,
                              const ftensor::BlockedProduct &blocked,
                              const BlockLoops &loops,
                              ftensor::MicroKernelAttr microKernel);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_BLOCKEDINPUT_H
