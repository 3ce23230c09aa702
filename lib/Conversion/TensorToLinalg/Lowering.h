// The lowering of each kind of kernel to a call of a linalg function, as its
// strategy says.

#ifndef FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H
#define FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "KernelFunction.h"

namespace mlir::fuse {

using ftensor::StrategyAttrInterface;

struct Lowering {
  /// Points before the op that is being lowered.
  OpBuilder &caller;
  KernelLibrary &library;
  /// The weights that this entry has packed, so that layers share them, by the
  /// function that packs them, their buffer and their offsets in it.
  DenseMap<std::tuple<Attribute, Value, Attribute>, Value> packs{};
  /// The calls that prepare the kernel at hand, and count as a part of it.
  SmallVector<func::CallOp> preparations{};
  /// The calls that have found the bounds of a mask, so that layers share them.
  SmallVector<func::CallOp> maskBounds{};
  /// For each constant that has been looked for, the panels that hold it as it
  /// is, with a column for each of its rows, if any do.
  DenseMap<Value, std::optional<ftensor::Access>> tiedTables{};
  /// For the bytes of a blocked matrix, the strategy of a layer that packs all
  /// of it.
  DenseMap<Value, ftensor::BlockedProductStrategyAttr> blockPackers{};
};

/// What the report calls an op, and the name of its function.
StringRef getKernelKind(Operation *op);

/// Lowers an op that has a strategy. Its variants become one function.
func::CallOp lowerWithStrategy(Operation *op, Lowering &lowering);

func::CallOp lowerKernel(ftensor::KernelOp op, StrategyAttrInterface strategy,
                         Lowering &lowering);
func::CallOp lowerAttention(ftensor::KernelOp op,
                            StrategyAttrInterface strategy, Lowering &lowering);
func::CallOp lowerProduct(ftensor::KernelOp op, StrategyAttrInterface strategy,
                          Lowering &lowering);
func::CallOp lowerBlockedProduct(ftensor::KernelOp op,
                                 ftensor::BlockedProductStrategyAttr strategy,
                                 Lowering &lowering);
func::CallOp lowerWindowed(ftensor::KernelOp op, StrategyAttrInterface strategy,
                           Lowering &lowering);
func::CallOp lowerCumsum(fgraph::CumsumOp op,
                         ftensor::LineStrategyAttr strategy,
                         Lowering &lowering);
func::CallOp lowerScatter(fgraph::ScatterOp op,
                          ftensor::LineStrategyAttr strategy,
                          Lowering &lowering);
func::CallOp lowerTopK(fgraph::TopKOp op, ftensor::LineStrategyAttr strategy,
                       Lowering &lowering);
/// Any of the graph ops that stay outside of kernels.
func::CallOp lowerStandaloneOp(Operation *op, StrategyAttrInterface strategy,
                               Lowering &lowering);

/// Each call fills in a part of the result, and the last one returns it.
SmallVector<func::CallOp> lowerConcat(ftensor::KernelOp op, Lowering &lowering);

/// The element of `windows` at each point of `dims`, in register form. It will
/// be computed in tiles of `vector`.
LoopTensor copyWindows(KernelFunction &function, const ftensor::Access &windows,
                       ArrayRef<unsigned> dims, ArrayRef<int64_t> vector);

/// Wraps a negative index of `op`, and stops the call at one that is out of
/// range. Returns the `index`, and whether it is in range.
std::pair<Value, Value> emitIndexCheck(ImplicitLocOpBuilder &b, Value index,
                                       Type element, Value size,
                                       const Extent &extent, Operation *op);

/// Computes one value of a prologue at each point of `dims`, in register form.
LoopTensor emitPrologue(KernelFunction &function, ArrayRef<LoopTensor> sources,
                        Value yielded, ArrayRef<unsigned> dims);

/// Computes the kernel's results. `anchor` makes the anchor's values from an
/// element of each of `inputs`.
ResultRange emitEpilogue(KernelFunction &function, ftensor::KernelOp op,
                         const ftensor::Kernel &kernel,
                         ArrayRef<unsigned> domain, ArrayRef<LoopTensor> inputs,
                         KernelFunction::Body anchor);

/// Gives the function's ops the schedules that a map, reduction or scalar
/// strategy stands for, and ends it. Its last op gives the `results`.
func::CallOp scheduleAndFinish(KernelFunction &function, ValueRange results,
                               StrategyAttrInterface strategy,
                               Lowering &lowering);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_TENSORTOLINALG_LOWERING_H
