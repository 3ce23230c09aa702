// layer_norm and rms_norm: each element, scaled by the deviation of its row.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct NormAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override {
    return AnchorFamily::Normalization;
  }
  bool hasEpsilon() const override { return true; }

  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    return inferFromOneFloat(op, yielded);
  }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::LayerNorm>() {
  static const NormAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::RmsNorm>() {
  static const NormAnchor anchor;
  return anchor;
}
