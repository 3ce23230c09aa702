// map: no anchor at all, so the epilogue is the whole kernel.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"

using namespace mlir;
using namespace mlir::ftensor;

namespace {
struct MapAnchor final : AnchorInterface {
  AnchorFamily getFamily() const override { return AnchorFamily::Map; }

  StringRef getKind(KernelOp op) const override {
    return llvm::hasSingleElement(op.getEpilogue().front()) ? "copy"
                                                            : "elementwise";
  }

  bool hasPrologue() const override { return false; }
  bool worksOverLoops() const override { return false; }
  bool allowsStrides() const override { return true; }
  double getOperationsPerPoint() const override { return 0; }

  FailureOr<SmallVector<Type>> inferValueTypes(KernelOp,
                                               TypeRange) const override {
    return SmallVector<Type>();
  }
};
} // namespace

template <>
const AnchorInterface &ftensor::getImplementation<Anchor::Map>() {
  static const MapAnchor anchor;
  return anchor;
}
