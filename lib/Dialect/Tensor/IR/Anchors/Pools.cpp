// max_pool and mean_pool: a reduction of each window.

#include "Common.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct PoolAnchor : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Window; }
  StringRef getKind(KernelOp) const override { return "pool"; }
};

struct MeanPoolAnchor final : PoolAnchor {
  FailureOr<SmallVector<Type>>
  inferValueTypes(KernelOp op, TypeRange yielded) const override {
    return inferFromOneFloat(op, yielded);
  }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::MaxPool>() {
  static const PoolAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::MeanPool>() {
  static const MeanPoolAnchor anchor;
  return anchor;
}
