// What each loop and each value of an attention kernel stands for.

#ifndef FUSE_DIALECT_TENSOR_IR_ATTENTION_H
#define FUSE_DIALECT_TENSOR_IR_ATTENTION_H

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"

namespace mlir::ftensor {

/// On an `fgraph.select` in attention's score: the keys and values of masked
/// scores need not be read, so what they hold may or may not show in a result.
inline constexpr llvm::StringLiteral kUnreadAttr = "ftensor.unread";

/// An attention kernel, with its loops by role. A loop of extent 1 is added for
/// each role that has none, but for `batch`.
struct Attention {
  /// The positions of what the prologue yields.
  enum Yielded : uint8_t { kScore, kValue, kQuery, kKey };

  explicit Attention(KernelOp op);

  const fuse::Extent &getExtent(unsigned loop) const {
    return kernel.loops[loop].extent;
  }
  /// Whether each value varies only along the loops that its role allows.
  bool hasConsistentRoles() const;
  /// Whether the score is computed from the product.
  bool usesProduct() const;
  /// Whether the score has an op that is marked with `kUnreadAttr`.
  bool mayLeaveMaskedUnread() const;
  /// Whether the keys or the values vary along `loop`.
  bool hasOwnKeys(unsigned loop) const;
  /// The longest loop of known extent whose queries share their keys and
  /// values, such as the heads of a group.
  std::optional<unsigned> findGroup() const;

  /// The two sides of the product. The keys' factors that are the same for all
  /// keys have gone to the queries, where they are applied once.
  struct Factors {
    SmallVector<Value> queries;
    Value keys;
  };
  Factors getFactors() const;

  KernelOp op;
  Kernel kernel;
  /// Without the `weight`.
  ValueRange yielded;
  /// The prologue's `sum(q * k)`, if it has one.
  Value product;
  /// If the prologue maps the probabilities: its argument and its result.
  Value probability, weight;
  /// What it computes in: f32 or f64.
  Type type;
  LoopList batch;
  unsigned query, feature, key, depth;
};

/// Whether a result of an attention kernel is computed from the probabilities.
bool isOfProbabilities(KernelOp op, size_t result);
/// Whether `op` is attention with such a result.
bool storesProbabilities(KernelOp op);
/// Checks those results of a kernel that is otherwise valid.
LogicalResult verifyStoredProbabilities(KernelOp op);

/// Whether the op that `use` belongs to scales it by a constant of at most 1.
bool isScaledDown(OpOperand &use);

/// Whether `score` strays from what it is for a `product` of 0 by no more than
/// a few times the product, so that a mask decides it alone.
bool isDecidedByMask(Value score, Value product);

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_ATTENTION_H
