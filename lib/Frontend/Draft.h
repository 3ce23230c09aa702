// Drafts the graph ops that stand for one op of another dialect. The IR changes
// only once the whole draft has worked.

#ifndef FUSE_LIB_FRONTEND_DRAFT_H
#define FUSE_LIB_FRONTEND_DRAFT_H

#include "Fuse/Dialect/Graph/Builder/GraphBuilder.h"
#include "Refusals.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fuse {

inline RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// The number in every element of `tensor`, or null if that is not known.
TypedAttr getSplat(Value tensor);
bool isZeroSplat(Value tensor);
/// Whether every element is the lowest value of its type, or else the highest.
bool isExtremeSplat(Value tensor, bool lowest);

/// Sizes that the source op needs to be equal come from different operands, so
/// a draft cannot prove them equal. It takes the source op's word for it.
class Draft final : public fgraph::GraphBuilder {
public:
  explicit Draft(Operation *source)
      : Draft(source, std::make_unique<Block>()) {}

  /// Fails, with a next step that is better than the usual one for the op.
  Value refuse(const Refusal &refusal);
  /// Fails because no graph op stands for `op`: the source op, or one that it
  /// depends on.
  Value lack(Operation *op);
  /// What the user can do about the failure.
  StringRef getNextStep() const;

  /// Whether the graph has such a tensor or scalar; fails if not.
  bool accepts(Type type);
  /// Replaces the source op. An unused result may be null.
  void commit(RewriterBase &rewriter, ArrayRef<Value> results);

  /// An operand of the source op, with every size static that is known.
  Value read(Value tensor);
  /// A number that only the running program has, as a tensor of rank 0.
  Value readScalar(Value scalar);
  /// An integer of the source IR.
  Size readSize(OpFoldResult size);
  SymbolicShape readSizes(ArrayRef<OpFoldResult> given);
  SymbolicShape getShape(Value tensor) override;
  /// `tensor` with exactly `type`. Sizes that turn static are checked.
  Value fit(Value tensor, TensorType type);
  /// Has the call fail with `message` if an element of `holds` is false, unless
  /// there are no `iterations` to ask for it.
  void assertAll(Value holds, const Size &iterations, StringRef message);

  fgraph::Tensor reshape(Value input, ArrayRef<Size> shape) override;
  fgraph::Tensor broadcast(Value input, ArrayRef<Size> shape) override;
  /// A slice as upstream's dialects write it. That of a splat is a splat.
  Value extractSlice(Value tensor, ArrayRef<Size> offsets, ArrayRef<Size> shape,
                     ArrayRef<int64_t> steps = {});

private:
  Draft(Operation *source, std::unique_ptr<Block> ops)
      : GraphBuilder(*ops, source->getLoc()), source(source),
        ops(std::move(ops)) {}

  SmallVector<fgraph::Tensor, 2> insert(OperationState &state) override;
  void reject(const Diagnostic &complaint) override;

  Operation *source;
  std::unique_ptr<Block> ops;
  /// The op that is being created, if it is no constant.
  std::optional<OperationName> pending;
  StringRef nextStep;
};

/// Whether `op` is a `tensor.dim` of an axis that is constant and exists.
bool isSizeOfKnownAxis(Operation *op);

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_DRAFT_H
