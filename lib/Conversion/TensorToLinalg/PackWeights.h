// What a product needs of its constant weights, computed once.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_PACKWEIGHTS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_PACKWEIGHTS_H

#include "Lowering.h"

namespace mlir::fuse {

/// How the terms of a sum are dealt to groups of `count`. Each place in a group
/// takes `length` consecutive terms, so that making groups needs no shuffle.
/// The last places step back to end with the sum, and their repeated weights
/// are zero.
struct DepthSplit {
  DepthSplit(int64_t depth, int64_t count)
      : depth(depth), count(count),
        length(llvm::divideCeilSigned(depth, count)) {}

  int64_t getStart(int64_t place) const {
    return std::min(place * length, depth - length);
  }
  int64_t countRepeated(int64_t place) const {
    return place * length - getStart(place);
  }

  int64_t depth, count, length;
};

/// Ends a function of `weights` alone, and returns what an equal call gives if
/// there was one before.
Value finishOnce(KernelFunction &function, const LoopTensor &result,
                 const ftensor::Access &weights, Lowering &lowering);

/// Gives `function` panels [..., panel, depth..., width] as a matrix along
/// `loops`, which end with `numDepthLoops` of depth and the columns.
LoopTensor unpackPanels(KernelFunction &function, const ftensor::Access &panels,
                        ArrayRef<unsigned> loops, size_t numDepthLoops);

/// Packs `weights` as `element` in panels as wide as the strategy's tile, and
/// gives `function` them as a matrix. If the micro-kernel takes several terms
/// at a time, its elements are groups along the last loop of depth.
LoopTensor readPacked(KernelFunction &function, const ftensor::Product &product,
                      const ftensor::Access &weights, Type element,
                      ftensor::ProductStrategyAttr strategy,
                      Lowering &lowering);

/// The panels [panel, depth, lane] of a dense layer whose weights are a
/// gather's `table`, if there is one. The table then needs no memory of its
/// own.
std::optional<ftensor::Access> findPanels(const ftensor::Access &table,
                                          Lowering &lowering);

/// The place in such `panels` of the table's element at `indices`.
SmallVector<Value> locateInPanels(ImplicitLocOpBuilder &b,
                                  const ftensor::Access &table,
                                  const ftensor::Access &panels,
                                  ValueRange indices);

/// Gives `function` the i32 sum of each column of constant bytes.
LoopTensor readColumnSums(KernelFunction &function,
                          const ftensor::Product &product,
                          const ftensor::Access &weights,
                          ftensor::ProductStrategyAttr strategy,
                          Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_PACKWEIGHTS_H
