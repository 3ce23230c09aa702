// The three kinds of attention: sum(softmax(score) * v) over a loop of keys.
// With a second loop, of depth, the score is computed from sum(q * k).

#include "Fuse/Dialect/Tensor/IR/Attention.h"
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
    bool isMapped = inputs.size() > (product ? 1 : 0);
    if (isMapped) {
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
    SmallVector<Type> types{yielded[1]};
    if (isMapped &&
        op.getEpilogue().getNumArguments() == op.getExtras().size() + 2)
      types.push_back(inputs.back());
    return types;
  }

  /// Splitting a loop would leave it two in one role.
  bool acceptsProducers() const override { return false; }
};
} // namespace

bool ftensor::isOfProbabilities(KernelOp op, size_t result) {
  ValueRange values = op.getAnchorValues();
  return values.size() == 2 &&
         getSlice(op.getEpilogue().front().back().getOperand(result))
             .contains(values.back());
}

bool ftensor::storesProbabilities(KernelOp op) {
  return isAttention(op.getAnchor()) &&
         llvm::any_of(llvm::seq(op.getNumResults()), [&](unsigned result) {
           return isOfProbabilities(op, result);
         });
}

LogicalResult ftensor::verifyStoredProbabilities(KernelOp op) {
  Kernel kernel(op);
  for (size_t result : llvm::seq(kernel.outputs.size())) {
    const Access &output = kernel.outputs[result];
    if (!isOfProbabilities(op, result)) {
      if (llvm::any_of(op.getOver(),
                       [&](int64_t loop) { return output.find(loop); }))
        return op.emitOpError("(3) must write each element of a result once");
      continue;
    }
    Value stored = op.getEpilogue().front().back().getOperand(result);
    if (getUsedArguments(stored).size() != 1)
      return op.emitOpError("(4) must compute a result from the probability "
                            "alone, or without it");
    Attention attention(op);
    auto isIndexedAsItVaries = [&](unsigned loop) {
      bool varies = loop != attention.feature && loop != attention.depth;
      return attention.getExtent(loop) == 1
                 ? varies || !output.find(loop)
                 : varies == output.find(loop).has_value();
    };
    if (isEmpty(kernel) ||
        !llvm::all_of(llvm::seq<unsigned>(kernel.loops.size()),
                      isIndexedAsItVaries) ||
        llvm::any_of(output.dims, [&](const Dim &dim) {
          return kernel.loops[*dim.loop].reduced && dim.loop != attention.key;
        }))
      return op.emitOpError("(3) must index probabilities by all loops but the "
                            "features and the depth, and have no empty loop");
  }
  return success();
}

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
