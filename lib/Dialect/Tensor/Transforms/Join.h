// The ways in which two kernels become one. Each is planned without touching
// the IR, so that a rule can first ask whether it works and what it costs.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "mlir/IR/PatternMatch.h"

#include <functional>

namespace mlir::ftensor {

/// A kernel that can stand in for `second`, and for `first` as far as it has
/// that kernel's results among its outputs.
struct Join {
  using Body = std::function<SmallVector<Value>(OpBuilder &, ValueRange)>;

  KernelOp first, second;
  StringRef rule;
  /// The buffer of each output is the result that it replaces.
  Kernel kernel;
  SmallVector<Type> anchorTypes;
  Body prologue, epilogue;

  void apply(PatternRewriter &rewriter) const;
};

/// `consumer`, a map, continues the epilogue of `producer`.
std::optional<Join> planEpilogue(KernelOp producer, KernelOp consumer);

/// `producer` computes just the part of its result that `slice` reads.
std::optional<Join> planSlice(KernelOp producer, KernelOp slice);

/// Two dense kernels share their loops and their reads of the input.
std::optional<Join> planSiblings(KernelOp first, KernelOp second);

/// `consumer` computes each element of `producer`, a map, where it reads it.
std::optional<Join> planPrologue(KernelOp producer, KernelOp consumer);

/// `product`, which multiplies the result of `softmax` by values, becomes
/// attention.
std::optional<Join> planAttention(KernelOp softmax, KernelOp product);

/// `attention` computes the scores that it reads from `product`.
std::optional<Join> planScores(KernelOp product, KernelOp attention);

/// A region that stays as it is.
Join::Body copyOf(Region &body);

/// Counts what slows a kernel's loops: several of them in one role, and results
/// that are not contiguous along the vectors.
int64_t countIrregularities(const Kernel &kernel);

/// Whether an op besides `kernel` reads `value`.
bool isReadBesides(Value value, KernelOp kernel);

/// Whether `second` needs something that is computed from `first` by other ops.
bool hasPathAround(KernelOp first, KernelOp second);

/// Whether both run in each call, or both when the weights are prepared.
bool runTogether(KernelOp a, KernelOp b);

/// `access`, with each loop replaced by the index that `indices` has for it.
Access substituteLoops(Access access, ArrayRef<Dim> indices);

/// For each loop that indexes `from`, the index at the same place in `to`.
SmallVector<Dim> matchLoops(unsigned numLoops, const Access &from,
                            const Access &to);

inline unsigned getResultNumber(const Access &access) {
  return cast<OpResult>(access.buffer).getResultNumber();
}

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H
