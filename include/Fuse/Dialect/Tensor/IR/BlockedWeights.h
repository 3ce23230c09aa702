// Dense layers that read the fields of `fgraph.dequantize_blocks`, and not its
// result.

#ifndef FUSE_DIALECT_TENSOR_IR_BLOCKEDWEIGHTS_H
#define FUSE_DIALECT_TENSOR_IR_BLOCKEDWEIGHTS_H

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"

namespace mlir::ftensor {

/// The op whose result `access` reads, or null.
inline fgraph::DequantizeBlocksOp getBlocks(const Access &access) {
  return access.buffer.getDefiningOp<fgraph::DequantizeBlocksOp>();
}

/// Whether such an op gives a source of the kernel.
bool readsBlocks(KernelOp op);
/// Whether the sources of both have blocks of one kind, or have none.
bool haveEqualBlocks(KernelOp first, KernelOp second);

/// How one column of packed weights lies in words. Term `t` of a block is field
/// `t / countWords()` of word `t % countWords()`. So a shift and a mask turn a
/// word into a group of any size, whose terms are equally far apart.
struct BlockLayout {
  /// Fails for blocks that do not fill whole words.
  static std::optional<BlockLayout> get(fgraph::DequantizeBlocksOp op);

  /// With words as wide as the groups of `microKernel`.
  BlockLayout adaptTo(MicroKernelAttr microKernel) const;

  int64_t countFields() const { return wordBits / bits; }
  int64_t countWords() const { return terms / countFields(); }
  int64_t countBlocks() const { return llvm::divideCeilSigned(depth, terms); }
  /// Whether `microKernel` can multiply the fields, as floats or in groups.
  bool suits(MicroKernelAttr microKernel) const;
  /// What a field must lose to fit the signed bytes of `microKernel`. Its zero
  /// point loses that too.
  int64_t getExcess(MicroKernelAttr microKernel) const;

  bool operator==(const BlockLayout &other) const {
    return bits == other.bits && terms == other.terms && depth == other.depth &&
           wordBits == other.wordBits;
  }

  int64_t bits;
  /// Of a block: a power of two, which divides the op's `block`.
  int64_t terms;
  int64_t depth;
  int64_t wordBits = 32;
};

/// One right factor. With an index along each of the product's loops of
/// columns, its column is the op's number `first + sum(index * stride)`.
struct BlockedWeights {
  /// All of the op's columns, in order.
  static BlockedWeights whole(fgraph::DequantizeBlocksOp op);
  bool isWhole() const;

  fgraph::DequantizeBlocksOp op;
  int64_t first;
  SmallVector<int64_t, 2> extents, strides;
};

struct BlockedProduct {
  static std::optional<BlockedProduct> match(KernelOp op);

  Product product;
  Access input;
  BlockLayout layout;
  SmallVector<BlockedWeights, 1> weights;
};

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_BLOCKEDWEIGHTS_H
