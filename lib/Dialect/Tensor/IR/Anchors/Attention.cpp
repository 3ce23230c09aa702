// The three kinds of attention: sum(softmax(score) * v) over a loop of keys.
// With a second loop, of depth, the score is computed from sum(q * k).

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct AttentionAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Attention; }
  StringRef getKind(KernelOp) const override { return "attention"; }

  Type getPrologueInputType(KernelOp op) const override {
    if (op.getOver().size() != 2 || op.getPrologue().getNumArguments() == 0)
      return {};
    return op.getPrologue().getArgument(0).getType();
  }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    Type product = getPrologueInputType(op);
    auto isWide = [](Type type) { return type.isF64(); };
    if (op.getOver().size() != (product ? 2 : 1) ||
        yielded.size() != 2 * op.getOver().size() ||
        !llvm::all_of(yielded, llvm::IsaPred<FloatType>) ||
        !llvm::all_equal(llvm::map_range(yielded, isWide)) ||
        (product && !llvm::all_equal({product, yielded[2], yielded[3]})))
      return op.emitOpError(
          "(4) must yield two floats for each loop that it works over");
    return SmallVector<Type>{yielded[1]};
  }

  /// Splitting a loop would leave it two in one role.
  bool acceptsProducers() const override { return false; }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Attention>() {
  static const AttentionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::GuardedAttention>() {
  static const AttentionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::SafeAttention>() {
  static const AttentionAnchor anchor;
  return anchor;
}
