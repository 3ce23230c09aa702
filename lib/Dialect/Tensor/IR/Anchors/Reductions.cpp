// sum, mean, prod, max and min: one value for each point of the loops that are
// kept.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct ReductionAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Reduction; }
  StringRef getKind(KernelOp) const override { return "reduce"; }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Sum>() {
  static const ReductionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Mean>() {
  static const ReductionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Prod>() {
  static const ReductionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Max>() {
  static const ReductionAnchor anchor;
  return anchor;
}

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Min>() {
  static const ReductionAnchor anchor;
  return anchor;
}
