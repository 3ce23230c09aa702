// The inputs that mask positions, and what the graph computes at those.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_MASKS_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_MASKS_H

#include "Tokens.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ftensor {

/// A score up to the first has a weight of exactly 0 beside one above a tenth
/// of it, whatever moderate product is added to either. One up to the second,
/// such as -10000, only has while products stay below some thousands.
inline constexpr double kHiddenScore = -1e30, kDampedScore = -9000;

/// A position is padding where `input` is `padding`.
struct Mask {
  std::string getName() const;

  BlockArgument input;
  TypedAttr padding;
  PaddedBatch batch;
  TokenAxes axes;
  /// The first attention whose keys it masks.
  Operation *attention = nullptr;
};

bool takesExtremeOfFloats(KernelOp op);

/// The buffers that depend on a product or a range of floats. In a score they
/// count as terms of moderate size, and never as masks.
DenseSet<Value> findActivations(func::FuncOp function);

/// In the order of the first attention that each masks.
SmallVector<Mask, 1> findMasks(func::FuncOp function);

/// What is known of a value at masked positions.
struct AtPadding {
  TypedAttr constant = nullptr;
  /// Whether it needs a row that is not computed.
  bool isLost = false;
  /// In a score, whether it counts the real tokens. Masked positions are then
  /// taken to lie beyond it.
  bool isLength = false;
};

/// Attention whose keys are the positions of a mask.
struct MaskedKeys {
  Kernel kernel;
  TokenIndices loops;
  /// That of a masked key, without the product and any bias.
  double score;
};

/// Propagates the padding's value through the kernels that treat tokens apart.
class PaddingEvaluator {
public:
  PaddingEvaluator(const Mask &mask, const DenseSet<Value> &activations)
      : mask(mask), activations(activations) {}

  /// Overrides what the producer of `buffer` would give.
  void set(Value buffer, const TokenAxes &axes, AtPadding value) {
    known[buffer] = {{axes, value}};
  }

  AtPadding evaluate(const Kernel &kernel, const Access &access,
                     TokenIndices loops);
  /// What `body` yields from `operands`, and from `leading` for each argument
  /// before those. The lost values that an op disregards are added to
  /// `absorbed`.
  SmallVector<AtPadding> evaluate(Region &body, AtPadding leading,
                                  const Kernel &kernel,
                                  ArrayRef<Access> operands, TokenIndices loops,
                                  SmallVectorImpl<Value> *absorbed = nullptr);

  std::optional<MaskedKeys> findMaskedKeys(KernelOp op);

private:
  std::optional<double> findMaskedScore(KernelOp op, const Kernel &kernel,
                                        TokenIndices loops);

  const Mask &mask;
  const DenseSet<Value> &activations;
  DenseMap<Value, SmallVector<std::pair<TokenAxes, AtPadding>, 1>> known;
  /// Set for a score, which need not be exact since each call checks it. It is
  /// taken for a flag that is the same for all keys, such as "sees no key".
  std::optional<int> guess;
  unsigned depth = 0;
};

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_MASKS_H
