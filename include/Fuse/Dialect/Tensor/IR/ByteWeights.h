// Where constant weights keep sums of 16 bits from overflowing.
//
// A step multiplies a group of four unsigned bytes by four weights in each
// column, and adds each half of the group to a sum of its own. Whatever the
// bytes are, that sum fits i16 for as long as its positive weights add up to at
// most 128, and its negative ones to at least -128.

#ifndef FUSE_DIALECT_TENSOR_IR_BYTEWEIGHTS_H
#define FUSE_DIALECT_TENSOR_IR_BYTEWEIGHTS_H

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Tensor/IR/DepthSplit.h"
#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"

namespace mlir::ftensor {

/// For how many steps the loop keeps sums in 16 bits, or 0.
inline int64_t getNarrowSteps(InnerLoopAttr loop) {
  return loop.getMicroKernel().getSum().isInteger() ? loop.getBlock() : 0;
}

/// The weights of one panel, as they are packed.
class BytePanel {
public:
  static constexpr int64_t kGroup = 4;

  /// `weights` are [step, place in the group, column].
  BytePanel(SmallVector<int8_t, 0> weights, int64_t width);

  /// Steps without which each block of `block` steps fits, in order.
  SmallVector<int64_t> findOutliers(int64_t block) const;
  /// 1 if `step` fits by itself, and else 2.
  int64_t countParts(int64_t step) const;
  /// So many rows of groups, which add up to `step` and fit one by one.
  SmallVector<SmallVector<uint32_t>, 2> splitStep(int64_t step) const;

private:
  ArrayRef<int16_t> getLoads(int64_t step) const {
    return ArrayRef(loads).slice(step * kGroup * width, kGroup * width);
  }

  int64_t width;
  SmallVector<int8_t, 0> weights;
  /// What a step takes of the bounds, as [step, half, sign, column].
  SmallVector<int16_t, 0> loads;
};

/// The values of a right factor.
class ByteWeights {
public:
  /// Whether `factor` is one matrix of signed bytes, and no kernel computes it.
  static bool isKnown(const Product &product, Value factor);
  /// Whether its bytes were left out of the IR when that was printed.
  static bool isElided(const Product &product, Value factor);
  /// In panels of `width` columns. Reports a file that it cannot read.
  static FailureOr<ByteWeights> load(const Product &product, Value factor,
                                     int64_t width);

  int64_t countSteps() const { return split.length; }
  int64_t countPanels() const { return static_cast<int64_t>(panels.size()); }
  BytePanel readPanel(int64_t panel) const;

private:
  /// Where a panel's first weight lies, and how many columns it has.
  struct Place {
    int64_t offset, columns;
  };

  ByteWeights(fgraph::ConstantData data, DepthSplit split, int64_t width)
      : data(std::move(data)), split(split), width(width) {}

  fgraph::ConstantData data;
  DepthSplit split;
  int64_t width, depthStride = 0, columnStride = 0;
  SmallVector<Place> panels;
};

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_BYTEWEIGHTS_H
