// Which kernels run on packed rows, decided without touching the IR.

#ifndef FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_PLAN_H
#define FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_PLAN_H

#include "Masks.h"
#include "llvm/ADT/MapVector.h"

#include <variant>

namespace mlir::ftensor {

/// A result that has a row for each kept token, and none for the others.
struct PackedBuffer {
  TokenAxes axes;
  /// Its padded shape, and where the tokens are in that.
  fuse::Extents extents;
  TokenIndices dims;
  /// What the graph has at masked positions, if that is known.
  TypedAttr padding;
};

/// What becomes of one kernel.
struct Step {
  enum Kind : uint8_t {
    /// Its loops over tokens become one over rows.
    kRows,
    /// The same for a minimum or maximum over all tokens.
    kRange,
    /// It takes each sequence at its own length.
    kAttention,
    /// It stays as it is, and reads unpacked copies.
    kPadded
  };

  Kind kind;
  /// With the loops of the tokens split off.
  Kernel kernel;
  /// In attention, those of the keys.
  TokenIndices loops;
  /// In self-attention, the loop of the queries.
  std::optional<unsigned> query = std::nullopt;
  /// In attention, the parts of the score that are no mask. In a pooling, the
  /// values that the mask disregards, which must be finite even where no row
  /// is.
  SmallVector<Value> terms = {};
};

struct Plan {
  Mask mask;
  bool isZero;
  DenseMap<Operation *, Step> steps = DenseMap<Operation *, Step>();
  DenseMap<Value, PackedBuffer> packed = DenseMap<Value, PackedBuffer>();
  /// With `isZero`, the padded floats that have a part for each token.
  DenseMap<Value, PackedBuffer> zeroed = DenseMap<Value, PackedBuffer>();
  /// Whether attention reads an operand by position, as it does a relative bias
  /// or a causal mask. The masked tokens between real ones are then kept.
  bool keepsHoles = false;
  /// The positions that are read alone, such as the first.
  SmallVector<Dim> wanted = {};
  /// The padded floats that are packed, in which a NaN would have spread.
  llvm::MapVector<Value, PackedBuffer> floats = {};
};

struct Obstacle {
  Operation *op;
  std::string reason;
};

/// Proves that a masked position reaches others only through attention that
/// masks it, and reaches no result unless `isZero`.
std::variant<Plan, Obstacle> makePlan(func::FuncOp function, const Mask &mask,
                                      bool isZero);

void applyPlan(func::FuncOp function, const Plan &plan);

/// The parts of the score that come from activations. With 0 in their place, it
/// is the mask alone. None if they could undo the mask.
std::optional<SmallVector<Value>>
findActivationTerms(KernelOp op, const Kernel &kernel, unsigned key,
                    const DenseSet<Value> &activations);

/// Splits off the loop of the queries, if those are the tokens that `keys` has.
std::optional<unsigned> findOwnQueries(KernelOp op, MaskedKeys &keys,
                                       const PaddedBatch &batch);

} // namespace mlir::ftensor

#endif // FUSE_LIB_DIALECT_TENSOR_TRANSFORMS_PADDING_PLAN_H
