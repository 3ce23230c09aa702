// The ways in which two kernels become one. Each is planned without touching
// the IR, so that a rule can first ask whether it works and what it costs. A
// planner takes any two kernels of a block, in order, and refuses only what
// would be wrong or could not be lowered. Whether a join pays is for the rules
// to say.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H

#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace mlir::ftensor {

/// A kernel that can stand in for `second`, and for `first` as far as it has
/// that kernel's results among its outputs.
struct Join {
  using Body = std::function<SmallVector<Value>(OpBuilder &, ValueRange)>;

  KernelOp first, second;
  /// The buffer of each output is the result that it replaces. An input without
  /// one is the constant `getPairMask`.
  Kernel kernel;
  SmallVector<Type> anchorTypes;
  Body prologue, epilogue;
  /// How often the kernel computes the body of `first`.
  int64_t copies = 1;
  /// Whether the two are too far apart to look for a path around them.
  bool isDistant = false;

  /// Whether no path leads around the two, unless it finds them distant.
  bool checkPaths();
  /// Why the kernel would be too large, if it would.
  std::optional<std::string> findExcess() const;
  /// Creates the kernel, whose location names `rule`.
  void apply(PatternRewriter &rewriter, StringRef rule) const;
};

using Planner = std::optional<Join> (*)(KernelOp, KernelOp);

/// So many simple operations cost about as much as a store and a load.
inline constexpr int64_t kMaxRepeatedOps = 16;
/// No search among the kernels between two others passes more than these.
inline constexpr unsigned kMaxKernelsBetween = 256;

/// `consumer`, a map, continues the epilogue of `producer`.
std::optional<Join> planEpilogue(KernelOp producer, KernelOp consumer);

/// `producer` computes just the part of its result that `slice` reads.
std::optional<Join> planSlice(KernelOp producer, KernelOp slice);

/// Two dense kernels share their loops and their reads of the input.
std::optional<Join> planSiblings(KernelOp first, KernelOp second);

/// The dense kernel `product` also gives `swap`, a copy that reverses an axis
/// of 2 among its columns. Each column of a pair gets its own sums.
std::optional<Join> planPairs(KernelOp product, KernelOp swap);
/// [true, false], by which an epilogue chooses between those.
DenseElementsAttr getPairMask(MLIRContext *context);
/// If only the tables of its epilogue keep the rows of such a kernel in several
/// loops, repeats them for each text. A token from each of several texts then
/// makes one register tile, and the weights stream once.
void mergeRowsOfPairs(KernelOp op);

/// `consumer` computes each element of `producer`, a map, where it reads it.
std::optional<Join> planPrologue(KernelOp producer, KernelOp consumer);

/// The same for a normalization, which also stores what others read of
/// `producer`.
std::optional<Join> planStoredPrologue(KernelOp producer, KernelOp consumer);

/// `product`, which multiplies the result of `softmax` by values, becomes
/// attention. The error of this and the next is the reason of a near miss.
llvm::Expected<Join> planAttention(KernelOp softmax, KernelOp product);

/// `attention` computes the scores that it reads from `product`.
llvm::Expected<Join> planScores(KernelOp product, KernelOp attention);

/// A region that stays as it is.
Join::Body copyOf(Region &body);

/// Whether its anchor is `softmax` or `safe_softmax`.
bool isSoftmax(KernelOp op);
/// Whether its anchor is `min` or `max`.
bool takesExtreme(KernelOp op);

/// Of both regions, without constants.
int64_t countScalarOps(KernelOp kernel);

/// The kernels in its block whose elements `consumer` reads as what they are.
llvm::SmallSetVector<KernelOp, 4> getProducers(KernelOp consumer);

/// The last of those that `accepts`.
KernelOp findLastProducer(KernelOp consumer,
                          function_ref<bool(KernelOp)> accepts);

/// The last kernel between `limit` and `op` that `accepts`.
KernelOp findBefore(Operation *op, function_ref<bool(KernelOp)> accepts,
                    Operation *limit = nullptr);

/// Whether no op besides `consumer` reads a result of `producer`.
bool isOnlyReadBy(KernelOp producer, KernelOp consumer);

/// Whether an op besides `kernel` reads `value`.
bool isReadBesides(Value value, KernelOp kernel);

/// Whether `second` needs something that is computed from `first` by other ops.
bool hasPathAround(KernelOp first, KernelOp second);

/// Whether both run in each call, or both when the weights are prepared.
bool runTogether(KernelOp a, KernelOp b);

/// `access`, with each loop replaced by the index that `indices` has for it.
/// At most one of the two may have a run-time offset.
Access substituteLoops(Access access, ArrayRef<Dim> indices);

/// For each loop that indexes `from`, the index at the same place in `to`.
SmallVector<Dim> matchLoops(unsigned numLoops, const Access &from,
                            const Access &to);

inline unsigned getResultNumber(const Access &access) {
  return cast<OpResult>(access.buffer).getResultNumber();
}

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_JOIN_H
