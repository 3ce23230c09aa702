// The choice of a strategy for each kind of kernel, and what those share.

#ifndef FUSE_LIB_CODEGEN_STRATEGY_SELECTION_H
#define FUSE_LIB_CODEGEN_STRATEGY_SELECTION_H

#include "../CPU/Architecture.h"
#include "Fuse/Dialect/Tensor/IR/BlockedWeights.h"
#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "NarrowSteps.h"

namespace mlir::fuse {

/// Enough elementwise work to dwarf the start of a task, and few enough
/// elements that small tensors still spread over threads.
inline constexpr int64_t kTaskElements = 8192;
/// The most floats that are added to one accumulator with no care for its
/// error, which grows with their number.
inline constexpr int64_t kLongestChain = 512;
/// A larger square takes more shuffles for each element to transpose, and
/// spills.
inline constexpr int64_t kMaxSquareSide = 8;

/// What strategies are selected for.
struct Machine {
  /// The elements of one register, in arithmetic on all of `types`.
  int64_t getLanes(TypeRange types) const;

  Target target;
  Architecture architecture;
  /// Whether products may round f32 factors to bf16.
  bool allowsBFloat16;
  /// Whether all products with blocked weights may quantize their input.
  bool allowsInt8;
};

ftensor::StrategyAttrInterface selectMap(Operation *op, const Machine &machine);
ftensor::StrategyAttrInterface selectReduction(Operation *op,
                                               const Machine &machine);
/// Null after an error.
ftensor::StrategyAttrInterface selectProduct(ftensor::KernelOp op,
                                             const Machine &machine,
                                             NarrowSteps &narrowSteps);
ftensor::StrategyAttrInterface
selectBlockedProduct(const ftensor::BlockedProduct &blocked,
                     const Machine &machine);
ftensor::StrategyAttrInterface
selectAttention(ftensor::KernelOp op, const Machine &machine, bool vectorize);
/// Without `vectorize`, lines are walked one by one.
ftensor::StrategyAttrInterface
selectLines(Operation *op, const Machine &machine, bool vectorize);

// Map.cpp

/// How many iterations to reckon with for a loop that lies within a task.
int64_t estimateWork(const Extent &extent);

/// Tiles of about `budget` points of the loops where `step` is not 0, each a
/// multiple of that step.
ftensor::Tile chooseTasks(const ftensor::Kernel &nest, ArrayRef<int64_t> step,
                          int64_t budget);

/// The vector of an elementwise op that writes along `loop`. If one of its
/// `inputs` is contiguous along another, that is a square which transposes in
/// registers of `lanes`, and else it has `width` elements.
ftensor::Tile chooseVector(const ftensor::Kernel &nest,
                           ArrayRef<ftensor::Access> inputs, unsigned loop,
                           int64_t width, int64_t lanes);

// Reduction.cpp

/// The `sum_block` of a reduction that takes `step` at once.
int64_t chooseSumBlock(Operation *op, const ftensor::Kernel &nest,
                       ArrayRef<int64_t> step);

// RegisterTile.cpp

/// The block of a matrix product whose sums stay in registers.
struct RegisterTile {
  /// For a product with `columns` columns, which may be dynamic.
  static RegisterTile choose(const Machine &machine, Type sum, int64_t columns);

  int64_t rows, columns;
};

/// The `lower_tiles` below a register tile of this `height`.
ftensor::Tile chooseLowerTiles(int64_t height);

/// Plain arithmetic on `sum`, for a tile of so many `columns`.
MicroKernel getMultiplyAdd(const Machine &machine, Type sum, int64_t columns);

/// The preferred micro-kernel of the CPU that `fits` and is fast, if any.
std::optional<MicroKernel>
findMicroKernel(const Machine &machine, RegisterTile tile,
                function_ref<bool(ftensor::MicroKernelAttr)> fits,
                bool needsSmallWeights = false);

/// For a loop of at most `steps` iterations.
ftensor::InnerLoopAttr chooseInnerLoop(const MicroKernel &microKernel,
                                       int64_t steps,
                                       ftensor::PrefetchAttr weights = {});

/// The `sum_block` of a product that sums over loops of these extents, the last
/// of which is the inner loop's.
int64_t chooseProductSumBlock(ftensor::MicroKernelAttr microKernel,
                              ArrayRef<int64_t> depth);

} // namespace mlir::fuse

#endif // FUSE_LIB_CODEGEN_STRATEGY_SELECTION_H
