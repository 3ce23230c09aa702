// softmax: exp(x) / sum(exp(x)), and its logarithm if the epilogue asks for it.
// safe_softmax: the same, but 0 in a row that is all -inf, and no logarithm.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct SoftmaxAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override {
    return AnchorFamily::Normalization;
  }

  StringRef getKind(KernelOp) const override { return "softmax"; }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    FailureOr<SmallVector<Type>> types = inferFromOneFloat(op, yielded);
    if (succeeded(types) && op.getAnchor() == Anchor::Softmax &&
        op.getEpilogue().getNumArguments() == op.getExtras().size() + 2)
      types->push_back(yielded.front());
    return types;
  }

  /// The polynomial of an exponential.
  double getOperationsPerPoint() const override { return 24; }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Softmax>() {
  static const SoftmaxAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::SafeSoftmax>() {
  static const SoftmaxAnchor anchor;
  return anchor;
}
