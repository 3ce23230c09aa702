// What a product needs of its constant weights, computed once.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_PACKWEIGHTS_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_PACKWEIGHTS_H

#include "Fuse/Dialect/Tensor/IR/DepthSplit.h"
#include "Lowering.h"

namespace mlir::fuse {

/// Ends a function of `weights` alone, and returns what an equal call gives if
/// there was one before.
Value finishOnce(KernelFunction &function, const LoopTensor &result,
                 const ftensor::Access &weights, Lowering &lowering);

/// Gives `function` panels [..., panel, depth..., width] as a matrix along
/// `loops`, which end with `numDepthLoops` of depth and the columns.
LoopTensor unpackPanels(KernelFunction &function, const ftensor::Access &panels,
                        ArrayRef<unsigned> loops, size_t numDepthLoops);
/// The same for panels of `element` that the function has already.
LoopTensor unpackPanels(KernelFunction &function, Value panels, Type element,
                        ArrayRef<unsigned> loops, size_t numDepthLoops);

/// Packs `weights` as `element` in panels as wide as the strategy's tile, and
/// gives `function` them as a matrix. If the micro-kernel takes several terms
/// at a time, its elements are groups along the last loop of depth. Steps that
/// `omitted` has a byte of 1 for, panel after panel, are zero.
LoopTensor readPacked(KernelFunction &function, const ftensor::Product &product,
                      const ftensor::Access &weights, Type element,
                      ftensor::ProductStrategyAttr strategy, Lowering &lowering,
                      Value omitted = nullptr);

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
