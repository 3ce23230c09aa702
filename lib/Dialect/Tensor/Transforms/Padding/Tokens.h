// Where the sequences and the positions of a padded batch lie in a buffer, and
// among the loops of a kernel. A token is one position of one sequence.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_TOKENS_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_TOKENS_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"

namespace mlir::ftensor {

/// Strides in a buffer, which no reshape changes. That of a batch of one is 0.
struct TokenAxes {
  bool operator==(const TokenAxes &other) const {
    return batch == other.batch && position == other.position;
  }
  bool operator!=(const TokenAxes &other) const { return !(*this == other); }

  fuse::Extent batch, position;
};

/// Two loops of a kernel, or two dimensions of an access. A batch of one has
/// none.
struct TokenIndices {
  bool operator==(const TokenIndices &other) const {
    return batch == other.batch && position == other.position;
  }
  bool contains(std::optional<unsigned> index) const {
    return index && (index == batch || index == position);
  }

  std::optional<unsigned> batch;
  unsigned position;
};

struct PaddedBatch {
  /// Splits loops until `access`, of `kernel`, has a dimension for each axis.
  std::optional<TokenIndices> findDims(Kernel &kernel, Access &access,
                                       const TokenAxes &axes) const;
  /// The same, and returns the loops, which must walk both whole.
  std::optional<TokenIndices> findLoops(Kernel &kernel, Access &access,
                                        const TokenAxes &axes) const;
  /// The dimension of the positions, if `access` takes only one of them.
  std::optional<unsigned> findOnePosition(Kernel &kernel, Access &access,
                                          const TokenAxes &axes) const;
  /// None unless both loops walk a whole dimension of `access`.
  std::optional<TokenAxes> getAxes(const Kernel &kernel, const Access &access,
                                   TokenIndices loops) const;

  fuse::Extent sequences, length;
};

/// Whether `kernel` computes each token apart from the others, and has no
/// operand that packing would repeat for all tokens of a sequence at great
/// cost.
bool isRowWise(const Kernel &kernel, TokenIndices loops);

/// The kernel that writes a buffer, if it is row-wise.
struct RowWiseProducer {
  static std::optional<RowWiseProducer>
  find(Value buffer, const TokenAxes &axes, const PaddedBatch &batch);

  KernelOp op;
  Kernel kernel;
  TokenIndices loops;
};

/// The sources, the table and the extras.
SmallVector<Access *> getInputs(Kernel &kernel);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_TOKENS_H
