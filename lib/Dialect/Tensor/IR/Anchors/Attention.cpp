// The three kinds of attention: sum(softmax(score) * v) over a loop of keys.
// With a second loop, of depth, the score is computed from sum(q * k).

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct AttentionAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Attention; }
  StringRef getKind(KernelOp) const override { return "attention"; }

  /// The product, if it has a depth, and the probability, if it maps that.
  SmallVector<Type, 2> getPrologueInputs(KernelOp op) const override {
    ValueRange arguments = op.getPrologue().getArguments();
    size_t count = op.getOver().size() == 2 ? 1 : 0;
    if (op.getAnchor() == Anchor::Attention &&
        arguments.size() > count + op.getSources().size())
      ++count;
    return SmallVector<Type, 2>(arguments.take_front(count).getTypes());
  }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    SmallVector<Type, 2> inputs = getPrologueInputs(op);
    Type product =
        op.getOver().size() == 2 && !inputs.empty() ? inputs.front() : Type();
    if (inputs.size() > (product ? 1 : 0)) {
      if (yielded.size() % 2 == 0 || yielded.front() != inputs.back() ||
          !isa<FloatType>(yielded.back()) ||
          yielded.back().isF64() != inputs.back().isF64())
        return op.emitOpError(
            "(4) must take a probability of the score's type, "
            "and yield its weight last");
      ValueRange values = op.getPrologue().front().back().getOperands();
      BlockArgument probability =
          op.getPrologue().getArgument(inputs.size() - 1);
      if (getSlice(values.drop_back()).contains(probability) ||
          llvm::any_of(getUsedArguments(values.back()), [&](unsigned position) {
            return position != probability.getArgNumber();
          }))
        return op.emitOpError("(4) must compute the weight, and nothing else, "
                              "from the probability alone");
      yielded = yielded.drop_back();
    }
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
