// What an anchor means to the verifier, to fusion and to the partitioner.
//
// An anchor is a case in TensorBase.td, an implementation of this interface in
// lib/Dialect/Tensor/IR/Anchors, and a lowering to linalg.

#ifndef FUSE_DIALECT_TENSOR_IR_ANCHOR_H
#define FUSE_DIALECT_TENSOR_IR_ANCHOR_H

#include "Fuse/Dialect/Tensor/IR/Kernel.h"

namespace mlir::ftensor {

/// The defaults describe a reduction of one operand.
class AnchorInterface {
public:
  static const AnchorInterface &get(Anchor anchor);

  virtual AnchorFamily getFamily() const = 0;
  /// What reports call the kernel. By default, the anchor's keyword.
  virtual StringRef getKind(KernelOp op) const;

  // Constraints.

  virtual bool hasPrologue() const { return true; }
  virtual bool hasTable() const { return false; }
  virtual bool hasEpsilon() const { return false; }
  /// The types of what the prologue receives before its sources. The op need
  /// not be valid.
  virtual SmallVector<Type, 2> getPrologueInputs(KernelOp op) const {
    return {};
  }
  /// The types that the epilogue receives if the prologue yields these. Emits
  /// an error if the anchor cannot take them.
  virtual FailureOr<SmallVector<Type>> inferValueTypes(KernelOp op,
                                                       TypeRange yielded) const;

  // Loops.

  /// Whether it may list loops after `over`.
  virtual bool worksOverLoops() const { return true; }
  /// Counts what slows the kernel: several loops in one role, and results that
  /// are not contiguous along the vectors.
  virtual int64_t countIrregularities(const Kernel &kernel) const;

  // Operands.

  /// Whether its inputs may have steps and run-time offsets.
  virtual bool allowsStrides() const { return false; }
  /// Whether each of its values is a sum of products of two operands.
  virtual bool hasFactors() const { return false; }
  /// What its value at `position` is computed from, among those that the
  /// prologue yields.
  virtual SmallVector<Value> getOperands(KernelOp op, unsigned position) const;
  /// Sorts `loops` into the order in which libraries lay out `value`, which is
  /// one of `operands` or a value of the epilogue.
  virtual void sortForLibrary(const Kernel &kernel, ValueRange operands,
                              Value value,
                              MutableArrayRef<unsigned> loops) const {}
  /// Whether constant sources are read as they are stored, so that the layout
  /// which a constant kernel gives them matters.
  virtual bool needsWeightLayout(const Kernel &kernel) const { return false; }

  // Work.

  /// About how many cheap vector operations it takes at each point of its
  /// loops, besides the multiply-adds of factors.
  virtual double getOperationsPerPoint() const { return 8; }

  // Fusion.

  /// Whether a map that it reads may move into its regions.
  virtual bool acceptsProducers() const { return true; }
  /// Whether that may leave it more loops to work over.
  virtual bool maySplitReducedLoops() const { return true; }
  /// Whether the prologue runs about once for each element of `source`.
  virtual bool readsOnce(const Kernel &kernel, const Access &source) const;

protected:
  ~AnchorInterface() = default;
};

/// Each anchor's file specializes this. One that is missing fails to link.
template <Anchor>
const AnchorInterface &getImplementation();

} // namespace mlir::ftensor

#endif // FUSE_DIALECT_TENSOR_IR_ANCHOR_H
