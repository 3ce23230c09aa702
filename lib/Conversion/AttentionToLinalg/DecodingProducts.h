// The two products of one block of keys, for one group of queries.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_DECODINGPRODUCTS_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_DECODINGPRODUCTS_H

#include "AttentionFunction.h"

namespace mlir::fuse {

/// The keys or values that the next product reads: as many as the block has,
/// from `ahead` keys after its start.
struct NextBlock {
  /// A value of the prologue, or null for none.
  Value factor;
  /// Its loop besides the keys.
  unsigned other = 0;
  OpFoldResult ahead;
};

/// How many keys apart the heads of `factor` lie, if the keys of each are
/// consecutive and are read in place.
std::optional<Extent> findHeadPitch(const AttentionFunction &f, Value factor,
                                    unsigned other);

/// The function's part is the block, and `group` the loop of the queries.
struct DecodingProducts {
  /// Returns a product for each query and key.
  LoopTensor multiplyKeys(const LoopTensor &queries, const LoopTensor &keys,
                          const NextBlock &next) const;
  LoopTensor addWeightedValues(const LoopTensor &weights,
                               const LoopTensor &values, const LoopTensor &sums,
                               const NextBlock &next) const;

  AttentionFunction &f;
  ftensor::DecodingStrategyAttr strategy;
  unsigned group;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_DECODINGPRODUCTS_H
